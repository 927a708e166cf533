"""The header that opens every management datagram."""

from collections.abc import Callable, Mapping
from functools import partial

from rdmascope.layout import Field, Header, Is, Kind, Others, Place, Reserved
from rdmascope.wire.mad import names
from rdmascope.wire.mad.names import Class

CM_CLASS = Class.CM
PERMISSIVE_LID = 0xFFFF


def flag_words(flags: Mapping[int, str], empty: str = "none") -> Callable[[int], str]:
    """Shows a mask as the names of its bits, which `flags` gives by bit number."""
    return partial(_flags_set, flags, empty)  # unlike a closure, it pickles


def _flags_set(flags: Mapping[int, str], empty: str, mask: int) -> str:
    return ", ".join(flags.get(bit, f"bit {bit}") for bit in range(mask.bit_length()) if mask >> bit & 1) or empty


def _method_words(method: int, others: Others) -> str:
    return names.method_name(names.attribute_key(others("mad.baseversion"), others("mad.mgmtclass"), 0), method)


MAD = Header("mad", "Management Datagram", 24, "IBA vol. 1, 13.4.3", (
    Field("baseversion", 0, 8, "Format version: 1 on InfiniBand, 0x80 for Omni-Path's own"),
    Field("mgmtclass", 8, 8, "Management class", Kind.HEX, names=names.CLASS_NAMES,
          show_with=lambda code, others: names.class_name(names.attribute_key(others("mad.baseversion"), code, 0))),
    Field("classversion", 16, 8, "Version of the class"),
    Field("method", 24, 8, "Method; the top bit marks a response", Kind.HEX, names=names.METHOD_NAMES,
          show_with=_method_words),
    Field("status", 32, 16, "Outcome, in a response; a directed route's top bit is its direction", Kind.HEX,
          show_with=lambda status, others: names.status_words(others("mad.mgmtclass"), status)),
    Field("classspecific", 48, 16, "For the class's own use", Kind.HEX),
    Field("transactionid", 64, 64, "Ties a response to its request", Kind.HEX),
    Field("attributeid", 128, 16, "What is asked for or told; each class numbers its own", Kind.HEX),
    Field("attribute", 128, 16, "Base version, class and attribute ID together, which have a name", Kind.HEX,
          names=names.ATTRIBUTE_NAMES, part=True, high=Field("", 0, 16, "")),
    Reserved(144, 16),
    Field("attributemodifier", 160, 32, "Which one: a port or a block, by attribute", Kind.HEX),
    Field("data", 192, 0, "What follows the common header", Kind.BYTES),
))  # fmt: skip

IB_LAYOUT = Is("mad.baseversion", [names.IB_VERSION])
OPA_LAYOUT = Is("mad.baseversion", [names.OPA_VERSION])


def in_class(*classes: int) -> Is:
    return Is("mad.mgmtclass", classes)


def holds(attribute: int, *classes: int) -> Is:
    """The MAD carries this attribute of these classes, in InfiniBand's layout."""
    return Is("mad.attribute", [names.attribute_key(names.IB_VERSION, code, attribute) for code in classes])


PLACES = (Place(MAD, "mad"),)
