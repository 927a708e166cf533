"""Packets and files built from the specifications with `struct`, so that tests do not lean on the product's tables."""

import ipaddress
import struct
import zlib

A, B = "192.0.2.1", "192.0.2.2"
START_NS = 1_700_000_000 * 10**9

SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_ONLY = 0, 1, 2, 4
WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, WRITE_ONLY = 6, 7, 8, 10
READ_REQUEST, READ_FIRST, READ_MIDDLE, READ_LAST, READ_ONLY = 12, 13, 14, 15, 16
ACKNOWLEDGE, ATOMIC_ACKNOWLEDGE, FETCH_ADD, UD_SEND, CNP = 17, 18, 20, 0x64, 0x81
ACK, RNR_NAK, NAK = 0x1F, 0x20, 0x60


def bth(opcode, qp, psn, headers=b"", payload=b"", *, ack_request=False, fecn=False, becn=False, pkey=0xFFFF):
    """From the BTH to the padding."""
    pad = -len(payload) % 4
    marks = fecn << 31 | becn << 30
    base = struct.pack(">BBHII", opcode, pad << 4, pkey, marks | qp, ack_request << 31 | psn & 0xFFFFFF)
    return base + headers + payload + bytes(pad)


def reth(length, va=0x7F00_0000_1000, rkey=0x1234):
    return struct.pack(">QII", va, rkey, length)


def aeth(syndrome=ACK, msn=0):
    return struct.pack(">I", syndrome << 24 | msn & 0xFFFFFF)


def deth(source_qp, qkey=0x11111111):
    return struct.pack(">II", qkey, source_qp)


def mad(mgmt_class, method, attribute, body=b"", *, tid=1, status=0, specific=0, modifier=0, version=1, psn=0):
    """A whole management datagram, from the BTH on."""
    qp = 0 if mgmt_class in (0x01, 0x81) else 1
    header = struct.pack(">BBBBHHQH2xI", 1, mgmt_class, version, method, status, specific, tid, attribute, modifier)
    return bth(UD_SEND, qp, psn, deth(qp, 0x80010000 * qp), (header + body).ljust(256, b"\0"))


def _icrc(masked_headers, transport):
    return struct.pack("<I", zlib.crc32(masked_headers + transport[:4] + b"\xff" + transport[5:]))


def _ones(raw, *positions):
    return bytes(0xFF if at in positions else byte for at, byte in enumerate(raw))


def _masked_ipv6(header):
    return bytes([header[0] | 0x0F]) + _ones(header, 1, 2, 3, 7)[1:]


def _ipv6(src, dst, length, following, tos):
    addresses = ipaddress.IPv6Address(src).packed + ipaddress.IPv6Address(dst).packed
    return struct.pack(">IHBB", 6 << 28 | tos << 20, length, following, 64) + addresses


def ip(protocol, body, src=A, dst=B, *, tos=0, ident=0):
    if ":" in src:
        return _ipv6(src, dst, len(body), protocol, tos) + body
    header = struct.pack(">BBHHHBBH", 0x45, tos, 20 + len(body), ident, 0x4000, 64, protocol, 0)
    header += ipaddress.IPv4Address(src).packed + ipaddress.IPv4Address(dst).packed
    return header[:10] + struct.pack(">H", -sum(struct.unpack(">10H", header)) % 0xFFFF) + header[12:] + body


def udp(body, sport, dport):
    return struct.pack(">HHHH", sport, dport, 8 + len(body), 0) + body


def ethernet(ethertype, body, src=A, dst=B, *, vlan=None, pcp=0):
    macs = b"".join(b"\2\0\0\0" + ipaddress.ip_address(host).packed[-2:] for host in (dst, src))
    tag = b"" if vlan is None else struct.pack(">HH", 0x8100, pcp << 13 | vlan)
    return macs + tag + struct.pack(">H", ethertype) + body


def roce_ip(transport, src=A, dst=B, *, sport=49152, dport=4791, tos=2, ident=0):
    """RoCE v2 from the IP header on."""
    packet = ip(17, udp(transport + bytes(4), sport, dport), src, dst, tos=tos, ident=ident)[:-4]
    headers = packet[: -len(transport)]
    masked = _masked_ipv6(_ones(headers, 46, 47)) if ":" in src else _ones(headers, 1, 8, 10, 11, 26, 27)
    return packet + _icrc(b"\xff" * 8 + masked, transport)


def roce(transport, src=A, dst=B, *, vlan=None, pcp=0, **options):
    packet = roce_ip(transport, src, dst, **options)
    return ethernet(0x86DD if ":" in src else 0x0800, packet, src, dst, vlan=vlan, pcp=pcp)


def roce_v1(transport, src="fe80::1", dst="fe80::2", *, tos=0, vlan=None, pcp=0):
    grh = _ipv6(src, dst, len(transport) + 4, 0x1B, tos)
    packet = grh + transport + _icrc(b"\xff" * 8 + _masked_ipv6(grh), transport)
    return ethernet(0x8915, packet, src, dst, vlan=vlan, pcp=pcp)


def vcrc(raw):
    crc = 0xFFFF
    for byte in raw:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xD008 if crc & 1 else 0)
    return struct.pack("<H", crc ^ 0xFFFF)


def infiniband(transport, slid=1, dlid=2, *, sl=0, vl=0):
    """From the LRH to the VCRC: link type 247."""
    lrh = struct.pack(">BBHHH", vl << 4, sl << 4 | 2, dlid, (8 + len(transport) + 4) // 4, slid)
    packet = lrh + transport + _icrc(bytes([lrh[0] | 0xF0]) + lrh[1:], transport)
    return packet + vcrc(packet)


def erf(packet, time_ns=START_NS, kind=21, *, lost=0, port=0):
    """One ERF record: link type 197."""
    stamp = ((time_ns << 32) + 10**9 // 2) // 10**9
    pad = bytes(2 if kind == 2 else 0)
    sizes = struct.pack(">BBHHH", kind, 4 | port, 16 + len(pad) + len(packet), lost, len(packet))
    return struct.pack("<Q", stamp) + sizes + pad + packet


def pcap(packets, link=1, *, snaplen=65535, step_ns=100_000):
    """A nanosecond pcap. Each packet is bytes, or (nanoseconds from the start, bytes)."""
    chunks = [struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, snaplen, link)]
    for index, packet in enumerate(packets):
        elapsed, raw = packet if isinstance(packet, tuple) else (index * step_ns, packet)
        kept = raw[:snaplen]
        chunks.append(struct.pack("<IIII", *divmod(START_NS + elapsed, 10**9), len(kept), len(raw)) + kept)
    return b"".join(chunks)


def read_pcap(raw):
    """The link type, and (nanoseconds, captured bytes, wire length) for each record of a little-endian pcap."""
    magic, link = struct.unpack_from("<I16xI", raw)
    at, records = 24, []
    while at < len(raw):
        seconds, ticks, captured, wire = struct.unpack_from("<IIII", raw, at)
        time_ns = seconds * 10**9 + ticks * (1 if magic == 0xA1B23C4D else 1000)
        records.append((time_ns, raw[at + 16 : at + 16 + captured], wire))
        at += 16 + captured
    return link, records
