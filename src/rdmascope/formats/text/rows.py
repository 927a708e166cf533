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
_INCIDENTAL = re.compile(r"[\s.·|<>]+")
_SHOWN = bytes(code if 32 <= code < 127 else ord(".") for code in range(256))


class Row(NamedTuple):
    octets: bytes
    has_text: bool  # the column that shows the same bytes as characters


def split_offset(line: str) -> tuple[int, str] | None:
    match = _OFFSET.match(line)
    return (int(match[1] or match[2], 16), line[match.end() :]) if match else None


def _squeezed(text: str) -> str:
    """Without what mail clients change, what tools show in different ways, and what frames a text column."""
    return _INCIDENTAL.sub("", text)


def starts_with_hex(text: str) -> bool:
    return bool(_leading_groups(text))


def _leading_groups(text: str) -> str:
    match = _GROUPS.match(text)
    return match[0] if match else ""


def exact_row(text: str, may_have_text: bool) -> Row | None:
    """What follows an offset, if it is only hex, or hex and all or the start of those bytes' text column.

    That column may itself look like hex, so each place where it could begin is tried against the bytes before it.
    """
    digits = _leading_groups(text)
    octets, end = bytes.fromhex("".join(digits.split())), len(digits)
    only_hex = Row(octets, False) if end == len(text) else None
    if only_hex and not may_have_text:
        return only_hex
    count, partly = len(octets), None
    for group in reversed(_GROUP.findall(digits)):
        if end < len(text):
            shown, column = _squeezed(octets[:count].translate(_SHOWN).decode()), _squeezed(text[end:])
            if column == shown:
                return Row(octets[:count], True)
            if shown.startswith(column) and (count <= ROW_BYTES or count % 8 == 0):
                partly = partly or Row(octets[:count], True)
        count, end = count - len(group.strip()) // 2, end - len(group)
    return only_hex if only_hex and (len(octets) == ROW_BYTES or not partly) else partly


def read_row(text: str, may_have_text: bool) -> Row:
    """Also takes a text column that does not match, as an editor may have changed its characters."""
    if row := exact_row(text, may_have_text):
        return row
    digits = _leading_groups(text)
    octets, rest = bytes.fromhex("".join(digits.split())), text[len(digits) :]
    if len(octets) < ROW_BYTES and len(rest.strip("|<>")) > len(octets) + 1:
        raise Damage(f"{rest.split()[0][:20]!r} is not hex, and not the text column of the bytes before it")
    return Row(octets if len(octets) % 8 == 0 else octets[:ROW_BYTES], True)


def read_plain(line: str) -> bytes | None:
    """A line of nothing but bytes: in one run, in groups, or as in a C array or a string."""
    line = " ".join(line.split())
    if match := _SOURCE_CODE.fullmatch(line):
        line = match[1]
    elif not _PLAIN.fullmatch(line):
        return None
    return bytes.fromhex(_NOT_DIGITS.sub("", line))
