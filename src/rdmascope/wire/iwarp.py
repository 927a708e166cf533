"""iWARP: MPA, DDP and RDMAP, under Wireshark's field names."""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple, cast

from rdmascope.layout import Field, Header, Is, Kind, Lookup, Place, Repeat, Reserved, Scaled

REQUEST_KEY, REPLY_KEY = b"MPA ID Req Frame", b"MPA ID Rep Frame"


class Mpa(IntEnum):
    """Sizes in bytes, and the flags of a request or reply."""

    FRAME_SIZE = 20
    MOST_PRIVATE = 512
    MARKER_SPACING = 512
    TAGGED_SIZE = 16  # of an FPDU's length and headers
    UNTAGGED_SIZE = 20
    MARKERS = 0x80
    CRC = 0x40
    REJECTED = 0x20
    ENHANCED = 0x10


class Rdmap(IntEnum):
    WRITE = 0
    READ_REQUEST = 1
    READ_RESPONSE = 2
    SEND = 3
    SEND_INVALIDATE = 4
    SEND_SE = 5
    SEND_SE_INVALIDATE = 6
    TERMINATE = 7
    IMMEDIATE = 8
    IMMEDIATE_SE = 9
    ATOMIC_REQUEST = 10
    ATOMIC_RESPONSE = 11


class TcpFlag(IntEnum):
    FIN = 1
    SYN = 2
    RST = 4
    ACK = 16


OPERATION_WORDS = (
    "WRITE", "READ request", "READ response", "SEND", "SEND with invalidate", "SEND solicited",
    "SEND solicited with invalidate", "Terminate", "immediate", "immediate solicited", "atomic request",
    "atomic response",
)  # fmt: skip
TAGGED, NO_QUEUE = 4, 5
QUEUES = bytes([TAGGED, 1, TAGGED, 0, 0, 0, 0, 2, 0, 0, 1, 3, *[NO_QUEUE] * 4])  # by opcode

_LAYERS = {0: "RDMAP", 1: "DDP", 2: "MPA"}
_RDMAP_CODES = {
    0: "invalid STag",
    1: "base or bounds violation",
    2: "access rights violation",
    3: "STag of another stream",
    4: "tagged offset wraps",
    5: "invalid RDMAP version",
    6: "unexpected opcode",
    7: "the stream failed",
    8: "all streams failed",
    9: "the STag cannot be invalidated",
    255: "unspecified error",
}
_TAGGED_CODES = {code: _RDMAP_CODES[same] for code, same in enumerate((0, 1, 3, 4))} | {4: "invalid DDP version"}
_UNTAGGED_CODES = {
    1: "invalid queue number",
    2: "no receive buffer",
    3: "MSN out of range",
    4: "invalid message offset",
    5: "message too long for the receive buffer",
    6: "invalid DDP version",
}
_MPA_CODES = {
    1: "TCP connection lost",
    2: "CRC error",
    3: "marker and length disagree",
    4: "invalid MPA request or reply",
    5: "local failure",
    6: "too little IRD",
    7: "no matching ready-to-receive message",
}
_CODES = {
    (0, 0): {0: "local failure"},
    (0, 1): {code: _RDMAP_CODES[code] for code in (0, 1, 2, 3, 4, 9, 255)},
    (0, 2): {code: _RDMAP_CODES[code] for code in (5, 6, 7, 8, 9, 255)},
    (1, 0): {0: "local failure"},
    (1, 1): _TAGGED_CODES,
    (1, 2): _UNTAGGED_CODES,
    (2, 0): _MPA_CODES,
}


class Termination(NamedTuple):
    """What a Terminate message means."""

    layer: int
    type: int
    code: int
    swapped: bool  # its sender put the type first, as Linux siw does on a little-endian host

    @classmethod
    def of(cls, control: int) -> "Termination":
        """From the message's first word. A swapping sender also puts the three flags at the other end of their byte."""
        first, second, code, flags = control >> 28 & 15, control >> 24 & 15, control >> 16 & 255, control >> 8 & 255
        plain, other = (code in _CODES.get(pair, ()) for pair in ((first, second), (second, first)))
        if first != second and (flags & 0x07 or (other and not plain and not flags & 0xE0)):
            return cls(second, first, code, True)
        return cls(first, second, code, False)

    @property
    def words(self) -> str:
        reason = _CODES.get((self.layer, self.type), {}).get(self.code, f"type {self.type}, code {self.code}")
        return f"{_LAYERS.get(self.layer, f'layer {self.layer}')}: {reason}"


def _greeting(name: str, title: str) -> Header:
    return Header("iwarp_mpa", title, 16, "RFC 5044", (Field(name, 0, 128, f"The key of an {title}", Kind.TEXT),))


MPA_REQUEST, MPA_REPLY = _greeting("req", "MPA Request"), _greeting("rep", "MPA Reply")

MPA_OPTIONS = Header("iwarp_mpa", "MPA Options", 4, "RFC 5044, RFC 6581", (
    Field("marker_flag", 0, 1, "The other side must send markers"),
    Field("crc_flag", 1, 1, "Both sides must send CRCs"),
    Field("rej_flag", 2, 1, "The connection is rejected"),
    Field("enhanced_flag", 3, 1, "Private data opens with IRD and ORD"),
    Reserved(4, 4),
    Field("rev", 8, 8, "Revision"),
    Field("pdlength", 16, 16, "Bytes of private data"),
    Field("privatedata", 32, 0, "Private data", Kind.BYTES, length=Scaled("iwarp_mpa.pdlength")),
))  # fmt: skip

MPA_ENHANCED = Header("iwarp_mpa", "MPA Enhanced Set-up", 4, "RFC 6581", (
    Field("peer_to_peer", 0, 1, "The initiator must send a ready-to-receive message"),
    Field("rtr_send", 1, 1, "That may be an empty Send"),
    Field("ird", 2, 14, "READ requests that this side can take at once"),
    Field("rtr_write", 16, 1, "That may be an empty WRITE"),
    Field("rtr_read", 17, 1, "That may be an empty READ"),
    Field("ord", 18, 14, "READ requests that this side may send at once"),
))  # fmt: skip

FPDU = Header("iwarp_mpa", "MPA FPDU", 2, "RFC 5044", (
    Field("ulpdulength", 0, 16, "Bytes of the DDP segment"),
))  # fmt: skip


class _Padding(Mapping[int, int]):
    """By a DDP segment's length, the bytes that fill its FPDU's last word. A dict would take long to import."""

    def __getitem__(self, length: int) -> int:
        return (2 - length) % 4

    def __iter__(self) -> Iterator[int]:
        return (length for length in range(1 << 16) if self[length])

    def __len__(self) -> int:
        return 3 << 14


FPDU_PAD = Header("iwarp_mpa", "MPA Padding", 3, "RFC 5044", (
    Field("pad", 0, 24, "Up to three bytes that fill the last word", Kind.BYTES,
          length=cast(Scaled, Lookup("iwarp_mpa.ulpdulength", _Padding()))),
))  # fmt: skip

MARKER = Header("iwarp_mpa", "MPA Marker", 4, "RFC 5044", (
    Field("marker_res", 0, 16, "Zero", Kind.HEX),
    Field("marker_fpduptr", 16, 16, "Bytes back to the start of its FPDU"),
))  # fmt: skip

FPDU_CRC = Header("iwarp_mpa", "MPA CRC", 4, "RFC 5044", (
    Field("crc", 0, 32, "CRC32c, or zero if CRCs are off", Kind.HEX, aliases=("iwarp_mpa.crc_check",)),
))  # fmt: skip

DDP = Header("iwarp_ddp", "DDP", 1, "RFC 5041", (
    Field("tagged_flag", 0, 1, "It names the memory that it fills"),
    Field("last_flag", 1, 1, "The last segment of its message"),
    Reserved(2, 4),
    Field("dv", 6, 2, "Version"),
))  # fmt: skip

DDP_TAGGED = Header("iwarp_ddp", "DDP Tagged Buffer", 12, "RFC 5041", (
    Field("stag", 0, 32, "Steering tag: the key of the memory", Kind.HEX),
    Field("tagged_offset", 32, 64, "Where in that memory this segment goes", Kind.HEX),
))  # fmt: skip

DDP_UNTAGGED = Header("iwarp_ddp", "DDP Untagged Buffer", 12, "RFC 5041", (
    Field("qn", 0, 32, "Queue: 0 Sends, 1 READ and atomic requests, 2 Terminate, 3 atomic responses"),
    Field("msn", 32, 32, "Message sequence number, from 1 in each queue"),
    Field("mo", 64, 32, "Offset in the message"),
))  # fmt: skip

RDMAP = Header("iwarp_rdma", "RDMAP", 1, "RFC 5040, RFC 7306", (
    Field("version", 0, 2, "Version"),
    Reserved(2, 2),
    Field("opcode", 4, 4, "Operation", names={opcode.value: opcode.name for opcode in Rdmap}),
))  # fmt: skip

INVALIDATE = Header("iwarp_rdma", "RDMAP Invalidate", 4, "RFC 5040", (
    Field("inval_stag", 0, 32, "The steering tag that this Send invalidates", Kind.HEX),
))  # fmt: skip

READ_REQUEST = Header("iwarp_rdma", "RDMAP READ Request", 28, "RFC 5040", (
    Field("sinkstag", 0, 32, "The steering tag that the response will name", Kind.HEX),
    Field("sinkto", 32, 64, "The offset that the response will name", Kind.HEX),
    Field("rdmardsz", 96, 32, "Bytes to read"),
    Field("srcstag", 128, 32, "The steering tag of the memory to read", Kind.HEX),
    Field("srcto", 160, 64, "The offset to read from", Kind.HEX),
))  # fmt: skip

_IS_ADD, _IS_SWAP = Is("iwarp_rdma.atomic.opcode", [0]), Is("iwarp_rdma.atomic.opcode", [2])

ATOMIC_REQUEST = Header("iwarp_rdma.atomic", "RDMAP Atomic Request", 52, "RFC 7306", (
    Reserved(0, 28),
    Field("opcode", 28, 4, "Operation", names={0: "FETCH_ADD", 2: "CMP_SWAP"}),
    Field("request_identifier", 32, 32, "The number that the response will name"),
    Field("remote_stag", 64, 32, "The steering tag of the memory", Kind.HEX),
    Field("remote_tagged_offset", 96, 64, "The offset of its eight bytes", Kind.HEX),
    Field("add_data", 160, 64, "What to add", when=_IS_ADD),
    Field("add_mask", 224, 64, "The bits at which no carry passes", Kind.HEX, when=_IS_ADD),
    Field("swap_data", 160, 64, "What to store if the comparison holds", part=True, when=_IS_SWAP),
    Field("swap_mask", 224, 64, "The bits to store", Kind.HEX, part=True, when=_IS_SWAP),
    Field("compare_data", 288, 64, "What to compare with"),
    Field("compare_mask", 352, 64, "The bits to compare", Kind.HEX),
))  # fmt: skip

ATOMIC_RESPONSE = Header("iwarp_rdma.atomic", "RDMAP Atomic Response", 12, "RFC 7306", (
    Field("original_request_identifier", 0, 32, "The number of the request"),
    Field("original_remote_data_value", 32, 64, "The value before the operation"),
))  # fmt: skip


def _in_layer(name: str, at: int, bits: int, layer: int, names: dict[int, str] | None = None) -> Field:
    doc = f"The same, if the layer is {_LAYERS[layer]}"
    return Field(name, at, bits, doc, names=names, part=True, when=Is("iwarp_rdma.term_layer", [layer]))


TERMINATE = Header("iwarp_rdma", "RDMAP Terminate", 4, "RFC 5040", (
    Field("term_layer", 0, 4, "The layer that found the fault, as sent: Linux siw swaps it with the type",
          names=_LAYERS),
    Field("term_etype", 4, 4, "The type of error, as sent"),
    _in_layer("term_etype_rdma", 4, 4, 0),
    _in_layer("term_etype_ddp", 4, 4, 1),
    _in_layer("term_etype_llp", 4, 4, 2),
    Field("term_errcode", 8, 8, "The error"),
    _in_layer("term_errcode_rdma", 8, 8, 0, _RDMAP_CODES),
    Field("term_errcode_ddp_tagged", 8, 8, "The same, for a tagged buffer", names=_TAGGED_CODES, part=True,
          when=Is("iwarp_rdma.term_etype_ddp", [1])),
    Field("term_errcode_ddp_untagged", 8, 8, "The same, for an untagged buffer", names=_UNTAGGED_CODES, part=True,
          when=Is("iwarp_rdma.term_etype_ddp", [2])),
    _in_layer("term_errcode_llp", 8, 8, 2, _MPA_CODES),
    Field("term_hdrct_m", 16, 1, "The length of the offending segment follows"),
    Field("hdrct_d", 17, 1, "Its DDP header follows"),
    Field("hdrct_r", 18, 1, "Its READ request follows"),
    Reserved(19, 13),
))  # fmt: skip


def _opcode(*opcodes: Rdmap) -> tuple[Is]:
    return (Is("iwarp_rdma.opcode", opcodes),)


# decode/iwarp finds these in the TCP stream.
ANCHORS = "mpa_request", "mpa_reply", "mpa", "fpdu", "fpdu_crc", "mpa_marker"
REQUEST_AT, REPLY_AT, GREETING_AT, FPDU_AT, CRC_AT, MARKER_AT = ANCHORS

PLACES = (
    Place(MPA_REQUEST, REQUEST_AT),
    Place(MPA_REPLY, REPLY_AT),
    Place(MPA_OPTIONS, GREETING_AT, 16),
    Place(MPA_ENHANCED, GREETING_AT, Lookup("iwarp_mpa.rev", {2: 20}), (Is("iwarp_mpa.enhanced_flag", [1]),)),
    Place(FPDU, FPDU_AT),
    Place(DDP, FPDU_AT, 2),
    Place(RDMAP, FPDU_AT, 3),
    Place(DDP_TAGGED, FPDU_AT, 4, (Is("iwarp_ddp.tagged_flag", [1]),)),
    Place(INVALIDATE, FPDU_AT, 4, _opcode(Rdmap.SEND_INVALIDATE, Rdmap.SEND_SE_INVALIDATE)),
    Place(DDP_UNTAGGED, FPDU_AT, 8, (Is("iwarp_ddp.tagged_flag", [0]),)),
    Place(READ_REQUEST, FPDU_AT, 20, _opcode(Rdmap.READ_REQUEST)),
    Place(TERMINATE, FPDU_AT, 20, _opcode(Rdmap.TERMINATE)),
    Place(ATOMIC_REQUEST, FPDU_AT, 20, _opcode(Rdmap.ATOMIC_REQUEST)),
    Place(ATOMIC_RESPONSE, FPDU_AT, 20, _opcode(Rdmap.ATOMIC_RESPONSE)),
    Place(FPDU_PAD, FPDU_AT, Scaled("iwarp_mpa.ulpdulength", plus=2)),
    Place(FPDU_CRC, CRC_AT),
    Place(MARKER, MARKER_AT, repeat=Repeat(Mpa.MARKER_SPACING)),
)
