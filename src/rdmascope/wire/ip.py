"""IPv4, IPv6, UDP and TCP."""

from rdmascope.layout import Field, Header, Kind, Place, Reserved

ECN_NAMES = {0: "Not-ECT", 1: "ECT(1)", 2: "ECT(0)", 3: "CE"}
_PROTOCOLS = {1: "ICMP", 2: "IGMP", 6: "TCP", 17: "UDP", 47: "GRE", 58: "ICMPv6"}

IPV4 = Header("ip", "IPv4", 20, "RFC 791", (
    Field("version", 0, 4, "Version"),
    Field("ihl", 4, 4, "Header length in 4-byte words"),
    Field("dsfield", 8, 8, "Type of service: DSCP and ECN", Kind.HEX),
    Field("dsfield.dscp", 8, 6, "Differentiated services code point", part=True),
    Field("dsfield.ecn", 14, 2, "Explicit congestion notification", names=ECN_NAMES, part=True),
    Field("len", 16, 16, "Total length"),
    Field("id", 32, 16, "Identification", Kind.HEX),
    Reserved(48, 1),
    Field("flags.df", 49, 1, "Do not fragment"),
    Field("flags.mf", 50, 1, "More fragments"),
    Field("frag_offset", 51, 13, "Fragment offset in 8-byte units"),
    Field("ttl", 64, 8, "Time to live"),
    Field("proto", 72, 8, "Protocol", names=_PROTOCOLS),
    Field("checksum", 80, 16, "Header checksum", Kind.HEX),
    Field("src", 96, 32, "Source address", Kind.IPV4, aliases=("ip.addr",)),
    Field("dst", 128, 32, "Destination address", Kind.IPV4, aliases=("ip.addr",)),
))  # fmt: skip

IPV6 = Header("ipv6", "IPv6", 40, "RFC 8200", (
    Field("version", 0, 4, "Version", aliases=("ip.version",)),
    Field("tclass", 4, 8, "Traffic class: DSCP and ECN", Kind.HEX),
    Field("tclass.dscp", 4, 6, "Differentiated services code point", part=True),
    Field("tclass.ecn", 10, 2, "Explicit congestion notification", names=ECN_NAMES, part=True),
    Field("flow", 12, 20, "Flow label", Kind.HEX),
    Field("plen", 32, 16, "Payload length"),
    Field("nxt", 48, 8, "Next header", names=_PROTOCOLS),
    Field("hlim", 56, 8, "Hop limit"),
    Field("src", 64, 128, "Source address", Kind.IPV6, aliases=("ipv6.addr",)),
    Field("dst", 192, 128, "Destination address", Kind.IPV6, aliases=("ipv6.addr",)),
))  # fmt: skip

UDP = Header("udp", "UDP", 8, "RFC 768", (
    Field("srcport", 0, 16, "Source port; on RoCE v2, the entropy that switches hash", aliases=("udp.port",)),
    Field("dstport", 16, 16, "Destination port", aliases=("udp.port",)),
    Field("length", 32, 16, "Length with this header"),
    Field("checksum", 48, 16, "Checksum", Kind.HEX),
))  # fmt: skip

TCP = Header("tcp", "TCP", 20, "RFC 9293", (
    Field("srcport", 0, 16, "Source port", aliases=("tcp.port",)),
    Field("dstport", 16, 16, "Destination port", aliases=("tcp.port",)),
    Field("seq_raw", 32, 32, "Sequence number"),
    Field("ack_raw", 64, 32, "Acknowledgment number"),
    Field("data_offset", 96, 4, "Header length in 4-byte words"),
    Field("flags", 100, 12, "Flags", Kind.HEX),
    Field("flags.ack", 107, 1, "Acknowledgment", part=True),
    Field("flags.reset", 109, 1, "Reset", part=True),
    Field("flags.syn", 110, 1, "Synchronise", part=True),
    Field("flags.fin", 111, 1, "Finish", part=True),
    Field("window_size_value", 112, 16, "Window, unscaled"),
    Field("checksum", 128, 16, "Checksum", Kind.HEX),
    Field("urgent_pointer", 144, 16, "Urgent pointer"),
))  # fmt: skip

PLACES = (Place(IPV4, "ip"), Place(IPV6, "ipv6"), Place(UDP, "udp"), Place(TCP, "tcp"))
