"""The recorder's shortcut, which only a capture far longer than any other target's input would reach."""

import struct

import packets as p
from repeating import WRAPPERS, records, steady

# A packet: its opcode, its step in PSNs, where it is cut, and a place with the bits to flip there.
PACKET = struct.Struct("<BbBBB")


def take_shortcut(data):
    name = list(WRAPPERS)[sum(data[:1]) % len(WRAPPERS)]
    (wrap, link), before, psn = WRAPPERS[name], steady(name), 1000
    raws = list(before)
    for opcode, step, size, place, bits in PACKET.iter_unpack(
        data[1 : 1 + (len(data) - 1) // PACKET.size * PACKET.size]
    ):
        psn = (psn + step) % 2**24
        raw = bytearray(wrap(p.bth(opcode, 17, psn, bytes(range(1, 41))))[:-8])
        raw[place % len(raw)] ^= bits
        raws.append(bytes(raw[: size or None]))
    assert records(raws, link) == records(raws, link, long_way_from=len(before))


def shortcut_seeds():
    opcodes = p.WRITE_FIRST, p.WRITE_MIDDLE, p.ACKNOWLEDGE, p.SEND_ONLY, p.ACKNOWLEDGE, p.WRITE_LAST
    return [
        bytes([kind]) + b"".join(PACKET.pack(code, 1, 0, 0, 0) for code in opcodes) for kind in range(len(WRAPPERS))
    ]
