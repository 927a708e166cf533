"""What general services share: RMPP, the headers of the smaller classes, ClassPortInfo and InformInfo."""

from enum import IntEnum

from rdmascope.layout import Field, Header, Is, Kind, Lookup, Place, Reserved, names_of
from rdmascope.wire.mad.common import IB_LAYOUT, MAD, flag_words, in_class
from rdmascope.wire.mad.names import IB_VERSION, OPA_VERSION, OUI_CLASSES, SMP_CLASSES, Class
from rdmascope.wire.transport import show_timeout


class RmppType(IntEnum):
    DATA = 1
    ACK = 2
    STOP = 3
    ABORT = 4


RMPP_ACTIVE, RMPP_LAST = 1, 4
RMPP_STATUSES = {
    0: "normal", 1: "resources exhausted", 118: "total time too long", 119: "inconsistent last segment and length",
    120: "inconsistent first segment and number", 121: "bad RMPP type", 122: "window too small",
    123: "segment number too big", 124: "illegal status", 125: "unsupported version", 126: "too many retries",
    127: "unspecified",
}  # fmt: skip
_DEVICE_CLASSES = (Class.DEVICE, Class.DEVICE_ADMINISTRATION, Class.BOOT_INFORMATION)
RMPP_CLASSES = (Class.ADMINISTRATION, *_DEVICE_CLASSES, *OUI_CLASSES)

# Where each class's attribute starts, from the start of the MAD.
DATA_OFFSETS: dict[int, int] = {
    **dict.fromkeys(range(256), MAD.size),
    **dict.fromkeys(OUI_CLASSES, 40),
    **dict.fromkeys((*SMP_CLASSES, *_DEVICE_CLASSES), 64),
    **dict.fromkeys((Class.PERFORMANCE, Class.BASEBOARD, Class.SNMP, Class.CONGESTION), 64),
    Class.ADMINISTRATION: 56,
}
OPA_DATA_OFFSETS = DATA_OFFSETS | {Class.SUBNET: 32, Class.DIRECTED: 176, Class.PERFORMANCE: MAD.size}
CLASS_DATA = Lookup("mad.mgmtclass", DATA_OFFSETS)


def _of_type(*types: RmppType) -> Is:
    return Is("rmpp.rmpptype", types)


RMPP = Header("rmpp", "Reliable Multi-Packet Protocol", 12, "rdma-core umad_types.h", (
    Field("rmppversion", 0, 8, "Version"),
    Field("rmpptype", 8, 8, "Kind of RMPP packet; 0 if RMPP is not in use", names=names_of(RmppType)),
    Field("rresptime", 16, 5, "Time to wait for a reply", names={31: "not given"}, show=show_timeout),
    Field("rmppflags", 21, 3, "Active, first, last", Kind.HEX, show=flag_words({0: "active", 1: "first", 2: "last"})),
    Field("rmppstatus", 24, 8, "Why a transfer was stopped or aborted", names=RMPP_STATUSES),
    Field("data1", 32, 32, "First word, whatever the type", Kind.HEX),
    Field("segmentnumber", 32, 32, "Segment, from 1", part=True, when=_of_type(RmppType.DATA, RmppType.ACK)),
    Field("data2", 64, 32, "Second word, whatever the type", Kind.HEX),
    Field("payloadlength", 64, 32, "Bytes after this header: of the transfer in a first segment, its own in a last",
          part=True, when=_of_type(RmppType.DATA)),
    Field("newwindowlast", 64, 32, "Last segment that may be sent", part=True, when=_of_type(RmppType.ACK)),
))  # fmt: skip

VENDOR = Header("vendormad", "Vendor Class Header", 4, "rdma-core umad_types.h", (
    Reserved(0, 8),
    Field("oui", 8, 24, "The vendor", Kind.HEX),
))  # fmt: skip

BASEBOARD = Header("baseboard", "Baseboard Management Header", 8, "rdma-core umad_types.h", (
    Field("b_key", 0, 64, "Baseboard management key", Kind.HEX),
))  # fmt: skip

CONGESTION = Header("congestion", "Congestion Control Header", 8, "OpenSM ib_types.h", (
    Field("cc_key", 0, 64, "Congestion control key", Kind.HEX),
))  # fmt: skip

CLASS_PORT_INFO = Header("classportinfo", "ClassPortInfo", 72, "OpenSM ib_types.h", (
    Field("baseversion", 0, 8, "Highest MAD format supported"),
    Field("classversion", 8, 8, "Highest class version supported"),
    Field("capabilitymask", 16, 16, "What the agent can do; the high byte is by class", Kind.HEX,
          show=flag_words({0: "traps", 1: "notices", 2: "capabilitymask2"})),
    Field("capabilitymask2", 32, 27, "More capabilities, by class", Kind.HEX),
    Field("resptimevalue", 59, 5, "Longest time to answer", show=show_timeout),
    Field("redirectgid", 64, 128, "Redirection: GID", Kind.IPV6),
    Field("redirecttc", 192, 8, "Redirection: traffic class"),
    Field("redirectsl", 200, 4, "Redirection: service level"),
    Field("redirectfl", 204, 20, "Redirection: flow label", Kind.HEX),
    Field("redirectlid", 224, 16, "Redirection: LID"),
    Field("redirectpkey", 240, 16, "Redirection: partition key", Kind.HEX),
    Field("reserved", 256, 8, "Reserved"),
    Field("redirectqp", 264, 24, "Redirection: queue pair"),
    Field("redirectqkey", 288, 32, "Redirection: queue key", Kind.HEX),
    Field("trapgid", 320, 128, "Where traps go: GID", Kind.IPV6),
    Field("traptc", 448, 8, "Where traps go: traffic class"),
    Field("trapsl", 456, 4, "Where traps go: service level"),
    Field("trapfl", 460, 20, "Where traps go: flow label", Kind.HEX),
    Field("traplid", 480, 16, "Where traps go: LID"),
    Field("trappkey", 496, 16, "Where traps go: partition key", Kind.HEX),
    Field("traphl", 512, 8, "Where traps go: hop limit", aliases=("classportinfo.reserved",)),
    Field("trapqp", 520, 24, "Where traps go: queue pair"),
    Field("trapqkey", 544, 32, "Where traps go: queue key", Kind.HEX),
))  # fmt: skip

NOTICE_TYPES = {0: "fatal", 1: "urgent", 2: "security", 3: "subnet management", 4: "informational", 0x7F: "empty"}
PRODUCERS = {1: "CA", 2: "Switch", 3: "Router", 4: "Class manager"}

INFORM_INFO = Header("informinfo", "InformInfo", 36, "OpenSM ib_types.h", (
    Field("gid", 0, 128, "Port whose events are wanted; zero to use the LID range", Kind.IPV6),
    Field("lidrangebegin", 128, 16, "First LID whose events are wanted", names={0xFFFF: "all"}),
    Field("lidrangeend", 144, 16, "Last LID whose events are wanted"),
    Reserved(160, 16),
    Field("isgeneric", 176, 8, "Which traps", names={0: "vendor", 1: "generic"}),
    Field("subscribe", 184, 8, "Start or end the subscription", names={0: "unsubscribe", 1: "subscribe"}),
    Field("type", 192, 16, "Type of trap", names=NOTICE_TYPES | {0xFFFF: "all"}),
    Field("trapnumberdeviceid", 208, 16, "Trap number, or a vendor's device ID", names={0xFFFF: "all"}),
    Field("qpn", 224, 24, "Queue pair that takes the reports"),
    Reserved(248, 3),
    Field("resptimevalue", 251, 5, "Longest time to answer a report", show=show_timeout),
    Reserved(256, 8),
    Field("producertypevendorid", 264, 24, "Kind of issuer, or a vendor's OUI", names=PRODUCERS | {0xFFFFFF: "all"}),
))  # fmt: skip

KNOWN_LAYOUT = Is("mad.baseversion", [IB_VERSION, OPA_VERSION])

PLACES = (
    Place(RMPP, MAD, MAD.size, (in_class(*RMPP_CLASSES), KNOWN_LAYOUT)),
    Place(VENDOR, RMPP, RMPP.size, (in_class(*OUI_CLASSES),)),
    Place(BASEBOARD, MAD, MAD.size, (in_class(Class.BASEBOARD), IB_LAYOUT)),
    Place(CONGESTION, MAD, MAD.size, (in_class(Class.CONGESTION), IB_LAYOUT)),
    Place(CLASS_PORT_INFO, MAD, CLASS_DATA, (Is("mad.attributeid", [0x01]), IB_LAYOUT)),
    Place(INFORM_INFO, MAD, CLASS_DATA, (Is("mad.attributeid", [0x03]), IB_LAYOUT)),
)
