"""Every management header outside the CM class, and the attributes that stand in a MAD's data."""

from rdmascope.layout import Header
from rdmascope.wire.mad import administration, general, notice, performance, subnet
from rdmascope.wire.mad.names import IB_VERSION, OPA_VERSION, Class, class_of

PLACES = tuple(place for module in (general, subnet, notice, administration, performance) for place in module.PLACES)

_COMMON = {0x01: general.CLASS_PORT_INFO, notice.NOTICE_ID: notice.NOTICE, 0x03: general.INFORM_INFO}
_BY_CLASS: dict[int, dict[int, Header]] = {
    Class.SUBNET: subnet.ATTRIBUTES,
    Class.DIRECTED: subnet.ATTRIBUTES,
    Class.PERFORMANCE: performance.ATTRIBUTES,
}


def attribute_headers(key: int) -> tuple[Header, ...]:
    """The layout of a `mad.attribute`: headers that stand one after the other. Empty if it is not known."""
    attribute = key & 0xFFFF
    if key >> 24 != IB_VERSION:
        return ()
    if header := _COMMON.get(attribute) or _BY_CLASS.get(class_of(key), {}).get(attribute):
        return (header,)
    return administration.RECORDS.get(attribute, ()) if class_of(key) == Class.ADMINISTRATION else ()


def data_offset(key: int) -> int:
    """Where the data of a `mad.attribute` starts in its MAD."""
    return (general.OPA_DATA_OFFSETS if key >> 24 == OPA_VERSION else general.DATA_OFFSETS)[class_of(key)]
