"""iWARP streams from RFC 5044 and RFC 5040, cut into TCP segments at will."""

import struct

import google_crc32c

import packets as p

STAG, OFFSET = 0x51A6_7E01, 0x7F12_3456_7000


def greeting(kind, private=b""):
    return b"MPA ID %s Frame" % kind + struct.pack(">BBH", 0x40, 1, len(private)) + private


def write(data):
    body = struct.pack(">HBBIQ", 14 + len(data), 0xC1, 0x40, STAG, OFFSET) + data
    body += bytes(-len(body) % 4)
    return body + struct.pack("<I", google_crc32c.value(body))


def segment(seq, ack, data=b"", *, back=False, clock=1):
    ports, hosts = ((7471, 40000), (p.B, p.A)) if back else ((40000, 7471), (p.A, p.B))
    header = struct.pack(">HHIIHHI", *ports, seq % 2**32, ack % 2**32, 0x8018, 512, 0)
    return p.ethernet(0x0800, p.ip(6, header + struct.pack(">4sII", b"\1\1\x08\x0a", clock, 0) + data, *hosts), *hosts)


def opening(seq, private=b""):
    """The two greetings. The client's FPDUs begin at `seq`, and it acknowledges 20."""
    request = greeting(b"Req", private)
    return [segment(seq - len(request), 0, request), segment(0, seq, greeting(b"Rep"), back=True)]


def cuts(rng, size, longest):
    start = 0
    while start < size:
        end = min(size, start + rng.randint(1, longest))
        yield start, end
        start = end
