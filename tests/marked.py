"""Traffic with chosen priorities and marks, and pause frames. Offsets in CM bodies are those of the specification."""

import struct

import packets as p

A_QP, B_QP = 17, 18


def mark(dscp=26, pcp=None, ecn=2):
    return {"tos": dscp << 2 | ecn} | ({} if pcp is None else {"vlan": 51, "pcp": pcp})


def forth(transport, marks=None, **options):
    return p.roce(transport, p.A, p.B, **(marks or mark()), **options)


def back(transport, marks=None, **options):
    return p.roce(transport, p.B, p.A, **(marks or mark()), **options)


def send(psn, size=64, qp=B_QP, **options):
    return p.bth(p.SEND_ONLY, qp, psn, payload=bytes(size), ack_request=True, **options)


def ack(psn, syndrome=p.ACK, qp=A_QP, **options):
    return p.bth(p.ACKNOWLEDGE, qp, psn, p.aeth(syndrome, psn), **options)


def cnp(qp=A_QP):
    return back(p.bth(p.CNP, qp, 0, payload=bytes(16), becn=True), mark(48))


def sends(psns=range(1, 4), data=None, acks=None):
    return [frame for psn in psns for frame in (forth(send(psn), data), back(ack(psn), acks))]


def lossy(marks=None):
    return [*sends([1], marks, marks), forth(send(3), marks), back(ack(2, p.NAK), marks), *sends([2, 3], marks, marks)]


def handshake(sl=0, traffic_class=104):
    """REQ, REP and RTU, from the BTH on."""
    request, reply = bytearray(232), bytearray(232)
    request[:4], request[32:35], request[50] = b"\0\0\0\1", A_QP.to_bytes(3), 3 << 4
    request[92], request[94] = traffic_class, sl << 4
    reply[:8], reply[12:15], reply[20:23] = struct.pack(">II", 2, 1), B_QP.to_bytes(3), b"\0\0\1"
    bodies = {0x10: request, 0x13: reply, 0x14: struct.pack(">II", 1, 2)}
    return [p.mad(7, 3, kind, bytes(body), version=2, psn=kind) for kind, body in bodies.items()]


def connected(cm=None, data=None, **path):
    request, reply, ready = handshake(**path)
    return [forth(request, cm), back(reply, cm), forth(ready, cm), *sends(data=data, acks=data)]


def _control(body, source):
    return (bytes.fromhex("0180c2000001 0200000000") + bytes([source]) + b"\x88\x08" + body).ljust(60, b"\0")


def pfc(quanta, source=0x99, disabled=()):
    """`quanta` by priority."""
    enabled = sum(1 << priority for priority in quanta if priority not in disabled)
    return _control(struct.pack(">HH8H", 0x0101, enabled, *(quanta.get(n, 0) for n in range(8))), source)


def pause(quanta, source=0x99):
    return _control(struct.pack(">HH", 1, quanta), source)
