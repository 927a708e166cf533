"""The field reference, derived from the declarations."""

from rdmascope.decode.catalog import Entry
from rdmascope.layout import Kind

_TYPES = {
    Kind.IPV4: "IPv4 address",
    Kind.IPV6: "IPv6 or GID",
    Kind.MAC: "MAC address",
    Kind.TIME: "seconds",
    Kind.BYTES: "bytes",
    Kind.TEXT: "text",
    Kind.PATH: "port path",
}


def field_type(entry: Entry) -> str:
    return _TYPES.get(entry.kind, f"{entry.bits}-bit") + ("[]" if entry.repeats else "")
