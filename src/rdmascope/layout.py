"""How headers are declared: a `Header` is a table of fields, and a `Place` says where in a packet it stands.

Columns, filters, the detail tree, the encoder and the field reference all derive from these declarations.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

Value = int | bytes | str
Others = Callable[[str], int]  # another field of the same packet, by its full name; 0 if it is absent


class Kind(IntEnum):
    """How a field reads. The first five are numbers, and the rest are spans of bytes."""

    NUMBER = 0
    HEX = 1  # a number that people know in hexadecimal; exports still give it in decimal
    IPV4 = 2
    MAC = 3
    TIME = 4  # signed nanoseconds
    IPV6 = 5
    BYTES = 6
    TEXT = 7  # UTF-8, up to the first NUL
    PATH = 8  # one port number a byte, as in 0,1,10


@dataclass(frozen=True, slots=True)
class Is:
    """A condition: the field with this full name is present, and has one of these values."""

    name: str
    values: Collection[int]

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", frozenset(self.values))


class Scaled(NamedTuple):
    """A quantity that the packet states: `plus + times * field`."""

    name: str
    times: int = 1
    plus: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class Lookup:
    """An offset chosen by a small field's value. A value that the table lacks means that the header is absent."""

    name: str
    offsets: Mapping[int, int]


@dataclass(slots=True, eq=False)
class Field:
    """`at` counts bits from the header's first, most significant first. Bytes of width 0 run to the packet's end."""

    name: str
    at: int
    bits: int
    doc: str
    kind: Kind = Kind.NUMBER
    _: KW_ONLY
    names: Mapping[int, str] | None = None
    show: Callable[[int], str] | None = None  # the value in words, where no table of names will do
    show_with: Callable[[int, Others], str | None] | None = None  # ...and where the words depend on other fields
    little: bool = False  # little-endian; `at` then counts from the least significant bit of the first byte
    part: bool = False  # another view of bits that other fields already cover
    when: Is | None = None  # present only on this condition
    count: int = 1  # an array of this many elements...
    stride: int = 0  # ...this many bits apart, if not side by side
    length: Scaled | None = None  # how many of a span's bytes count
    high: "Field | None" = None  # more significant bits that stand elsewhere
    aliases: tuple[str, ...] = ()  # other full names

    @property
    def is_span(self) -> bool:
        return self.kind >= Kind.IPV6

    @property
    def element_bits(self) -> range:
        """Where each element starts."""
        step = self.stride or self.bits or 1
        return range(self.at, self.at + step * self.count, step)

    def window(self, at: int | None = None) -> tuple[int, int, int]:
        """The first byte and the number of bytes that hold an element, and how far to shift them right."""
        first, skipped = divmod(self.at if at is None else at, 8)
        size = (skipped + self.bits + 7) // 8
        return first, size, skipped if self.little else size * 8 - skipped - self.bits

    def read(self, raw: bytes, start: int = 0, at: int | None = None) -> Any:
        """One element from a header at byte `start`: an int, or bytes for a span. None if it was not captured whole."""
        first, size, shift = self.window(at)
        held = raw[start + first : start + first + size] if size else raw[start + first :]
        if len(held) < max(size, 1):
            return None
        if self.kind >= Kind.IPV6:
            return held
        value = int.from_bytes(held, "little" if self.little else "big") >> shift & (1 << self.bits) - 1
        if self.high:
            high = self.high.read(raw, start)
            return None if high is None else high << self.bits | value
        return value

    def place(self, value: int, header_size: int, at: int | None = None) -> int:
        """The header, as one big-endian number, with only this element set."""
        first, size, shift = self.window(at)
        held = (value & (1 << self.bits) - 1) << shift
        if self.little:
            held = int.from_bytes(held.to_bytes(size, "little"), "big")
        held <<= 8 * (header_size - first - size)
        return held | self.high.place(value >> self.bits, header_size) if self.high else held

    def words(self, value: int, others: Others | None = None) -> str | None:
        """What people call this value, if it has a name."""
        if self.show_with and others:
            return self.show_with(value, others)
        if self.names and value in self.names:
            return self.names[value]
        return self.show(value) if self.show else None


def Reserved(at: int, bits: int, *, little: bool = False) -> Field:
    """Bits with no meaning. They are declared so that a forgotten field is an error."""
    return Field("", at, bits, "Reserved", little=little)


@dataclass(frozen=True, eq=False)
class Header:
    """A fixed layout. Its fields' full names are `name.field`; headers that share a name are one name's variants."""

    name: str
    title: str
    size: int
    spec: str
    fields: tuple[Field, ...] = field(repr=False)
    alias: str = ""  # another name for this variant alone, and so another prefix for its fields

    def check(self) -> None:
        """Raises unless the fields cover each bit once. A test calls it, as it would slow every command's start."""
        covered = 0
        for member in self.fields:
            if not member.bits:
                continue
            for at in member.element_bits:
                if at + member.bits > self.size * 8:
                    raise ValueError(f"{self.name}.{member.name} ends outside the header")
                bits = 0 if member.part else member.place(-1, self.size, at)
                if covered & bits:
                    raise ValueError(f"{self.name}.{member.name} overlaps another field")
                covered |= bits
        if gaps := covered ^ (1 << self.size * 8) - 1:
            raise ValueError(f"{self.name} has no field at bit {self.size * 8 - gaps.bit_length()}")

    @cached_property
    def named(self) -> dict[str, Field]:
        return {member.name: member for member in self.fields if member.name}

    def __getitem__(self, name: str) -> Field:
        return self.named[name]

    def view(self, raw: bytes, start: int = 0) -> "View":
        return View(self, raw, start)


@dataclass(frozen=True, slots=True, eq=False)
class View:
    """One header in one packet, for the rare packets that plain Python handles. A field that was cut off is None."""

    header: Header
    raw: bytes
    start: int

    def __getitem__(self, name: str) -> Any:
        return self.header.named[name].read(self.raw, self.start)

    def text(self, name: str) -> str | None:
        """A field as people say it: its words if it has any, and else its value."""
        member, value = self.header[name], self[name]
        if value is None:
            return None
        if isinstance(value, bytes):
            return value.hex() if member.kind == Kind.BYTES else str(plain_value(member.kind, value))
        return member.words(value) or (hex(value) if member.kind == Kind.HEX else str(plain_value(member.kind, value)))


@dataclass(frozen=True, slots=True, eq=False)
class Repeat:
    """A header that stands several times in a row. Without a `count`, as many times as whole ones fit."""

    stride: int | Scaled
    count: int | Scaled | None = None


@dataclass(frozen=True, eq=False)
class Place:
    """A header stands `offset` bytes after the start of `parent`, in packets that meet every condition.

    The parent is another header, a member of `Layers` (rows.pxd), "frame", or an anchor (decode/labels.py).
    """

    header: Header
    parent: Header | str
    offset: int | Lookup | Scaled = 0
    when: tuple[Is, ...] = ()
    repeat: Repeat | None = None
    trailer: bool = False  # stands after the payload


def names_of(values: type[IntEnum]) -> dict[int, str]:
    return {member.value: member.name for member in values}


def address_text(raw: bytes) -> str:
    """An IPv6 address or GID as inet_ntop writes it."""
    import ipaddress

    address = ipaddress.IPv6Address(raw)
    return f"::ffff:{address.ipv4_mapped}" if address.ipv4_mapped else str(address)


def plain_value(kind: Kind, value: int | bytes) -> Value:
    """A value as Python users want it: numbers as int, addresses and text as str, and the rest as bytes."""
    if isinstance(value, int):
        if kind == Kind.IPV4:
            return ".".join(map(str, value.to_bytes(4, "big")))
        return value.to_bytes(6, "big").hex(":") if kind == Kind.MAC else value
    if kind == Kind.IPV6:
        return address_text(value)
    if kind == Kind.TEXT:
        return value.partition(b"\0")[0].decode("utf-8", "backslashreplace")
    return ",".join(map(str, value)) if kind == Kind.PATH else value
