"""The packets of one RC connection, a few words each."""

import struct

import packets as p

US, MS, SECOND = 10**3, 10**6, 10**9
OWN, PEER, PSN = 17, 18, 5000


def request(step, opcode=p.SEND_ONLY, size=64, headers=b"", *, qp=PEER, first=PSN, **options):
    return p.roce(p.bth(opcode, qp, first + step, headers, bytes(size), ack_request=True), **options)


def response(step, opcode=p.ACKNOWLEDGE, syndrome=p.ACK, size=0, *, qp=OWN, first=PSN, src=p.B, dst=p.A, **options):
    headers = b"" if opcode == p.READ_MIDDLE else p.aeth(syndrome, step + 1)
    return p.roce(p.bth(opcode, qp, first + step, headers, bytes(size)), src, dst, **options)


def nak(step, code=0):
    return response(step, syndrome=p.NAK | code)


def rnr(step, timer=1):
    return response(step, syndrome=p.RNR_NAK | timer)


def exchanged(*steps, **options):
    return [packet for step in steps for packet in (request(step, **options), response(step))]


def timed(*items):
    """Packets 100 us apart. A number is a pause in nanoseconds."""
    now, stamped = 0, []
    for item in items:
        if isinstance(item, int):
            now += item
        else:
            stamped.append((now := now + 100 * US, item))
    return stamped


def capture(*items, **options):
    return p.pcap(timed(*items), **options)


def cm(attribute, body, *, back=False):
    return p.roce(p.mad(7, 3, attribute, body), *((p.B, p.A) if back else (p.A, p.B)))


def req(comm=1, retries=7, cm_retries=15):
    body = bytearray(232)
    struct.pack_into(">I4xQ", body, 0, comm, 0x0106_0000 + 4420)
    struct.pack_into(">I", body, 32, OWN << 8)
    body[43], body[47], body[50], body[51] = 20 << 3, 20 << 3 | retries, 3 << 4 | 7, cm_retries << 4
    return cm(0x10, bytes(body))


def rep(rnr_retries=7):
    return cm(0x13, struct.pack(">II4xI11xB", 2, 1, PEER << 8, rnr_retries << 5), back=True)


def damaged(packet):
    return packet[:-5] + b"\xff" + packet[-4:]


RTU, DREQ = cm(0x14, struct.pack(">II", 1, 2)), cm(0x15, struct.pack(">III", 1, 2, PEER << 8))
THEIR_DREQ = cm(0x15, struct.pack(">III", 2, 1, OWN << 8), back=True)
REJ = cm(0x12, struct.pack(">IIHH", 0, 1, 0, 8), back=True)
OTHER = p.ethernet(0x0800, p.ip(17, p.udp(bytes(8), 53, 53)))
