"""Notices, and the details of the subnet's traps."""

from rdmascope.layout import Field, Header, Is, Kind, Lookup, Others, Place, Reserved, Scaled, View
from rdmascope.wire.mad.common import IB_LAYOUT, MAD, OPA_LAYOUT, in_class
from rdmascope.wire.mad.general import CLASS_DATA, DATA_OFFSETS, NOTICE_TYPES, OPA_DATA_OFFSETS, PRODUCERS
from rdmascope.wire.mad.names import IB_VERSION, METHOD_NAMES, OPA_VERSION, SMP_CLASSES, Class
from rdmascope.wire.mad.subnet import capability_words

NOTICE_ID = 0x02
SUBNET_CLASSES = (*SMP_CLASSES, Class.ADMINISTRATION)  # other classes number their traps for themselves

TRAP_NAMES = {
    64: "port in service", 65: "port out of service", 66: "multicast group created", 67: "multicast group deleted",
    68: "paths no longer valid", 69: "paths recomputed", 128: "link state changed",
    129: "link integrity threshold reached", 130: "buffer overrun threshold reached",
    131: "flow control watchdog expired", 144: "local changes", 145: "system image GUID changed", 256: "bad M_Key",
    257: "bad P_Key", 258: "bad Q_Key", 259: "bad P_Key at a switch port",
}  # fmt: skip


def _trap_name(number: int, others: Others) -> str | None:
    return TRAP_NAMES.get(number) if others("notice.isgeneric") and others("mad.mgmtclass") in SUBNET_CLASSES else None


_OPENING = (
    Field("isgeneric", 0, 1, "Defined by the specification, or by a vendor", names={0: "vendor", 1: "generic"}),
    Field("type", 1, 7, "Its severity", names=NOTICE_TYPES),
    Field("producertypevendorid", 8, 24, "Kind of issuer, or a vendor's OUI", names=PRODUCERS,
          show_with=lambda kind, others: PRODUCERS.get(kind) if others("notice.isgeneric") else None),
    Field("trapnumberdeviceid", 32, 16, "Trap number, or a vendor's device ID", names=TRAP_NAMES, show_with=_trap_name),
)  # fmt: skip


def _queue(at: int) -> tuple[Field, ...]:
    return Field("noticetoggle", at, 1, "Alternates between notices"), Field(
        "noticecount", at + 1, 15, "Notices queued"
    )


NOTICE = Header("notice", "Notice", 64, "OpenSM ib_types.h", (
    *_OPENING,
    Field("issuerlid", 48, 16, "LID of the port that issued it"),
    *_queue(64),
    Field("datadetails", 80, 432, "Details, by trap", Kind.BYTES),
))  # fmt: skip

# An SMP has no room for it.
ISSUER = Header("notice.issuer", "Notice issuer", 16, "OpenSM ib_types.h", (
    Field("gid", 0, 128, "GID of the port that issued it", Kind.IPV6, aliases=("notice.issuergid",)),
))  # fmt: skip

OPA_NOTICE = Header("notice", "Omni-Path Notice", 12, "Linux hfi1 mad.h", (
    *_OPENING,
    *_queue(48),
    Field("issuerlid", 64, 32, "LID of the port that issued it"),
))  # fmt: skip


def _details(size: int, *fields: Field) -> Header:
    return Header("trap", "Trap details", size, "OpenSM ib_types.h", fields)


def _lid(at: int) -> Field:
    return Field("lidaddr", at, 16, "LID that the trap is about")


_OFFENDERS = (
    Field("lidaddr1", 16, 16, "Source LID of the offending packet"),
    Field("lidaddr2", 32, 16, "Destination LID of the offending packet"),
)


def _offending_packet(at: int) -> tuple[Field, ...]:
    return (
        Field("sl", at, 4, "Its service level"),
        Reserved(at + 4, 4),
        Field("qp1", at + 8, 24, "Its source queue pair"),
        Reserved(at + 32, 8),
        Field("qp2", at + 40, 24, "Its destination queue pair"),
        Field("gidaddr1", at + 64, 128, "Its source GID", Kind.IPV6),
        Field("gidaddr2", at + 192, 128, "Its destination GID", Kind.IPV6),
    )


_DETAILS = {
    (64, 65, 66, 67): _details(22, Reserved(0, 48), Field("gidaddr", 48, 128, "The port or group", Kind.IPV6)),
    (128,): _details(2, _lid(0)),
    (129, 130, 131): _details(5, Reserved(0, 16), _lid(16), Field("portno", 32, 8, "Port that the trap is about")),
    (144,): _details(
        14,
        Reserved(0, 16),
        _lid(16),
        Reserved(32, 15),
        Field("otherlocalchanges", 47, 1, "Something other than the capability mask changed"),
        Field("capabilitymask", 48, 32, "The port's capabilities now", Kind.HEX, show=capability_words),
        Field("changeflags", 80, 16, "What else changed", Kind.HEX),
        Field("linkspeedenabledchange", 93, 1, "The enabled speeds changed", part=True,
              aliases=("trap.linkspeecenabledchange",)),
        Field("linkwidthenabledchange", 94, 1, "The enabled widths changed", part=True),
        Field("nodedescriptionchange", 95, 1, "The node description changed", part=True),
        Field("capabilitymask2", 96, 16, "The port's further capabilities now", Kind.HEX),
    ),
    (145,): _details(
        14, Reserved(0, 16), _lid(16), Reserved(32, 16), Field("systemimageguid", 48, 64, "The new GUID", Kind.HEX)
    ),
    (256,): _details(
        54,
        Reserved(0, 16),
        _lid(16),
        Field("drslid", 32, 16, "DrSLID of the offending SMP"),
        Field("method", 48, 8, "Its method", Kind.HEX, names=METHOD_NAMES),
        Reserved(56, 8),
        Field("attributeid", 64, 16, "Its attribute", Kind.HEX),
        Field("attributemodifier", 80, 32, "Its attribute modifier", Kind.HEX),
        Field("mkey", 112, 64, "The M_Key that it gave", Kind.HEX),
        Reserved(176, 8),
        Field("drnotice", 184, 1, "It came by a directed route"),
        Field("drpathtruncated", 185, 1, "Its return path did not fit"),
        Field("drhopcount", 186, 6, "Hops in its return path"),
        Field("drnoticereturnpath", 192, 240, "Its return path", Kind.PATH, length=Scaled("trap.drhopcount", plus=1)),
    ),
    (257, 258): _details(
        50, Reserved(0, 16), *_OFFENDERS, Field("key", 48, 32, "The key that it gave", Kind.HEX), *_offending_packet(80)
    ),
    (259,): _details(
        51,
        Field("datavalid", 0, 16, "Which of these fields are set", Kind.HEX),
        *_OFFENDERS,
        Field("pkey", 48, 16, "The P_Key that it gave", Kind.HEX),
        *_offending_packet(64),
        Field("swlidaddr", 384, 16, "LID of the switch"),
        Field("portno", 400, 8, "Port that the trap is about"),
    ),
}  # fmt: skip
_DETAILS_OF = {number: header for numbers, header in _DETAILS.items() for number in numbers}
_DETAILS_AT = NOTICE["datadetails"].at // 8
_GIST = {
    "gidaddr": "GID", "lidaddr": "LID", "swlidaddr": "LID", "portno": "port", "systemimageguid": "GUID", "mkey": "key",
    "key": "key", "pkey": "key", "lidaddr1": "from LID", "lidaddr2": "to LID",
}  # fmt: skip


def notice_in(mad: bytes) -> View | None:
    """The Notice that a MAD carries, if its layout is known."""
    common = MAD.view(mad)
    if common["attributeid"] != NOTICE_ID:
        return None
    if common["baseversion"] == IB_VERSION:
        return NOTICE.view(mad, DATA_OFFSETS[common["mgmtclass"]])
    return OPA_NOTICE.view(mad, OPA_DATA_OFFSETS[common["mgmtclass"]]) if common["baseversion"] == OPA_VERSION else None


def notice_words(notice: View, mgmt_class: int) -> str:
    """`trap 129, link integrity threshold reached: LID 2 port 7`."""
    number = notice["trapnumberdeviceid"]
    if number is None:
        return ""
    if not notice["isgeneric"]:
        return f"notice of vendor {notice['producertypevendorid']:#08x}, device {number:#06x}"
    if mgmt_class not in SUBNET_CLASSES or number not in TRAP_NAMES:
        return f"trap {number}"
    words = f"trap {number}, {TRAP_NAMES[number]}"
    if notice.header is not NOTICE or number not in _DETAILS_OF:
        return words
    details = _DETAILS_OF[number].view(notice.raw, notice.start + _DETAILS_AT)
    labels = _GIST | {"lidaddr": "from LID"} if number == 256 else _GIST
    told = [(label, details.text(name)) for name, label in labels.items() if name in details.header.named]
    gist = " ".join(f"{label} {text}" for label, text in told if text)
    return f"{words}: {gist}" if gist else words


_IS_NOTICE = Is("mad.attributeid", [NOTICE_ID])
_OF_THE_SUBNET = (in_class(*SUBNET_CLASSES), Is("notice.isgeneric", [1]))

PLACES = (
    Place(NOTICE, MAD, CLASS_DATA, (_IS_NOTICE, IB_LAYOUT)),
    Place(ISSUER, NOTICE, NOTICE.size, (in_class(*set(range(256)) - set(SMP_CLASSES)),)),
    Place(OPA_NOTICE, MAD, Lookup("mad.mgmtclass", OPA_DATA_OFFSETS), (_IS_NOTICE, OPA_LAYOUT)),
    *(
        Place(header, NOTICE, _DETAILS_AT, (*_OF_THE_SUBNET, Is("notice.trapnumberdeviceid", numbers)))
        for numbers, header in _DETAILS.items()
    ),
)
