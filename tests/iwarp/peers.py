"""iWARP built from RFC 5044, 5041 and 5040 with `struct`, and two TCP ends that carry it."""

import struct

import packets

WRITE, READ_REQUEST, READ_RESPONSE, SEND, TERMINATE, ATOMIC_REQUEST, ATOMIC_RESPONSE = 0, 1, 2, 3, 7, 10, 11
FIN, SYN, RST, ACK = 1, 2, 4, 16
MARKERS, CRC, REJECT = 0x80, 0x40, 0x20

_TABLE = []
for _entry in range(256):
    for _ in range(8):
        _entry = _entry >> 1 ^ 0x82F63B78 * (_entry & 1)
    _TABLE.append(_entry)


def crc32c(raw):
    crc = 0xFFFFFFFF
    for byte in raw:
        crc = crc >> 8 ^ _TABLE[(crc ^ byte) & 255]
    return struct.pack("<I", crc ^ 0xFFFFFFFF)


def greeting(word, flags=0, private=b""):
    return b"MPA ID %s Frame" % word + struct.pack(">BBH", flags, 1, len(private)) + private


def tagged(opcode, payload, offset=0, *, stag=0x1234, last=True):
    return struct.pack(">BBIQ", 0x81 | last << 6, 0x40 | opcode, stag, offset) + payload


def untagged(opcode, payload, msn=1, offset=0, *, last=True):
    queue = {READ_REQUEST: 1, TERMINATE: 2, ATOMIC_REQUEST: 1, ATOMIC_RESPONSE: 3}.get(opcode, 0)
    return struct.pack(">BB4xIII", 0x01 | last << 6, 0x40 | opcode, queue, msn, offset) + payload


def fpdu(segment, *, crc=False, position=None):
    """With markers if `position` says how many bytes of FPDUs came before."""
    plain = struct.pack(">H", len(segment)) + segment + bytes(-(len(segment) + 2) % 4)
    if position is not None:
        words, plain = [plain[at : at + 4] for at in range(0, len(plain), 4)] + [b""], b""
        for word in words:
            if (position + len(plain)) % 512 == 0:
                plain += struct.pack(">HH", 0, len(plain))
            plain += word
    return plain + (crc32c(plain) if crc else bytes(4))


class End:
    def __init__(self, link, address, port, seq):
        self.link, self.address, self.port, self.seq, self.ident = link, address, port, seq, 100
        self.peer, self.tos, self.vlan = None, 0, None
        self.next_ident = lambda ident: ident % 65535 + 1

    def frame(self, payload=b"", *, seq=None, ack=None, flags=ACK, window=512, sack=None):
        """With no `seq`, new data. With no `ack`, all that the peer has sent."""
        if seq is None:
            seq, self.seq = self.seq, self.seq + len(payload)
        options = b"" if sack is None else struct.pack(">BBBBII", 1, 1, 5, 10, *(edge % 2**32 for edge in sack))
        numbers = seq % 2**32, (self.peer.seq if ack is None else ack) % 2**32
        words = 5 + len(options) // 4 << 12 | flags
        header = struct.pack(">HHIIHHHH", self.port, self.peer.port, *numbers, words, window, 0, 0) + options
        self.ident = self.next_ident(self.ident)
        ends = self.address, self.peer.address
        inner = packets.ip(6, header + payload, *ends, ident=self.ident, tos=self.tos)
        return packets.ethernet(0x86DD if ":" in self.address else 0x0800, inner, *ends, vlan=self.vlan)

    def send(self, payload=b"", *, after=10_000, **options):
        self.link.put(self.frame(payload, **options), after)

    def stream(self, raw, sizes):
        """The frames of these bytes, cut at each next of `sizes`. They are not yet on the link."""
        frames = []
        while raw:
            size = next(sizes)
            frames.append(self.frame(raw[:size]))
            raw = raw[size:]
        return frames


class Link:
    def __init__(self, port=40000, *, hosts=(packets.A, packets.B), server_port=7471, seq=2**32 - 3000, beside=None):
        self.records = beside.records if beside else []
        self.client, self.server = End(self, hosts[0], port, seq), End(self, hosts[1], server_port, 77)
        self.client.peer, self.server.peer = self.server, self.client

    def put(self, frame, after=10_000):
        self.records.append((self.records[-1][0] + after if self.records else 0, frame))

    def greet(self, flags=0, reply_flags=None):
        self.client.send(greeting(b"Req", flags))
        self.server.send(greeting(b"Rep", flags if reply_flags is None else reply_flags))
        return self

    def saved(self, path, snaplen=262144):
        path.write_bytes(packets.pcap(self.records, snaplen=snaplen))
        return path
