"""Subnet administration: its header, and its records with their component masks."""

from collections.abc import Iterator
from enum import IntEnum

from rdmascope.layout import Field, Header, Kind, Others, Place, Reserved
from rdmascope.wire.mad import subnet
from rdmascope.wire.mad.common import flag_words, holds, in_class
from rdmascope.wire.mad.general import INFORM_INFO, RMPP
from rdmascope.wire.mad.names import IB_VERSION, Class, attribute_key
from rdmascope.wire.transport import MTU_NAMES, show_timeout

_SPEC = "OpenSM ib_types.h"
RECORD_SLOT = "sa_record"  # decode/records.py finds where each one stands


class Record(IntEnum):
    NODE = 0x11
    PORT_INFO = 0x12
    LINK = 0x20
    PATH = 0x35
    MC_MEMBER = 0x38


_GIGABITS = (2.5, 10, 30, 5, 20, 40, 60, 80, 120, 14, 56, 112, 168, 25, 100, 200, 300, 28, 50, 400, 600, 800, 1200)
_RATES = {code: f"{rate} Gb/s" for code, rate in enumerate(_GIGABITS, 2)}
_SELECTORS = {0: "greater than", 1: "less than", 2: "exactly", 3: "best available"}


def _selector(name: str, at: int) -> Field:
    return Field(f"{name}selector", at, 2, f"How to read {name}", names=_SELECTORS)


def _mtu(at: int) -> tuple[Field, ...]:
    return _selector("mtu", at), Field("mtu", at + 2, 6, "MTU", names=MTU_NAMES)


def _rate_and_life(at: int) -> tuple[Field, ...]:
    return (
        _selector("rate", at),
        Field("rate", at + 2, 6, "Rate", names=_RATES),
        _selector("packetlifetime", at + 8),
        Field("packetlifetime", at + 10, 6, "Longest life of a packet", show=show_timeout),
    )


def _path_qualities(at: int) -> tuple[Field, ...]:
    return (
        Field("rawtraffic", at, 1, "For raw packets"),
        Reserved(at + 1, 3),
        Field("flowlabel", at + 4, 20, "Flow label", Kind.HEX),
        Field("hoplimit", at + 24, 8, "Hop limit"),
        Field("tclass", at + 32, 8, "Traffic class"),
        Field("reversible", at + 40, 1, "The path must work both ways"),
        Field("numbpath", at + 41, 7, "Most paths wanted"),
        Field("p_key", at + 48, 16, "Partition key", Kind.HEX),
        Field("qosclass", at + 64, 12, "Quality-of-service class"),
        Field("sl", at + 76, 4, "Service level"),
        *_mtu(at + 80),
        *_rate_and_life(at + 88),
    )


PATH_RECORD = Header("pathrecord", "PathRecord", 64, _SPEC, (
    Field("serviceid", 0, 64, "Service that the path is for", Kind.HEX),
    Field("dgid", 64, 128, "Destination GID", Kind.IPV6),
    Field("sgid", 192, 128, "Source GID", Kind.IPV6),
    Field("dlid", 320, 16, "Destination LID"),
    Field("slid", 336, 16, "Source LID"),
    *_path_qualities(352),
    Field("preference", 456, 8, "Rank among the paths; 0 is best"),
    Reserved(464, 48),
))  # fmt: skip

MULTI_PATH_RECORD = Header("multipathrecord", "MultiPathRecord", 24, _SPEC, (
    *_path_qualities(0),
    Field("serviceid8msb", 104, 8, "High byte of the service ID", Kind.HEX),
    Field("independenceselector", 112, 2, "1 asks for paths that share as little as they can"),
    Field("gidscope", 114, 6, "Scope of the source and destination GIDs"),
    Field("sgidcount", 120, 8, "Source GIDs that follow"),
    Field("dgidcount", 128, 8, "Destination GIDs that follow them"),
    Field("serviceid56lsb", 136, 56, "The rest of the service ID", Kind.HEX),
))  # fmt: skip

MC_MEMBER_RECORD = Header("mcmemberrecord", "MCMemberRecord", 52, _SPEC, (
    Field("mgid", 0, 128, "The group's GID", Kind.IPV6),
    Field("portgid", 128, 128, "The member's GID", Kind.IPV6),
    Field("q_key", 256, 32, "Queue key", Kind.HEX),
    Field("mlid", 288, 16, "The group's LID", Kind.HEX),
    *_mtu(304),
    Field("tclass", 312, 8, "Traffic class"),
    Field("p_key", 320, 16, "Partition key", Kind.HEX),
    *_rate_and_life(336),
    Field("sl", 352, 4, "Service level"),
    Field("flowlabel", 356, 20, "Flow label", Kind.HEX),
    Field("hoplimit", 376, 8, "Hop limit"),
    Field("scope", 384, 4, "Scope of the group's GID"),
    Field("joinstate", 388, 4, "Kinds of membership", Kind.HEX,
          show=flag_words({0: "full member", 1: "non-member", 2: "send-only non-member", 3: "send-only full member"})),
    Field("proxyjoin", 392, 1, "Joined on another port's behalf"),
    Reserved(393, 23),
))  # fmt: skip

LINK_RECORD = Header("linkrecord", "LinkRecord", 6, _SPEC, (
    Field("fromlid", 0, 16, "LID at one end"),
    Field("fromport", 16, 8, "Port at that end"),
    Field("toport", 24, 8, "Port at the other end"),
    Field("tolid", 32, 16, "LID at the other end"),
))  # fmt: skip


def _service(name: str, at: int, bits: int, doc: str, kind: Kind) -> Field:
    """Wireshark files these under LinkRecord."""
    return Field(name, at, bits, doc, kind, aliases=(f"linkrecord.{name}",))


SERVICE_RECORD = Header("servicerecord", "ServiceRecord", 176, _SPEC, (
    _service("serviceid", 0, 64, "Service ID", Kind.HEX),
    _service("servicegid", 64, 128, "Port that offers the service", Kind.IPV6),
    _service("servicep_key", 192, 16, "Partition key", Kind.HEX),
    Reserved(208, 16),
    _service("servicelease", 224, 32, "Seconds that the record lasts", Kind.NUMBER),
    _service("servicekey", 256, 128, "Key that guards the name", Kind.BYTES),
    _service("servicename", 384, 512, "Name of the service", Kind.TEXT),
    Field("servicedata8", 896, 8, "The service's own bytes", count=16),
    Field("servicedata16", 1024, 16, "The service's own 16-bit words", count=8),
    Field("servicedata32", 1152, 32, "The service's own 32-bit words", count=4),
    Field("servicedata64", 1280, 64, "The service's own 64-bit words", count=2),
))  # fmt: skip

SERVICE_ASSOCIATION_RECORD = Header("serviceassociationrecord", "ServiceAssociationRecord", 80, "IBA vol. 1, 15.2.5", (
    Field("servicekey", 0, 128, "Key that guards the name", Kind.BYTES),
    Field("servicename", 128, 512, "Name of the service", Kind.TEXT),
))  # fmt: skip

TRACE_RECORD = Header("tracerecord", "TraceRecord", 46, "IBA vol. 1, 15.2.5", (
    Field("gidprefix", 0, 64, "Subnet prefix", Kind.HEX),
    Field("idgeneration", 64, 16, "Generation of the IDs below"),
    Reserved(80, 8),
    Field("nodetype", 88, 8, "Kind of node", names=subnet.NODE_TYPES),
    Field("nodeid", 96, 64, "The node", Kind.HEX),
    Field("chassisid", 160, 64, "Its chassis", Kind.HEX),
    Field("entryportid", 224, 64, "ID of the port that the path enters by", Kind.HEX),
    Field("exitportid", 288, 64, "ID of the port that the path leaves by", Kind.HEX),
    Field("entryport", 352, 8, "Port that the path enters by"),
    Field("exitport", 360, 8, "Port that the path leaves by"),
))  # fmt: skip

INFORM_INFO_RECORD = Header("informinforecord", "InformInfoRecord", 24, _SPEC, (
    Field("subscribergid", 0, 128, "The subscriber", Kind.IPV6),
    Field("enum", 128, 16, "Which of its subscriptions"),
    Reserved(144, 48),
))  # fmt: skip


def _id(name: str, at: int, bits: int, doc: str, wireshark: str = "") -> Field:
    return Field(name, at, bits, doc, aliases=(f"sa.{wireshark or name}",))


def _of_a_port(title: str, size: int, *fields: Field) -> Header:
    """What stands before an SMP's attribute in a record, to say whose it is."""
    return Header(title.lower(), title, size, _SPEC, (_id("lid", 0, 16, "LID of the port or switch"), *fields))


NODE_RECORD = _of_a_port("NodeRecord", 4, Reserved(16, 16))
PORT_INFO_RECORD = Header("portinforecord", "PortInfoRecord", 4, _SPEC, (
    _id("endportlid", 0, 16, "LID of the port or switch"),
    _id("portnum", 16, 8, "Port"),
    Field("options", 24, 8, "Options of the query", Kind.HEX),
))  # fmt: skip
_BLOCK = "Block of the table"
_WIDE_BLOCK = _id("blocknum", 16, 16, _BLOCK, "blocknum_sixteenbit")
_REST = Reserved(32, 32)

# The headers of each record, one after the other.
RECORDS: dict[int, tuple[Header, ...]] = {
    Record.NODE: (NODE_RECORD, subnet.NODE_INFO, subnet.NODE_DESCRIPTION),
    Record.PORT_INFO: (PORT_INFO_RECORD, subnet.PORT_INFO),
    0x13: (
        _of_a_port("SLtoVLMappingTableRecord", 8, _id("inputportnum", 16, 8, "Entry port"),
                   _id("outputportnum", 24, 8, "Exit port"), _REST),
        subnet.SL_TO_VL,
    ),
    0x14: (_of_a_port("SwitchInfoRecord", 4, Reserved(16, 16)), subnet.SWITCH_INFO),
    0x15: (_of_a_port("LinearForwardingTableRecord", 8, _WIDE_BLOCK, _REST), subnet.LINEAR_FORWARDING),
    0x16: (_of_a_port("RandomForwardingTableRecord", 8, _WIDE_BLOCK, _REST), subnet.RANDOM_FORWARDING),
    0x17: (
        _of_a_port("MulticastForwardingTableRecord", 8, _id("position", 16, 4, "Which 16 ports"), Reserved(20, 3),
                   _id("blocknum", 23, 9, _BLOCK, "blocknum_ninebit"), _REST),
        subnet.MULTICAST_FORWARDING,
    ),
    0x18: (_of_a_port("SMInfoRecord", 4, Reserved(16, 16)), subnet.SM_INFO),
    Record.LINK: (LINK_RECORD,),
    0x30: (
        _of_a_port("GUIDInfoRecord", 8, _id("blocknum", 16, 8, _BLOCK, "blocknum_eightbit"), Reserved(24, 8), _REST),
        subnet.GUID_INFO,
    ),
    0x31: (SERVICE_RECORD,),
    0x33: (_of_a_port("P_KeyTableRecord", 8, _WIDE_BLOCK, _id("portnum", 32, 8, "Port"), Reserved(40, 24)),
           subnet.P_KEY_TABLE),
    Record.PATH: (PATH_RECORD,),
    0x36: (
        _of_a_port("VLArbitrationTableRecord", 8, _id("outputportnum", 16, 8, "Exit port"),
                   _id("blocknum", 24, 8, _BLOCK, "blocknum_eightbit"), _REST),
        subnet.VL_ARBITRATION,
    ),
    Record.MC_MEMBER: (MC_MEMBER_RECORD,),
    0x39: (TRACE_RECORD,),
    0x3A: (MULTI_PATH_RECORD,),
    0x3B: (SERVICE_ASSOCIATION_RECORD,),
    0xF3: (INFORM_INFO_RECORD, INFORM_INFO),
}  # fmt: skip


def in_a_row(headers: tuple[Header, ...]) -> Iterator[tuple[Header, int]]:
    """Each header of a record, with its offset."""
    offset = 0
    for header in headers:
        yield header, offset
        offset += header.size


def record_key(record: int) -> int:
    return attribute_key(IB_VERSION, Class.ADMINISTRATION, record)


def component_words(mask: int, key: int) -> str | None:
    """A component mask has a bit for each field of its record, in order, reserved ones included."""
    record = key - record_key(0)
    if record not in RECORDS:
        return None
    components = ["serviceid"] if record == Record.PATH else []  # its two flows have a bit each
    for member in (member for header in RECORDS[record] for member in header.fields if not member.part):
        name = member.name or "reserved"
        components += [name] if member.count == 1 else [f"{name}[{index}]" for index in range(member.count)]
    return flag_words(dict(enumerate(components)))(mask).replace("serviceid, serviceid", "serviceid")


def _mask_words(mask: int, others: Others) -> str | None:
    return component_words(mask, others("mad.attribute"))


SA = Header("sa", "Subnet Administration Header", 20, "rdma-core umad_sa.h", (
    Field("smkey", 0, 64, "Subnet manager key, which marks a trusted requester", Kind.HEX),
    Field("attributeoffset", 64, 16, "From one record of a table to the next, in 8 bytes"),
    Reserved(80, 16),
    Field("componentmask", 96, 64, "The record's fields that the request sets", Kind.HEX, show_with=_mask_words),
))  # fmt: skip

PLACES = (
    Place(SA, RMPP, RMPP.size, (in_class(Class.ADMINISTRATION),)),
    *(
        Place(header, RECORD_SLOT, offset, (holds(code, Class.ADMINISTRATION),))
        for code, headers in RECORDS.items()
        for header, offset in in_a_row(headers)
    ),
)
