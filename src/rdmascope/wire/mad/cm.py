"""Connection management messages, and what RDMA-CM puts in their service IDs and private data."""

from enum import IntEnum

from rdmascope.layout import Field, Header, Is, Kind, Place, Reserved, Scaled
from rdmascope.wire.link import EtherType
from rdmascope.wire.mad.common import CM_CLASS, MAD
from rdmascope.wire.transport import MTU_NAMES, show_timeout

_SPEC = "Linux ibta_vol1_c12.h"


class Message(IntEnum):
    """The attribute IDs of the CM class."""

    REQ = 0x10
    MRA = 0x11
    REJ = 0x12
    REP = 0x13
    RTU = 0x14
    DREQ = 0x15
    DREP = 0x16
    SIDR_REQ = 0x17
    SIDR_REP = 0x18
    LAP = 0x19
    APR = 0x1A


REJECT_REASONS = {
    1: "no QP available",
    2: "no end-to-end context available",
    3: "no resources",
    4: "timeout",
    5: "unsupported request",
    6: "invalid communication ID",
    7: "invalid communication instance",
    8: "invalid service ID",
    9: "invalid transport type",
    10: "stale connection",
    11: "RDC does not exist",
    12: "invalid GID",
    13: "invalid LID",
    14: "invalid SL",
    15: "invalid traffic class",
    16: "invalid hop limit",
    17: "invalid packet rate",
    18: "invalid alternate GID",
    19: "invalid alternate LID",
    20: "invalid alternate SL",
    21: "invalid alternate traffic class",
    22: "invalid alternate hop limit",
    23: "invalid alternate packet rate",
    24: "port and CM redirected",
    25: "port redirected",
    26: "invalid MTU",
    27: "too few responder resources",
    28: "refused by the application",
    29: "invalid RNR retry count",
    30: "duplicate local communication ID",
    31: "invalid class version",
    32: "invalid flow label",
    33: "invalid alternate flow label",
    35: "vendor option not supported",
}
SIDR_STATUSES = {
    0: "success",
    1: "unsupported service",
    2: "rejected",
    3: "no QP available",
    4: "redirected",
    5: "unsupported version",
}
_APR_STATUSES = dict(enumerate((
    "loaded", "invalid communication ID", "unsupported", "rejected", "redirected", "already the current path",
    "invalid QPN or EECN", "invalid LID", "invalid GID", "invalid flow label", "invalid traffic class",
    "invalid hop limit", "invalid packet rate", "invalid SL",
)))  # fmt: skip
PORT_SPACES = {0x02: "IPoIB", 0x06: "TCP", 0x11: "UDP", 0x3F: "IB"}


def service_port(service_id: int) -> int | None:
    """The port that an RDMA-CM service ID names. None for any other service."""
    return service_id & 0xFFFF if service_id >> 24 == 1 else None


def service_words(service_id: int) -> str:
    port = service_port(service_id)
    return f"service {service_id:#018x}" if port is None else f"port {port}"


def _ids(local_alias: str = "", remote_alias: str = "") -> tuple[Field, Field]:
    local, remote = (("cm.commid", alias) if alias else ("cm.commid",) for alias in (local_alias, remote_alias))
    return (
        Field("localcommid", 0, 32, "The sender's name for this connection", Kind.HEX, aliases=local),
        Field("remotecommid", 32, 32, "The receiver's name for this connection", Kind.HEX, aliases=remote),
    )


def _private(byte: int, *aliases: str) -> Field:
    return Field("private", byte * 8, (232 - byte) * 8, "Data for the application", Kind.BYTES, aliases=aliases)


def _service(prefix: str) -> tuple[Field, ...]:
    by_port = Is(f"{prefix}.serviceid.family", [1])
    return (
        Field("serviceid", 64, 64, "The service asked for", Kind.HEX, show=service_words),
        Field("serviceid.family", 64, 40, "1 where the service is an RDMA-CM port", Kind.HEX, part=True),
        Field("serviceid.prefix", 64, 40, "The bytes that mark an RDMA-CM port", Kind.BYTES, part=True, when=by_port),
        Field("serviceid.protocol", 104, 8, "RDMA-CM port space", names=PORT_SPACES, part=True, when=by_port),
        Field("serviceid.dport", 112, 16, "RDMA-CM port", part=True, when=by_port),
    )


def _path(prefix: str, which: str, at: int) -> tuple[Field, ...]:
    return (
        Field(f"{prefix}_locallid", at, 16, f"{which} path: the sender's LID"),
        Field(f"{prefix}_remotelid", at + 16, 16, f"{which} path: the receiver's LID"),
        Field(f"{prefix}_localgid", at + 32, 128, f"{which} path: the sender's GID", Kind.IPV6),
        Field(f"{prefix}_remotegid", at + 160, 128, f"{which} path: the receiver's GID", Kind.IPV6),
        *(
            Field(f"prim_{end}gid_ipv4", start, 32, f"The {whose}'s IPv4 address, on RoCE v2 over IPv4", Kind.IPV4,
                  part=True, when=Is("frame.ethertype", [EtherType.IPV4]))
            for end, whose, start in (("local", "sender", at + 128), ("remote", "receiver", at + 256))
            if prefix == "prim"
        ),
        Field(f"{prefix}_flowlabel", at + 288, 20, f"{which} path: flow label", Kind.HEX),
        Reserved(at + 308, 6),
        Field(f"{prefix}_pktrate", at + 314, 6, f"{which} path: rate code"),
        Field(f"{prefix}_tfcclass", at + 320, 8, f"{which} path: traffic class"),
        Field(f"{prefix}_hoplim", at + 328, 8, f"{which} path: hop limit"),
        Field(f"{prefix}_sl", at + 336, 4, f"{which} path: service level"),
        Field(f"{prefix}_subnetlocal", at + 340, 1, f"{which} path: both ends are on one subnet"),
        Reserved(at + 341, 3),
        Field(f"{prefix}_localacktout", at + 344, 5, f"{which} path: ACK timeout", show=show_timeout),
        Reserved(at + 349, 3),
    )  # fmt: skip


REQ = Header("cm.req", "CM connect request", 232, _SPEC, (
    _ids("cm.req")[0],
    Reserved(32, 32),
    *_service("cm.req"),
    Field("localcaguid", 128, 64, "The sender's adapter", Kind.HEX),
    Reserved(192, 32),
    Field("localqkey", 224, 32, "The sender's queue key, for RD", Kind.HEX),
    Field("localqpn", 256, 24, "The sender's queue pair"),
    Field("responderres", 280, 8, "READs and atomics that the sender can serve at once"),
    Field("localeecn", 288, 24, "The sender's end-to-end context"),
    Field("initdepth", 312, 8, "READs and atomics that the sender will have open at once"),
    Field("remoteeecn", 320, 24, "The receiver's end-to-end context"),
    Field("remoteresptout", 344, 5, "Time that the receiver has to answer", show=show_timeout),
    Field("transpsvctype", 349, 2, "Transport", names={0: "RC", 1: "UC", 2: "RD", 3: "extended"}),
    Field("e2eflowctrl", 351, 1, "End-to-end flow control"),
    Field("startpsn", 352, 24, "The first PSN that the sender expects to receive"),
    Field("localresptout", 376, 5, "Time that the sender needs to answer", show=show_timeout),
    Field("retrcount", 381, 3, "Retries after a timeout before giving up"),
    Field("pkey", 384, 16, "Partition key", Kind.HEX),
    Field("pppmtu", 400, 4, "Path MTU", names=MTU_NAMES),
    Field("rdcexist", 404, 1, "A reliable datagram channel exists"),
    Field("rnrretrcount", 405, 3, "Retries that the receiver may make after RNR NAKs; 7 is unlimited"),
    Field("maxcmretr", 408, 4, "Retries of a CM message before giving up"),
    Field("srq", 412, 1, "The sender uses a shared receive queue"),
    Field("ext_transport", 413, 3, "Extended transport", names={1: "XRC"}),
    *_path("prim", "Primary", 416),
    *_path("alt", "Alternate", 768),
    _private(140),
))  # fmt: skip

_ANSWERED = {0: "REQ", 1: "REP", 2: "other"}

MRA = Header("cm.mra", "CM message receipt acknowledgment", 232, _SPEC, (
    *_ids(),
    Field("msgmraed", 64, 2, "The message that needs more time", names=_ANSWERED | {2: "LAP"}),
    Reserved(66, 6),
    Field("servicetimeout", 72, 5, "How much longer to wait", show=show_timeout),
    Reserved(77, 3),
    _private(10),
))  # fmt: skip

REJ = Header("cm.rej", "CM reject", 232, _SPEC, (
    *_ids(),
    Field("msgrej", 64, 2, "The message that is rejected", names=_ANSWERED),
    Reserved(66, 6),
    Field("rejinfolen", 72, 7, "Bytes of additional information"),
    Reserved(79, 1),
    Field("reason", 80, 16, "Why", names=REJECT_REASONS),
    Field("ari", 96, 576, "Additional information", Kind.BYTES, length=Scaled("cm.rej.rejinfolen")),
    _private(84),
))  # fmt: skip

REP = Header("cm.rep", "CM connect reply", 232, _SPEC, (
    *_ids("cm.rep"),
    Field("localqkey", 64, 32, "The sender's queue key, for RD", Kind.HEX),
    Field("localqpn", 96, 24, "The sender's queue pair"),
    Reserved(120, 8),
    Field("localeecn", 128, 24, "The sender's end-to-end context"),
    Reserved(152, 8),
    Field("startpsn", 160, 24, "The first PSN that the sender expects to receive"),
    Reserved(184, 8),
    Field("respres", 192, 8, "READs and atomics that the sender can serve at once"),
    Field("initdepth", 200, 8, "READs and atomics that the sender will have open at once"),
    Field("tgtackdelay", 208, 5, "Longest time that the sender takes to acknowledge", show=show_timeout),
    Field("failoveracc", 213, 2, "Alternate path", names={0: "accepted", 1: "unsupported", 2: "rejected"}),
    Field("e2eflowctrl", 215, 1, "End-to-end flow control"),
    Field("rnrretrcount", 216, 3, "Retries that the receiver may make after RNR NAKs; 7 is unlimited"),
    Field("srq", 219, 1, "The sender uses a shared receive queue"),
    Reserved(220, 4),
    Field("localcaguid", 224, 64, "The sender's adapter", Kind.HEX),
    _private(36),
))  # fmt: skip

RTU = Header("cm.rtu", "CM ready to use", 232, _SPEC, (*_ids(), _private(8)))

DREQ = Header("cm.dreq", "CM disconnect request", 232, _SPEC, (
    *_ids(),
    Field("remoteqpn", 64, 24, "The receiver's queue pair", aliases=("cm.req.remoteqpneecn",)),
    Reserved(88, 8),
    _private(12),
))  # fmt: skip

DREP = Header("cm.drep", "CM disconnect reply", 232, _SPEC, (
    *_ids("cm.drsp.localcommid", "cm.drsp.remotecommid"),
    _private(8, "cm.drsp.private"),
))  # fmt: skip

_REQUEST_ID = Field("requestid", 0, 32, "Ties the reply to the request", Kind.HEX, aliases=("cm.commid",))

SIDR_REQ = Header("cm.sidr_req", "CM service ID resolution request", 232, _SPEC, (
    _REQUEST_ID,
    Field("pkey", 32, 16, "Partition key", Kind.HEX),
    Reserved(48, 16),
    *_service("cm.sidr_req"),
    _private(16),
))  # fmt: skip

SIDR_REP = Header("cm.sidr_rep", "CM service ID resolution reply", 232, _SPEC, (
    _REQUEST_ID,
    Field("status", 32, 8, "Outcome", names=SIDR_STATUSES),
    Field("infolen", 40, 8, "Bytes of additional information"),
    Reserved(48, 16),
    Field("qpn", 64, 24, "The queue pair that offers the service"),
    Reserved(88, 8),
    Field("serviceid", 96, 64, "The service asked for", Kind.HEX, show=service_words),
    Field("qkey", 160, 32, "Its queue key", Kind.HEX),
    Field("info", 192, 576, "Additional information", Kind.BYTES, length=Scaled("cm.sidr_rep.infolen")),
    _private(96),
))  # fmt: skip

LAP = Header("cm.lap", "CM load alternate path", 232, _SPEC, (
    *_ids(),
    Reserved(64, 32),
    Field("remoteqpn", 96, 24, "The receiver's queue pair"),
    Field("remoteresptout", 120, 5, "Time that the receiver has to answer", show=show_timeout),
    Reserved(125, 35),
    *_path("alt", "Alternate", 160)[:5],
    Reserved(468, 4),
    Field("alt_tfcclass", 472, 8, "Alternate path: traffic class"),
    Field("alt_hoplim", 480, 8, "Alternate path: hop limit"),
    Reserved(488, 2),
    Field("alt_pktrate", 490, 6, "Alternate path: rate code"),
    *_path("alt", "Alternate", 160)[9:],
    _private(64),
))  # fmt: skip

APR = Header("cm.apr", "CM alternate path response", 232, _SPEC, (
    *_ids(),
    Field("infolen", 64, 8, "Bytes of additional information"),
    Field("status", 72, 8, "Outcome", names=_APR_STATUSES),
    Reserved(80, 16),
    Field("info", 96, 576, "Additional information", Kind.BYTES, length=Scaled("cm.apr.infolen")),
    _private(84),
))  # fmt: skip

MESSAGES = dict(zip(Message, (REQ, MRA, REJ, REP, RTU, DREQ, DREP, SIDR_REQ, SIDR_REP, LAP, APR), strict=True))


def _ip_header(prefix: str) -> Header:
    ipv4, ipv6 = Is(f"{prefix}.ip_cm.ipv", [4]), Is(f"{prefix}.ip_cm.ipv", [6])
    return Header(f"{prefix}.ip_cm", "RDMA-CM addresses", 36, "Linux cma.c", (
        Field("majv", 0, 4, "Major version"),
        Field("minv", 4, 4, "Minor version"),
        Field("ipv", 8, 4, "IP version"),
        Reserved(12, 4),
        Field("sport", 16, 16, "Source port"),
        Field("sip6", 32, 128, "Source address", Kind.IPV6, when=ipv6),
        Field("sip4", 128, 32, "Source address", Kind.IPV4, part=True, when=ipv4),
        Field("dip6", 160, 128, "Destination address", Kind.IPV6, when=ipv6),
        Field("dip4", 256, 32, "Destination address", Kind.IPV4, part=True, when=ipv4),
        Field("private", 288, 0, "Data for the application", Kind.BYTES),
    ))  # fmt: skip


REQ_IP = _ip_header("cm.req")
SIDR_REQ_IP = _ip_header("cm.sidr_req")
IS_CM = Is("mad.mgmtclass", [CM_CLASS])

PLACES = (
    *(Place(header, MAD, MAD.size, (IS_CM, Is("mad.attributeid", [kind]))) for kind, header in MESSAGES.items()),
    Place(REQ_IP, REQ, 140, (Is("cm.req.serviceid.family", [1]),)),
    Place(SIDR_REQ_IP, SIDR_REQ, 16, (Is("cm.sidr_req.serviceid.family", [1]),)),
)
