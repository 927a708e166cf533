"""One line of a hex dump."""

import re
from typing import NamedTuple

from rdmascope.formats.framer import Damage

ROW_BYTES = 16

_OFFSET = re.compile(r"0x([0-9a-f]{4,8})(?::|\s|$)\s*|([0-9a-f]{4,8})(?::(?:\s+|$)|\s+(?=[0-9a-f]{2}(?:\s|$)))", re.I)
_GROUPS = re.compile(r"(?:[0-9a-f]{2}(?:[0-9a-f]{2})?(?:\s+|$)){0,64}", re.I)
_GROUP = re.compile(r"\S+\s*")
_PLAIN = re.compile(r"(?:0x)?(?:[0-9a-f]{2} ?)++|[0-9a-f]{2}(?:[:-][0-9a-f]{2})++[:-]?", re.I)
_SOURCE_CODE = re.compile(r"""[{"]?\s*((?:[0\\]x[0-9a-f]{2},? ?)++)[\s"\\};]*+(?:/\*.*)?""", re.I)
_NOT_DIGITS = re.compile(r"[0\\]x|[\s,:-]", re.I)
_SHOWN = bytes(code if 32 <= code < 127 else ord(".") for code in range(256))


class Row(NamedTuple):
    octets: bytes
    has_text: bool  # the column that shows the same bytes as characters


def split_offset(line: str) -> tuple[int, str] | None:
    match = _OFFSET.match(line)
    return (int(match[1] or match[2], 16), line[match.end() :]) if match else None


def _squeezed(text: str) -> str:
    """Mail clients and web pages change white space, and tools differ in how they show a space."""
    return "".join(text.split()).replace(".", "").replace("·", "").strip("|<>")


def shows(text: str, octets: bytes, *, whole: bool = True) -> bool:
    """Whether this is the text column of these bytes, or a piece of it."""
    expected = _squeezed(octets.translate(_SHOWN).decode())
    return _squeezed(text) == expected if whole else _squeezed(text) in expected


def starts_with_hex(text: str) -> bool:
    return bool(_leading_groups(text))


def _leading_groups(text: str) -> str:
    match = _GROUPS.match(text)
    return match[0] if match else ""


def read_row(text: str, may_have_text: bool) -> Row:
    """What follows an offset. The text column may itself look like hex, so it is checked against the bytes."""
    digits = _leading_groups(text)
    octets, rest = bytes.fromhex("".join(digits.split())), text[len(digits) :]
    if (not rest and not may_have_text and "  " not in text) or (len(octets) == ROW_BYTES and len(rest) >= ROW_BYTES):
        return Row(octets, bool(rest))
    groups, count, end = _GROUP.findall(digits), len(octets), len(digits)
    for group in reversed(groups):
        if text[end:] and len(text) - end <= count + 3 and shows(text[end:], octets[:count]):
            return Row(octets[:count], True)
        count, end = count - len(group.strip()) // 2, end - len(group)
    if len(octets) > ROW_BYTES and len(octets) % 8:  # the start of a text column that was wrapped
        return Row(octets[:ROW_BYTES], True)
    if len(octets) < ROW_BYTES and len(rest.strip("|<>")) > len(octets) + 1:
        raise Damage(f"{rest.split()[0][:20]!r} is not hex, and not the text column of the bytes before it")
    return Row(octets, bool(rest))


def read_plain(line: str) -> bytes | None:
    """A line of nothing but bytes: in one run, in groups, or as in a C array or a string."""
    line = " ".join(line.split())
    if match := _SOURCE_CODE.fullmatch(line):
        line = match[1]
    elif not _PLAIN.fullmatch(line):
        return None
    return bytes.fromhex(_NOT_DIGITS.sub("", line))
