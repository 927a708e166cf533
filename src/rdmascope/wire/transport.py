"""The InfiniBand link, network and transport headers, which RoCE shares from the GRH or the BTH on."""

from collections.abc import Iterator
from enum import IntEnum

from rdmascope import units
from rdmascope.layout import Field, Header, Is, Kind, Lookup, Place, Reserved, names_of
from rdmascope.wire.fabric import IBTA, Fabric, on
from rdmascope.wire.link import ethertype
from rdmascope.wire.opcodes import OPCODE_NAMES, OPCODES, Transport

ULTRA_ETHERNET_PORT, ULTRA_ETHERNET_PROTOCOL = 4793, 253
MULTICAST_QPN = 0xFFFFFF
PSN_MASK = 0xFFFFFF
MTUS = {1: 256, 2: 512, 3: 1024, 4: 2048, 5: 4096}
MTU_NAMES = {code: str(size) for code, size in MTUS.items()}


class AckKind(IntEnum):
    ACK = 0
    RNR_NAK = 1
    NAK = 3


class NakCode(IntEnum):
    SEQUENCE = 0
    INVALID_REQUEST = 1
    REMOTE_ACCESS = 2
    REMOTE_OPERATION = 3
    INVALID_RD_REQUEST = 4


NAK_NAMES = {
    0: "PSN sequence error",
    1: "invalid request",
    2: "remote access error",
    3: "remote operation error",
    4: "invalid RD request",
}


def _stepped(code: int) -> int:
    """0, 1, 2, 3, 4, 6, 8, 12, 16 and so on: the scale of both credits and RNR timers."""
    return code if code < 2 else (2 + code % 2) << code // 2 - 1


def rnr_wait_ns(timer: int) -> int:
    """Code 0 is the longest wait, not the shortest."""
    return _stepped(timer or 32) * 10_000


def timeout_ns(exponent: int) -> int:
    return 4096 << exponent


def show_timeout(exponent: int) -> str:
    return units.duration(timeout_ns(exponent))


def syndrome_words(syndrome: int) -> str:
    kind, code = syndrome >> 5 & 3, syndrome & 31
    if kind == AckKind.ACK:
        return "ACK"
    if kind == AckKind.RNR_NAK:
        return f"RNR NAK {units.duration(rnr_wait_ns(code))}"
    if kind == AckKind.NAK:
        return f"NAK {NAK_NAMES.get(code, f'code {code}')}"
    return f"reserved syndrome {syndrome:#04x}"


def _show_credits(code: int) -> str:
    return "no credit information" if code == 31 else units.counted(_stepped(code), "credit")


NEXT_HEADERS = {0: "raw", 1: "raw IPv6", 2: "BTH", 3: "GRH"}

LRH = Header("lrh", "Local Route Header", 8, "IBA vol. 1, 7.7", (
    Field("vl", 0, 4, "Virtual lane"),
    Field("lver", 4, 4, "Link version"),
    Field("sl", 8, 4, "Service level"),
    Field("reserved2", 12, 2, "Reserved"),
    Field("lnh", 14, 2, "Next header", names=NEXT_HEADERS),
    Field("dlid", 16, 16, "Destination LID", aliases=("lrh.lid",)),
    Field("reserved5", 32, 5, "Reserved"),
    Field("pktlen", 37, 11, "Length in 4-byte words, without the VCRC"),
    Field("slid", 48, 16, "Source LID", aliases=("lrh.lid",)),
))  # fmt: skip

RWH = Header("rwh", "Raw Header", 4, "IBA vol. 1, 5.3", (Reserved(0, 16), ethertype("etype", 16)))

GRH = Header("grh", "Global Route Header", 40, "IBA vol. 1, 8.3", (
    Field("ipver", 0, 4, "IP version"),
    Field("tclass", 4, 8, "Traffic class"),
    Field("flowlabel", 12, 20, "Flow label", Kind.HEX),
    Field("paylen", 32, 16, "Bytes after this header, with the ICRC"),
    Field("nxthdr", 48, 8, "Next header", names={0x1B: "BTH"}),
    Field("hoplmt", 56, 8, "Hop limit"),
    Field("sgid", 64, 128, "Source GID", Kind.IPV6, aliases=("grh.gid",)),
    Field("dgid", 192, 128, "Destination GID", Kind.IPV6, aliases=("grh.gid",)),
))  # fmt: skip

BTH = Header("bth", "Base Transport Header", 12, "IBA vol. 1, 9.2", (
    Field("opcode", 0, 8, "Transport and operation", names=OPCODE_NAMES),
    Field("se", 8, 1, "Solicited event"),
    Field("m", 9, 1, "Migration request"),
    Field("padcnt", 10, 2, "Bytes of padding after the payload"),
    Field("tver", 12, 4, "Transport header version"),
    Field("p_key", 16, 16, "Partition key", Kind.HEX),
    Field("fecn", 32, 1, "Forward congestion notification"),
    Field("becn", 33, 1, "Backward congestion notification"),
    Reserved(34, 6),
    Field("destqp", 40, 24, "Destination queue pair"),
    Field("a", 64, 1, "Acknowledgment requested", aliases=("bth.ackreq",)),
    Field("reserved7", 65, 7, "Reserved"),
    Field("psn", 72, 24, "Packet sequence number"),
))  # fmt: skip

RDETH = Header("rdeth", "Reliable Datagram Extended Transport Header", 4, "IBA vol. 1, 9.3.1", (
    Reserved(0, 8),
    Field("eecnxt", 8, 24, "End-to-end context"),
))  # fmt: skip

DETH = Header("deth", "Datagram Extended Transport Header", 8, "IBA vol. 1, 9.3.2", (
    Field("q_key", 0, 32, "Queue key", Kind.HEX),
    Reserved(32, 8),
    Field("srcqp", 40, 24, "Source queue pair"),
))  # fmt: skip

DCETH = Header("dceth", "Mellanox DC header", 20, "Captures of ConnectX adapters; no layout is published", (
    Field("flags", 0, 8, "Never zero, unlike the same byte of RD", Kind.HEX),
    Field("srcqp", 8, 24, "Source queue pair: the initiator's or the target's", aliases=("deth.srcqp",)),
    Field("opaque", 32, 128, "Not decoded; it holds the access key", Kind.BYTES),
))  # fmt: skip

XRCETH = Header("xrceth", "XRC Extended Transport Header", 4, "Linux rxe_hdr.h", (
    Reserved(0, 8),
    Field("srqn", 8, 24, "Shared receive queue"),
))  # fmt: skip

FETH = Header("feth", "Flush Extended Transport Header", 4, "Linux rxe_hdr.h", (
    Reserved(0, 26),
    Field("sel", 26, 2, "What to flush", names={0: "range", 1: "whole region"}),
    Field("plt", 28, 4, "Placement type", names={1: "global", 2: "persistent", 3: "global and persistent"}),
))  # fmt: skip

RETH = Header("reth", "RDMA Extended Transport Header", 16, "IBA vol. 1, 9.3.3", (
    Field("va", 0, 64, "Virtual address at the responder", Kind.HEX),
    Field("r_key", 64, 32, "Remote key", Kind.HEX),
    Field("dmalen", 96, 32, "Length of the whole operation"),
))  # fmt: skip

ATOMICETH = Header("atomiceth", "Atomic Extended Transport Header", 28, "IBA vol. 1, 9.3.4", (
    Field("va", 0, 64, "Virtual address at the responder", Kind.HEX, aliases=("reth.va",)),
    Field("r_key", 64, 32, "Remote key", Kind.HEX, aliases=("reth.r_key",)),
    Field("swapdt", 96, 64, "Value to swap in or to add"),
    Field("cmpdt", 160, 64, "Value to compare with"),
))  # fmt: skip

AETH = Header("aeth", "ACK Extended Transport Header", 4, "IBA vol. 1, 9.3.5", (
    Field("syndrome", 0, 8, "Acceptance or refusal, with its detail", Kind.HEX, show=syndrome_words),
    Field("syndrome.reserved", 0, 1, "Reserved", part=True),
    Field("syndrome.opcode", 1, 2, "Acceptance or refusal", names=names_of(AckKind), part=True),
    Field("syndrome.credit_count", 3, 5, "Code for the receives that are posted", show=_show_credits,
          part=True, when=Is("aeth.syndrome.opcode", [AckKind.ACK])),
    Field("syndrome.timer", 3, 5, "Code for how long to wait", show=lambda timer: units.duration(rnr_wait_ns(timer)),
          part=True, when=Is("aeth.syndrome.opcode", [AckKind.RNR_NAK])),
    Field("syndrome.reserved_value", 3, 5, "Reserved", part=True, when=Is("aeth.syndrome.opcode", [2])),
    Field("syndrome.error_code", 3, 5, "Reason for the NAK", names=NAK_NAMES,
          part=True, when=Is("aeth.syndrome.opcode", [AckKind.NAK])),
    Field("msn", 8, 24, "Count of messages that the responder has completed"),
))  # fmt: skip

ATOMICACKETH = Header("atomicacketh", "Atomic ACK Extended Transport Header", 8, "IBA vol. 1, 9.3.5", (
    Field("origremdt", 0, 64, "Value before the operation"),
))  # fmt: skip

IMMDT = Header("immdt", "Immediate Data", 4, "IBA vol. 1, 9.3.6", (
    Field("data", 0, 32, "Value handed to the receiver's completion", Kind.HEX),
))  # fmt: skip

IETH = Header("ieth", "Invalidate Extended Transport Header", 4, "IBA vol. 1, 9.3.7", (
    Field("r_key", 0, 32, "Remote key to invalidate", Kind.HEX),
))  # fmt: skip

ICRC = Header("invariant", "Invariant CRC", 4, "IBA vol. 1, 7.8.1", (
    Field("crc", 0, 32, "CRC-32 of what no switch changes, in wire order", Kind.HEX),
))  # fmt: skip

VCRC = Header("variant", "Variant CRC", 2, "IBA vol. 1, 7.8.2", (
    Field("crc", 0, 16, "CRC-16 of the whole packet, in wire order", Kind.HEX),
))  # fmt: skip

EXTENSIONS = {
    header.name: header for header in (RDETH, DETH, XRCETH, FETH, RETH, ATOMICETH, AETH, ATOMICACKETH, IMMDT, IETH)
}


def header_offsets(opcode: int) -> dict[str, int]:
    """How far each extension header, and the "payload", stands from the start of the BTH."""
    offsets, at = {}, BTH.size
    for name in OPCODES[opcode].headers:
        offsets[name] = at
        at += EXTENSIONS[name].size
    return offsets | {"payload": at}


_OFFSETS = {opcode: header_offsets(opcode) for opcode in OPCODES}
PAYLOAD_OFFSETS = [_OFFSETS[code]["payload"] if code in OPCODES else 0 for code in range(256)]  # 0: not known


def _dc_shift(opcode: int) -> int:
    own = [EXTENSIONS[name].size for name in OPCODES[opcode].headers if name in (RDETH.name, DETH.name)]
    return DCETH.size - sum(own) if OPCODES[opcode].transport == Transport.RD else 0


# How much later than in RD the headers after DC's own stand; 0 for an opcode that DC does not use.
DC_SHIFTS = [_dc_shift(code) if code in OPCODES else 0 for code in range(256)]


def _after_bth(header: Header) -> Iterator[Place]:
    """Of the two places that a header has in a DC packet, the later one counts."""
    offsets = {opcode: found[header.name] for opcode, found in _OFFSETS.items() if header.name in found}
    in_rd = {opcode: at for opcode, at in offsets.items() if DC_SHIFTS[opcode]}
    if header in (RDETH, DETH):
        offsets = {opcode: at for opcode, at in offsets.items() if opcode not in in_rd}
        yield Place(header, "bth", Lookup("bth.opcode", in_rd), (Is("rdma.transport", [Transport.RD]),))
    elif in_rd:
        in_dc = {opcode: at + DC_SHIFTS[opcode] - BTH.size for opcode, at in in_rd.items()}
        yield Place(header, "dc", Lookup("bth.opcode", in_dc))
    if offsets:
        yield Place(header, "bth", Lookup("bth.opcode", offsets))


PLACES = (
    Place(LRH, "lrh", when=(on(Fabric.INFINIBAND),)),
    Place(RWH, LRH, LRH.size, (Is("lrh.lnh", [0]),)),
    Place(GRH, "grh"),
    Place(BTH, "bth", when=(IBTA,)),
    Place(DCETH, "dc"),
    *(place for header in EXTENSIONS.values() for place in _after_bth(header)),
    Place(ICRC, "icrc", trailer=True),
    Place(VCRC, "vcrc", trailer=True),
)
