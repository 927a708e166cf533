"""Captures told in a few bytes a packet, so that a small input holds hundreds of packets that belong together."""

import random
import struct

import builders
import packets as p

STEP = struct.Struct("8B")  # what; who; PSN; detail; pause; route; size; repeats
MOST_PACKETS = 400
FIRST_QPN = 0xABC010
HOSTS = ((p.A, p.B), (p.A, "192.0.2.3"), ("fd00::1", "fd00::2"), (p.A, p.A))
PAUSES = (0, 1, 10**3, 10**4, 10**5, 10**6, 7 * 10**7, 6 * 10**8, 5 * 10**9, 10**12, 10**18, -1, -(10**6), -(10**18))
SIZES = (64, 256, 0, 1, 1024, 512, 255, 4096)
LENGTHS = (64, 256, 768, 0, 1 << 16, 1 << 31, 2**32 - 1, 2048)
LEAPS = (0, 0, 0, 0, 1, -1, -2, 2, -4, 5, -16, 300, 1 << 14, 1 << 22, 1 << 23, -(1 << 22))
SYNDROMES = (p.ACK, p.ACK, p.ACK, p.NAK, p.RNR_NAK | 1, p.RNR_NAK, p.NAK | 2, 0)
REQUESTS = (4, 0, 1, 2, 10, 6, 7, 8, 12, 20, 0x24, 0x26, 0x27, 0x28, 0x64, 0x4A)
RESPONSES = (17, 17, 13, 14, 15, 16, 18, 0x51)
RESPONSE, CM, CNP, PAUSE, COPY = 16, 24, 29, 30, 31  # the first `what` of each kind


def _overlay(frame, network):
    return _udp(4789, struct.pack(">II", 8 << 24, network << 8) + frame)


def _udp(port, body):
    return p.ethernet(0x0800, p.ip(17, p.udp(body, 50000, port), "198.51.100.1", "198.51.100.2"))


def _routed(transport, ends, route, queue):
    """An ERF type and a packet."""
    way, options = route & 15, {"tos": 3 if route & 16 else 2, "sport": 49152 + (route >> 5 & 1) * queue}
    if way == 8:
        return 21, p.infiniband(transport[:300], *(int(host[-1]) for host in ends))
    if way == 9:
        return 2, p.roce_v1(transport, *(host if ":" in host else f"::ffff:{host}" for host in ends))
    frame = p.roce(transport, *ends, vlan={10: 5, 11: 6}.get(way), pcp=route >> 6, **options)
    if way in (12, 13):
        return 2, _overlay(frame, way)
    return 2, builders.MIRRORS["ERSPAN II"](frame) if way == 14 else frame[:-1] + b"?" if way == 15 else frame


def _handshake(kind, own, other, psn, detail):
    body = bytearray(232)
    struct.pack_into(">II", body, 0, own + (detail >> 7), other)
    if kind == 0x10:
        struct.pack_into(">Q16xI8xI", body, 8, 0x0106_0000 + 7471, own << 8, psn << 8 | 20 << 3 | detail & 7)
        body[50] = (detail >> 3 & 7) << 4 | 7
    elif kind == 0x13:
        struct.pack_into(">I4xI3xB", body, 12, own << 8, psn << 8, (detail & 7) << 5)
    return p.mad(7, 3, kind, bytes(body))


def _headers(opcode, detail, queue, psn):
    operation = opcode & 31
    if opcode == p.UD_SEND:
        return p.deth(queue)
    if 13 <= operation <= 18:
        return b"" if operation == 14 else p.aeth(SYNDROMES[detail & 7], psn) + bytes(8 * (operation == 18))
    dc = b"\1" + queue.to_bytes(3) + bytes(16) if opcode >> 5 == 2 else b""
    return dc + (p.reth(LENGTHS[detail & 7]) if operation in (6, 10, 12) else bytes(28 * (operation == 20)))


def records(data):
    """Each is a time and an ERF record. A request takes its QP's next PSN; a response, that of its peer's last."""
    told, now, sent = [], 0, {}
    for what, who, leap, detail, pause, route, size, repeats in STEP.iter_unpack(data[: len(data) // 8 * 8]):
        what &= 31
        for turn in range(1 + repeats % 32 * (repeats >= 192)):
            now = min(max(now + PAUSES[pause % len(PAUSES)], -p.START_NS), 25 * 10**17)
            back, pair = who & 1 ^ (RESPONSE <= what < CM), (who >> 1 & 7) + turn * (repeats >= 224)
            ends = HOSTS[who >> 4 & 3][:: -1 if back else 1]
            own, other = FIRST_QPN + 2 * pair + back, FIRST_QPN + 1 + 2 * pair - back
            name, first = (who & 0x31, pair), 0xFFFFF0 if who & 64 else 5000 + 977 * pair * (who >> 7)
            psn = sent.get(name, first) + (0 if turn else LEAPS[leap & 15])
            if what == COPY:
                told += [(now, *packet) for _, *packet in told[-1 - detail % 8 :][:1]]
                continue
            if what == PAUSE:
                pause_frame = struct.pack(">HH8H", 0x0101, detail, *[size * 257] * 8).ljust(46, b"\0")
                told.append((now, 2, p.ethernet(0x8808, pause_frame, *ends)))
                continue
            if what == CNP:
                transport = p.bth(p.CNP, other, 0, bytes(16))
            elif what >= CM:
                transport = _handshake((0x10, 0x13, 0x14, 0x15, 0x12)[what - CM], own, other, psn & 0xFFFFFF, detail)
            else:
                opcode = (*REQUESTS, *RESPONSES)[what]
                payload = b"" if opcode & 31 in (12, 17, 18, 20) else bytes(SIZES[size & 7])
                headers = _headers(opcode, detail, own, psn)
                if what < RESPONSE:
                    sent[name] = psn + (max(LENGTHS[detail & 7] + 255 >> 8, 1) if opcode == p.READ_REQUEST else 1)
                else:
                    psn += turn - 1
                transport = p.bth(opcode, other, psn, headers, payload, ack_request=not size & 8)
            told.append((now, *_routed(transport, ends, route, pair)))
        if len(told) >= MOST_PACKETS:
            break
    return [(time, p.erf(raw, p.START_NS + time, kind)) for time, kind, raw in told]


def capture(data):
    return p.pcap(records(data), link=197, snaplen=(65535, 65535, 65535, 128, 65535, 74, 96, 65535)[len(data) % 8])


def _step(what, who=0, leap=0, detail=0, pause=3, route=0, size=1, times=1, pairs=1):
    repeats = 223 + pairs if pairs > 1 else 191 + times
    return STEP.pack(what, who, LEAPS.index(leap), detail, pause, route, size, repeats)


def plots(**all_steps):
    """A healthy connection, and one with each kind of trouble."""

    def step(what, **options):
        return _step(what, **all_steps | options)

    opening = step(CM, detail=15) + step(CM + 1, who=1, detail=7) + step(CM + 2)
    calm, ack = (step(0) + step(RESPONSE)) * 3, step(RESPONSE)
    read = step(8, detail=2)
    answers = [step(RESPONSE + 2, leap=-2), step(RESPONSE + 3, leap=-1), step(RESPONSE + 4)]
    for trouble in (
        step(5, detail=7) + step(6, times=6) + step(7) + ack + step(CM + 3),
        step(0, times=5) + step(RESPONSE, leap=-1, detail=3) + step(0, leap=-2, times=2) + ack,
        step(0, leap=1) + step(RESPONSE, leap=-1, detail=3) + step(0, leap=-2, times=2) + ack,
        step(0) + (step(RESPONSE, detail=4) + step(0, leap=-1, pause=5)) * 4 + ack,
        step(0, times=2) + (step(0, leap=-2, pause=6) + step(0)) * 8,
        read + answers[0] + answers[2] + step(8, leap=-2, pause=6) + b"".join(answers) + read + b"".join(answers),
        (step(0) + step(COPY, pause=1) + ack + step(COPY, pause=1)) * 8,
        step(0, leap=300) + ack + step(0, leap=1 << 22, pause=8) + ack + step(9) + step(RESPONSE + 6),
        step(0, route=16, times=9) + step(CNP, who=1, times=4) + step(PAUSE, detail=8, size=255, times=9) + ack,
        step(15, times=3) + step(RESPONSE + 7) + step(14, times=2) + step(10, leap=1, times=3),
        step(0, pairs=4) + step(RESPONSE, pairs=4) + step(0, who=16, times=32) + step(0, pairs=4),
        step(0, who=128, pairs=20) + step(0, who=130, leap=1 << 14) + step(RESPONSE, who=128, pairs=20),
        step(4, detail=1) + step(RESPONSE, detail=6) + step(0, leap=-(1 << 22), pause=9) + ack,
        step(0, leap=1) + step(RESPONSE, leap=-1, detail=3) + step(0, leap=-2) + step(0, leap=1) + ack,
        step(8, detail=7) + b"".join(step(RESPONSE + 3, leap=leap) for leap in (-4, -1, 2, -2, 0, 1)),
    ):
        yield opening + calm + trouble + calm
        yield calm + trouble


def story_seeds():
    chance = random.Random(1)
    yield from plots()
    for route in (8, 9, 12, 14):
        yield from chance.sample(list(plots(route=route)), 3)
    for one, other in ((10, 11), (12, 13)):  # the same addresses and QPs in two VLANs, and in two overlays
        yield next(plots(route=one)) + next(plots(route=other))


def _wrappers(frame):
    packet, label = frame[14:], struct.pack(">I", 77 << 12 | 0x140)
    yield from (wrap(frame) for wrap in builders.MIRRORS.values())
    for kind, tag in ((0x8926, bytes(4)), (0x893F, bytes(6)), (0x8909, b"\1\1" + bytes(4)), (0x88A8, b"\0\7")):
        yield frame[:12] + kind.to_bytes(2) + tag + frame[12:]
    yield frame[:12] + b"\xd2\x8b\0\1\0\x10" + bytes(8) + frame[12:]
    yield from (p.ethernet(0x8847, label + inner) for inner in (packet, frame, bytes(4) + frame))
    yield from (p.ethernet(0x0800, p.ip(*carried)) for carried in ((4, packet), (143, frame), (137, label + packet)))
    yield _udp(6081, b"\1\0\x65\x58\0\0\7\0" + bytes(4) + frame)
    yield _udp(4790, b"\x0c\0\0\1\0\0\7\0" + packet)
    yield _udp(6635, label + packet)
    yield _udp(37008, b"\1\0\0\1\0\x0a\1\0\1" + frame)


def wrapped_frames():
    """A Write and a DC Write, in every wrapper."""
    for opcode in (p.WRITE_ONLY, 0x4A):
        yield from _wrappers(p.roce(p.bth(opcode, 17, 1, _headers(opcode, 0, 18, 1), bytes(64))))
