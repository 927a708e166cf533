"""Omni-Path: the capture's own header, the 9B and 16B link headers, and the transport headers that differ.

The link headers are variants of `lrh`, and the transport headers of `bth`, so that one name holds on every fabric.
"""

from enum import IntEnum

from rdmascope.batch import LinkType
from rdmascope.layout import Field, Header, Is, Kind, Place, Reserved
from rdmascope.wire.fabric import Fabric, on
from rdmascope.wire.opcodes import OPCODE_NAMES
from rdmascope.wire.transport import NEXT_HEADERS

PSN_MASK = 0x7FFFFFFF


class Direction(IntEnum):
    OUTBOUND = 0
    INBOUND = 1
    DEBUG_TOOL = 2


_PSM = (
    "reserved", "tiny", "short", "medium", "medium data", "long RTS", "long CTS", "long data", "TIDs grant",
    "TIDs grant ACK", "TIDs release", "TIDs release confirm", "EXPTID unaligned", "EXPTID", "ACK", "NAK", "err chk",
    "err chk bad", "err chk gen", "flow CCA BECN", "connect request", "connect reply", "disconnect request",
    "disconnect reply", "AM request noreply", "AM request", "AM reply",
)  # fmt: skip
_TID_RDMA = (
    "WRITE request", "WRITE response", "WRITE data", "WRITE data last", "READ request", "READ response", "resync", "ACK"
)  # fmt: skip
_VENDOR_OPCODES = {code: f"PSM {words}" for code, words in enumerate(_PSM, 0xC0)}
_VENDOR_OPCODES |= {code: f"TID RDMA {words}" for code, words in enumerate(_TID_RDMA, 0xE0)}
_OPCODE_NAMES = OPCODE_NAMES | {code: words.upper().replace(" ", "_") for code, words in _VENDOR_OPCODES.items()}


def vendor_opcode_words(opcode: int) -> str | None:
    """What Omni-Path calls an opcode from 0xC0 up."""
    return _VENDOR_OPCODES.get(opcode)


def _low_first(name: str, at: int, bits: int, doc: str, names: dict[int, str] | None = None) -> Field:
    return Field(name, at, bits, doc, names=names, little=True)


SNC = Header("opa.snc", "Omni-Path Snoop and Capture Header", 8, "opapacketcapture.h", (
    Field("portnumber", 0, 8, "Port of the adapter"),
    Field("direction", 8, 8, "Which way the packet went", names={0: "outbound", 1: "inbound", 2: "debug tool"}),
    Reserved(16, 48),
))  # fmt: skip

PBC = Header("opa.snc.pbc", "Per-Buffer Control", 8, "opapacketcapture.h", (
    _low_first("pbclengthdws", 0, 12, "Length in 4-byte words, with this header"),
    _low_first("pbcvl", 12, 4, "Virtual lane"),
    Reserved(16, 6, little=True),
    _low_first("pbcfecn", 22, 1, "Set FECN"),
    _low_first("pbctestbadicrc", 23, 1, "Test: send a bad ICRC"),
    _low_first("pbcinsertbypassicrc", 24, 1, "Add an ICRC to a bypass packet"),
    _low_first("pbccreditreturn", 25, 1, "Ask for credits back"),
    _low_first("pbcinserthcrc", 26, 2, "Add a KDETH header CRC", {0: "local", 1: "global", 2: "none"}),
    _low_first("pbcpacketbypass", 28, 1, "Not a 9B packet"),
    _low_first("pbctestebp", 29, 1, "Test: end the packet as bad"),
    _low_first("pbcdcinfo", 30, 1, "Bit 4 of the service channel"),
    _low_first("pbcintr", 31, 1, "Interrupt when sent"),
    _low_first("pbcstaticratecontrolcnt", 32, 16, "Delay for static rate control"),
    Reserved(48, 16, little=True),
))  # fmt: skip

RECEIVE_TYPES = {0: "expected", 1: "eager", 2: "IB", 3: "error", 4: "bypass"}
RHF_ERRORS = {
    "khdrlenerr": "KDETH length", "dcuncerr": "uncorrectable or parity", "dcerr": "ended as a bad packet",
    "tiderr": "TID", "lenerr": "length", "eccerr": "ECC", "icrcerr": "ICRC",
}  # fmt: skip
_RECEIVE_ERRORS = {
    0: {2: "flow sequence", 4: "flow generation"},
    3: {1: "opcode", 2: "KDETH too short", 3: "KDETH header CRC", 4: "KDETH version", 5: "context", 6: "KDETH TID"},
}


def receive_error_words(receive_type: int, code: int) -> str:
    unnamed = f"code {code} on receive type {receive_type}" if code else "none"
    return _RECEIVE_ERRORS.get(receive_type, {}).get(code, unnamed)


RHF = Header("opa.snc.rhf", "Receive Header Flags", 8, "opapacketcapture.h", (
    _low_first("pktlen", 0, 12, "Length in 4-byte words"),
    _low_first("rcvtype", 12, 3, "How the packet was received", RECEIVE_TYPES),
    _low_first("useegrbfr", 15, 1, "An eager buffer was used"),
    _low_first("egrindex", 16, 11, "Which eager buffer"),
    _low_first("dcinfo", 27, 1, "Bit 4 of the service channel"),
    _low_first("rcvseq", 28, 4, "Receive sequence number"),
    _low_first("egroffset", 32, 12, "Offset in the eager buffer"),
    _low_first("hdrqoffset", 44, 9, "Offset in the header queue"),
    _low_first("khdrlenerr", 53, 1, "Error: KDETH length"),
    _low_first("dcuncerr", 54, 1, "Error: uncorrectable or parity"),
    _low_first("dcerr", 55, 1, "Error: the packet was ended as bad"),
    Field("rcvtypeerr", 56, 3, "Error: a code whose meaning depends on rcvtype", little=True,
          show_with=lambda code, others: receive_error_words(others("opa.snc.rhf.rcvtype"), code)),
    _low_first("tiderr", 59, 1, "Error: TID"),
    _low_first("lenerr", 60, 1, "Error: length"),
    _low_first("eccerr", 61, 1, "Error: ECC in the adapter's memory"),
    Reserved(62, 1, little=True),
    _low_first("icrcerr", 63, 1, "Error: ICRC"),
    Field("errors", 53, 9, "All the error bits; 0 for a good packet", Kind.HEX, little=True, part=True,
          high=_low_first("", 63, 1, "")),
))  # fmt: skip

LRH_9B = Header("lrh", "Omni-Path 9B Header", 8, "opa-ff stl_pkt.h", (
    Field("sc", 0, 4, "Omni-Path service channel; 9B holds its low four bits"),
    Field("lver", 4, 4, "Link version", aliases=("opa.9b.linkversion",)),
    Field("sl", 8, 4, "Service level"),
    Reserved(12, 2),
    Field("lnh", 14, 2, "Next header", names=NEXT_HEADERS),
    Field("dlid", 16, 16, "Destination LID", aliases=("lrh.lid",)),
    Reserved(32, 4),
    Field("pktlen", 36, 12, "Length in 4-byte words"),
    Field("slid", 48, 16, "Source LID", aliases=("lrh.lid",)),
), alias="opa.9b")  # fmt: skip

L4_FM = 0x08

LRH_16B = Header("lrh", "Omni-Path 16B Header", 16, "Linux hfi1 hfi.h", (
    Field("slid", 0, 20, "Source LID", little=True, high=_low_first("", 72, 4, ""), aliases=("lrh.lid",)),
    _low_first("length", 20, 11, "16B: length in 8-byte units"),
    Field("becn", 31, 1, "16B: backward congestion notification", little=True, aliases=("bth.becn", "opa.bth.bcn")),
    Field("dlid", 32, 20, "Destination LID", little=True, high=_low_first("", 76, 4, ""), aliases=("lrh.lid",)),
    _low_first("sc", 52, 5, "Service channel"),
    _low_first("rc", 57, 3, "16B: routing control"),
    Field("fecn", 60, 1, "16B: forward congestion notification", little=True, aliases=("bth.fecn", "opa.bth.fcn")),
    _low_first("l2", 61, 2, "16B: link header format", {0: "8B", 1: "10B", 2: "16B", 3: "9B"}),
    _low_first("lt", 63, 1, "16B: marks the head of a packet"),
    _low_first("l4", 64, 8, "16B: next header", {L4_FM: "FM", 0x09: "BTH", 0x0A: "GRH", 0x78: "Ethernet"}),
    Field("p_key", 80, 16, "16B: partition key", Kind.HEX, little=True, aliases=("bth.p_key",)),
    Field("entropy", 96, 16, "16B: spreads packets over routes", Kind.HEX, little=True),
    _low_first("age", 112, 8, "16B: age"),
    Reserved(120, 8, little=True),
), alias="opa.16b")  # fmt: skip

_OPENING = (
    Field("opcode", 0, 8, "Transport and operation", names=_OPCODE_NAMES),
    Field("se", 8, 1, "Solicited event"),
)
_CLOSING = (
    Field("destqp", 40, 24, "Destination queue pair"),
    Field("a", 64, 1, "Acknowledgment requested", aliases=("bth.ackreq",)),
    Field("psn", 65, 31, "Packet sequence number"),
)

BTH_9B = Header("bth", "Base Transport Header", 12, "opa-ff stl_pkt.h", (
    *_OPENING,
    Field("m", 9, 1, "Migration request"),
    Field("padcnt", 10, 2, "Bytes of padding after the payload"),
    Field("tver", 12, 4, "Transport header version"),
    Field("p_key", 16, 16, "Partition key", Kind.HEX),
    Field("fecn", 32, 1, "Forward congestion notification", aliases=("opa.bth.fcn",)),
    Field("becn", 33, 1, "Backward congestion notification", aliases=("opa.bth.bcn",)),
    Reserved(34, 6),
    *_CLOSING,
))  # fmt: skip

BTH_16B = Header("bth", "Base Transport Header", 12, "Linux hfi1 hfi.h", (
    *_OPENING,
    Field("padcnt", 9, 3, "Bytes of padding after the payload"),
    Field("tver", 12, 4, "Transport header version"),
    Reserved(16, 16),
    Field("m", 32, 1, "Migration request"),
    Reserved(33, 7),
    *_CLOSING,
))  # fmt: skip

FM = Header("opa.fm", "Omni-Path Fabric Management Header", 8, "Linux ib_hdrs.h", (
    Reserved(0, 8),
    Field("destqp", 8, 24, "Destination queue pair", aliases=("bth.destqp",)),
    Reserved(32, 8),
    Field("srcqp", 40, 24, "Source queue pair", aliases=("deth.srcqp",)),
))  # fmt: skip

KDETH = Header("opa.kdeth", "KDETH, of PSM and TID RDMA", 8, "Linux hfi1 common.h", (
    _low_first("offset", 0, 15, "Offset in the TID's buffer"),
    _low_first("offsetmode", 15, 1, "Unit of the offset", {0: "4 bytes", 1: "64 bytes"}),
    _low_first("tid", 16, 10, "Token that names a receive buffer"),
    _low_first("tidctrl", 26, 2, "Which of a pair of TIDs; 0 is eager"),
    _low_first("intr", 28, 1, "Interrupt on arrival"),
    _low_first("sh", 29, 1, "Suppress the header"),
    _low_first("kver", 30, 2, "Version"),
    Field("j_key", 32, 16, "Job key", Kind.HEX, little=True),
    Field("hcrc", 48, 16, "Header CRC", Kind.HEX, little=True),
))  # fmt: skip

PLACES = (
    Place(SNC, "frame", when=(Is("frame.link_type", [LinkType.OPA_SNC]),)),
    Place(PBC, SNC, SNC.size, (Is("opa.snc.direction", [Direction.OUTBOUND]),)),
    Place(RHF, SNC, SNC.size, (Is("opa.snc.direction", [Direction.INBOUND]),)),
    Place(LRH_9B, "lrh", when=(on(Fabric.OPA_9B),)),
    Place(LRH_16B, "l16b"),
    Place(FM, LRH_16B, LRH_16B.size, (Is("lrh.l4", [L4_FM]),)),
    Place(BTH_9B, "bth", when=(on(Fabric.OPA_9B),)),
    Place(BTH_16B, "bth", when=(on(Fabric.OPA_16B),)),
    *(Place(KDETH, bth, bth.size, (Is("bth.opcode", _VENDOR_OPCODES),)) for bth in (BTH_9B, BTH_16B)),
)
