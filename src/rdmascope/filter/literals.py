"""What a value that a user types means for a given field."""

import ipaddress
import re
from dataclasses import dataclass, replace
from decimal import Decimal

from rdmascope.decode.catalog import Entry
from rdmascope.layout import Field, Kind


@dataclass(frozen=True, slots=True)
class Numbers:
    """Any number from `low` to `high`: one value, a range, or an IPv4 network."""

    low: int
    high: int


@dataclass(frozen=True, slots=True)
class Octets:
    value: bytes
    prefix_bits: int = -1  # for an IPv6 network


Literal = Numbers | Octets

_INTEGER = re.compile(r"0[xX][0-9a-fA-F]{1,32}|0[bB][01]{1,64}|0[oO]?[0-7]{1,32}|0|[1-9][0-9]{0,30}")
_SECONDS = re.compile(r"-?(\d{1,10}(\.\d*)?|\.\d+)")
_SLICE = re.compile(r"(?P<sign>-?)(?P<offset>\w*)(?:(?P<mark>[:-])(?P<end>\w*))?")
_TRUTH = {"true": 1, "false": 0}


def integer(text: str) -> int | None:
    """By C's rules, as in Wireshark: a leading zero means octal."""
    if not _INTEGER.fullmatch(text):
        return None
    return int(text, 8) if text[0] == "0" and text.isdigit() else int(text, 0)


def name_key(name: str) -> str:
    """`PSN sequence error` may be typed as psn_sequence_error."""
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")


def parse_literal(entry: Entry, text: str, quoted: bool) -> list[Literal]:
    """Several, where one name stands for several values. Raises ValueError with the cause."""
    kind = entry.kind
    if kind <= Kind.HEX:
        return [Numbers(value, value) for value in _numbers(entry, text, quoted)]
    if kind == Kind.BYTES and not quoted and text.isdigit() and len(text) < entry.bits // 4 <= 16 and entry.bits > 8:
        # `immdt == 16` would be the one byte 0x16, and never match.
        raise ValueError(f"{entry.name} is bytes, not a number: write them in hexadecimal after 0x")
    try:
        return [_typed(entry, text, quoted)]
    except ValueError:
        raise ValueError(f"{entry.name} needs {_EXPECTED[kind]}, not {text!r}") from None


def parse_slice(text: str) -> tuple[int, int]:
    """An offset, and a length that is zero for all the rest. Raises ValueError."""
    match = _SLICE.fullmatch(text)
    offset, end = (integer(match[part] or "0") for part in ("offset", "end")) if match else (None, None)
    if not match or offset is None or end is None or max(offset, end) >> 20:
        raise ValueError
    length = {None: 1, ":": end, "-": end + 1 - offset}[match["mark"]]
    if (match["end"] and length < 1) or (match["mark"] == "-" and (match["sign"] or not match["end"])):
        raise ValueError
    return -offset if match["sign"] else offset, length


def parse_sliced(entry: Entry, length: int, text: str, quoted: bool) -> Literal:
    """A value for `length` bytes of a field. Part of an IPv4 or Ethernet address is a number, as the whole is."""
    as_bytes = replace(entry, field=Field("", 0, length * 8, "", Kind.BYTES), sources=[])
    (literal,) = parse_literal(as_bytes, text, quoted)
    if entry.field.is_span or not isinstance(literal, Octets):
        return literal
    if len(literal.value) != length:
        raise ValueError(f"this slice of {entry.name} has a length of {length}, and {text!r} has not")
    return Numbers(int.from_bytes(literal.value, "big"), int.from_bytes(literal.value, "big"))


_EXPECTED = {
    Kind.IPV4: "an IPv4 address or network",
    Kind.IPV6: "an IPv6 address, GID or network",
    Kind.MAC: "an Ethernet address",
    Kind.TIME: "seconds",
    Kind.BYTES: 'bytes, like 0a:0b or "text"',
    Kind.TEXT: "text",
    Kind.PATH: 'a path in quotes, like "0,1,10"',
}


def _numbers(entry: Entry, text: str, quoted: bool) -> list[int]:
    value = integer(text)
    if value is None or quoted:
        names = entry.value_names
        if named := [number for number, name in names if name_key(name) == name_key(text)]:
            return list(dict.fromkeys(named))
        value = _TRUTH.get(text.lower(), value) if entry.bits == 1 else value
        if value is None:
            raise ValueError(f"{entry.name} needs a number{_nearest_names(text, names)}, not {text!r}")
    if value >> entry.bits:
        raise ValueError(f"{entry.name} has {entry.bits} bits, so it is never {text}")
    return [value]


def _nearest_names(text: str, names: list[tuple[int, str]]) -> str:
    import difflib

    known = list(dict.fromkeys(name_key(name).upper() for _, name in names))
    nearest = difflib.get_close_matches(text.upper()[:80], known, 3, cutoff=0)
    return f" or a name such as {', '.join(nearest)}" if nearest else ""


def _typed(entry: Entry, text: str, quoted: bool) -> Literal:
    kind = entry.kind
    if kind == Kind.IPV4:
        network = ipaddress.IPv4Network(text, strict=False)
        return Numbers(int(network.network_address), int(network.broadcast_address))
    if kind == Kind.IPV6:
        interface = ipaddress.IPv6Interface(text)
        return Octets(interface.ip.packed, interface.network.prefixlen if "/" in text else -1)
    if kind == Kind.TIME:
        if not _SECONDS.fullmatch(text) or abs(nanoseconds := int(Decimal(text).scaleb(9))) >> 63:
            raise ValueError
        return Numbers(nanoseconds, nanoseconds)
    if kind == Kind.PATH:
        return Octets(bytes(int(port) for port in text.split(",")))
    if kind == Kind.TEXT or (quoted and kind == Kind.BYTES):
        return Octets(text.encode("utf-8", "surrogateescape"))
    if kind == Kind.BYTES and text[:2].lower() == "0x":
        return Octets(bytes.fromhex(text[2:].zfill(entry.bits // 4 if entry.bits <= 64 else 0)))
    raw = bytes.fromhex("".join(group.zfill(2) for group in re.split(r"[:.-]", text) if group))
    if kind == Kind.BYTES:
        return Octets(raw)
    if len(raw) != 6:
        raise ValueError
    return Numbers(int.from_bytes(raw, "big"), int.from_bytes(raw, "big"))
