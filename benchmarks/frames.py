"""Builds RoCE v2 frames for shapes.py. It shares no code with rdmascope, so it cannot share a mistake."""

import ipaddress
import struct

PCAP_HEADER = struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 65535, 1)  # nanoseconds, Ethernet


def be(value, size):
    return value.to_bytes(size, "big")


def at(size, **fields):
    """`size` zero bytes with each `oNN=bytes` placed at offset NN."""
    out = bytearray(size)
    for key, value in fields.items():
        out[int(key[1:]) : int(key[1:]) + len(value)] = value
    return bytes(out)


def bth(opcode, qpn=0, headers=b"", payload=b"", ack=False, flags=0x40, becn=False):
    pad = -len(payload) % 4
    head = struct.pack(">BBHII", opcode, flags | pad << 4, 0xFFFF, becn << 30 | qpn, ack << 31)
    return head + headers + payload + bytes(pad)


def reth(length):
    return struct.pack(">QII", 0x7F00_1234_5000, 0x1A2B, length)


def aeth(syndrome):
    return be(syndrome << 24, 4)


def mad(mclass, method, attribute, data, version=1):
    """With its BTH and DETH, from QP 1 to QP 1."""
    common = struct.pack(">4B12xH6x", 1, mclass, version, method, attribute)
    return bth(0x64, 1, struct.pack(">II", 0x80010000, 1), common + data.ljust(232, b"\0"))


def frame(source, destination, transport, tos=0x6A, port=0xC123):
    """Its ICRC is zero, so it must be cut off."""
    one, other = (ipaddress.IPv4Address(address).packed for address in (source, destination))
    udp = struct.pack(">4H", port, 4791, 12 + len(transport), 0) + transport + bytes(4)
    ip = struct.pack(">BBHHHBBH4s4s", 0x45, tos, 20 + len(udp), 0, 0x4000, 64, 17, 0, one, other)
    checksum = be(-int.from_bytes(ip, "big") % 0xFFFF, 2)
    return b"\2\0\0\0" + other[2:] + b"\2\0\0\0" + one[2:] + b"\x08\0" + ip[:10] + checksum + ip[12:] + udp
