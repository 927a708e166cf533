"""File formats and mirror wrappings, built from their specifications. packets.py has the packets."""

import gzip
import lzma
import struct
import sys

import lz4.frame

import packets

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSIONS = {
    "gzip": lambda raw: gzip.compress(raw, mtime=0),
    "zstd": lambda raw: zstd.compress(raw, options={zstd.CompressionParameter.checksum_flag: 1}),
    "xz": lambda raw: lzma.compress(raw, preset=0),
    "lz4": lambda raw: lz4.frame.compress(raw, content_checksum=True),
}


def pcap_header(link=1, order="<", magic=0xA1B2C3D4, snaplen=65535, version=(2, 4)):
    return struct.pack(f"{order}IHHiIII", magic, *version, 0, 0, snaplen, link)


def pcap_record(raw, seconds=1_700_000_000, fraction=0, order="<", *, captured=None, wire=None):
    lengths = (len(raw) if length is None else length for length in (captured, wire))
    return struct.pack(f"{order}IIII", seconds, fraction, *lengths) + raw


def _padded(raw):
    return raw + bytes(-len(raw) % 4)


class Pcapng:
    """The blocks of pcapng in one byte order. Options are a dict from code to bytes."""

    def __init__(self, order="<"):
        self.order = order

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def block(self, kind, body, options=None):
        listed = [self.pack("HH", code, len(value)) + _padded(value) for code, value in (options or {}).items()]
        body = _padded(body) + b"".join(listed) + bytes(4 if listed else 0)
        return self.pack("II", kind, len(body) + 12) + body + self.pack("I", len(body) + 12)

    def section(self, options=None, major=1):
        return self.block(0x0A0D0D0A, self.pack("IHHq", 0x1A2B3C4D, major, 0, -1), options)

    def interface(self, link=1, options=None, snaplen=0):
        return self.block(1, self.pack("HHI", link, 0, snaplen), options)

    def packet(self, raw, ticks=0, interface=0, options=None, wire=None):
        return self.block(
            6, self.pack("5I", interface, *divmod(ticks, 2**32), len(raw), wire or len(raw)) + raw, options
        )

    def simple_packet(self, raw, wire=None):
        return self.block(3, self.pack("I", wire or len(raw)) + raw)

    def obsolete_packet(self, raw, ticks=0, interface=0, drops=0xFFFF):
        return self.block(2, self.pack("HH4I", interface, drops, *divmod(ticks, 2**32), len(raw), len(raw)) + raw)

    def statistics(self, counts, interface=0):
        options = {code: self.pack("Q", count) for code, count in counts.items()}
        return self.block(5, self.pack("III", interface, 0, 0), options)


def erf_record(raw, kind=21, stamp=1_700_000_000 << 32, *, extensions=0, flags=4, lost=0, pad=0, rlen=None, wlen=None):
    chain = b"".join(bytes([(left > 0) << 7 | 14]) + bytes(7) for left in reversed(range(extensions)))
    body = chain + bytes(2 if kind in (2, 11, 16, 20) else 0) + raw + bytes(pad)
    sizes = (rlen or 16 + len(body), lost, len(raw) if wlen is None else wlen)
    return struct.pack("<Q", stamp) + struct.pack(">BBHHH", kind | (extensions > 0) << 7, flags, *sizes) + body


def sample_packets(wrap=packets.roce, count=4):
    return [wrap(packets.bth(packets.SEND_ONLY, 17, psn, payload=b"x" * 5 * psn)) for psn in range(count)]


def stacked(frame, *tags):
    """Each tag is (EtherType, priority, VLAN), outermost first."""
    return frame[:12] + b"".join(struct.pack(">HH", kind, pcp << 13 | vlan) for kind, pcp, vlan in tags) + frame[12:]


def varied_frames():
    """Ethernet frames that differ in most fields, for filters to tell apart."""
    p = packets
    transports = [
        p.bth(p.SEND_ONLY, 17, 5, payload=b"some text\0\n\xff, and more of it", ack_request=True),
        p.bth(p.WRITE_FIRST, 18, 0xFFFFFF, p.reth(4096, 2**63 + 5), bytes(range(64))),
        p.bth(p.READ_REQUEST, 331, 6, p.reth(8), pkey=0x8001),
        p.bth(p.ACKNOWLEDGE, 17, 5, p.aeth(p.ACK, 5)),
        p.bth(p.ACKNOWLEDGE, 18, 7, p.aeth(p.NAK, 9)),
        p.bth(p.ACKNOWLEDGE, 19, 8, p.aeth(p.RNR_NAK | 12, 1)),
    ]
    return [
        *(p.roce(transport, p.A, f"10.{at}.0.9", sport=49152 + at, tos=at) for at, transport in enumerate(transports)),
        *(p.roce(transport, "2001:db8::1", "fe80::2", vlan=51, pcp=3) for transport in transports[::2]),
        *(p.roce_v1(transport, tos=96) for transport in transports[1::2]),
        stacked(p.roce(transports[2], p.B, p.A, sport=4791), (0x8100, 1, 7), (0x8100, 5, 51)),
        p.ethernet(0x0800, p.ip(17, p.udp(b"not RoCE", 40000, 40001))),
        p.ethernet(0x88B5, bytes(46)),
    ]


def sample_layouts():
    """For each format, its pieces in order: (bytes, whether they hold a packet). The first is the file's header."""
    roce, native = sample_packets(), sample_packets(packets.infiniband)
    little, big = Pcapng(), Pcapng(">")
    return {
        "pcap": [(pcap_header(), False), *((pcap_record(raw), True) for raw in roce)],
        "big-endian pcap of ERF": [
            (pcap_header(197, ">"), False),
            *((pcap_record(erf_record(raw, extensions=1, lost=1), order=">"), True) for raw in native),
        ],
        "pcapng": [
            (little.section({4: b"test"}), False),
            (little.interface(1, {9: b"\x09", 14: little.pack("q", 5)}), False),
            (little.packet(roce[0], 10**18, options={1: b"note", 4: little.pack("Q", 2)}), True),
            (little.block(4, bytes(4)), False),
            (little.simple_packet(roce[1]), True),
            (big.section(), False),
            (big.interface(197), False),
            (big.interface(1, {9: b"\x94"}), False),
            (big.packet(erf_record(native[2])), True),
            (big.obsolete_packet(roce[3], 2**50, interface=1), True),
            (big.statistics({5: 1, 7: 2}), False),
        ],
        "ERF": [(erf_record(raw, pad=-len(raw) % 8), True) for raw in native],
    }


def sample_files():
    return {name: b"".join(raw for raw, _ in pieces) for name, pieces in sample_layouts().items()}


def _carried(protocol, body, src="198.51.100.1", dst="198.51.100.2"):
    return packets.ethernet(0x86DD if ":" in src else 0x0800, packets.ip(protocol, body, src, dst), src, dst)


def gre(kind, body, flags=0, **ends):
    """Each optional word holds 77."""
    return _carried(47, struct.pack(">HH", flags, kind) + struct.pack(">I", 77) * flags.bit_count() + body, **ends)


def vxlan(frame):
    return _carried(17, packets.udp(struct.pack(">II", 0x08 << 24, 5001 << 8) + frame, 50000, 4789))


def _erspan_word(version):
    """VLAN 51, priority 3, session 9."""
    return struct.pack(">HH", version << 12 | 51, 3 << 13 | 9)


# Each takes an untagged or tagged Ethernet frame.
MIRRORS = {
    "bridged GRE": lambda frame: gre(0x6558, frame),
    "GRE with checksum, key and sequence": lambda frame: gre(0x6558, frame, 0xB000),
    "GRE over IPv6": lambda frame: gre(0x6558, frame, src="2001:db8::a", dst="2001:db8::b"),
    "ERSPAN I": lambda frame: gre(0x88BE, frame),
    "ERSPAN II": lambda frame: gre(0x88BE, _erspan_word(1) + struct.pack(">I", 6) + frame, 0x1000),
    "ERSPAN III": lambda frame: gre(0x22EB, _erspan_word(2) + struct.pack(">IHH", 1234, 0, 0b1110) + frame, 0x1000),
    "ERSPAN III with a subheader": lambda frame: gre(
        0x22EB, _erspan_word(2) + struct.pack(">IHHQ", 1234, 0, 0b0111, 3 << 58) + frame, 0x1000
    ),
    "NVIDIA": lambda frame: gre(0x8949, bytes(range(22)) + frame),
    "12 vendor bytes": lambda frame: gre(0x88BE, bytes(12) + frame),
    "VXLAN": vxlan,
    "VXLAN in ERSPAN": lambda frame: gre(0x88BE, vxlan(frame)),
}
