"""From lines of text to dumps: the bytes of one packet each, with the heading above them."""

import re
from dataclasses import dataclass, field

from rdmascope.formats.framer import Damage
from rdmascope.formats.text import links, rows
from rdmascope.formats.text.heading import Heading, opens_heading
from rdmascope.wire.numbers import MAX_PACKET_BYTES

MAX_HEADING_CHARACTERS = 2048
MAX_DUMPS_HELD = 64

_QUOTATION = re.compile(r"(?:[\s>|]|&gt;)*+")
_DATA_SOURCE = re.compile(r"(\w.{0,80}) \(\d+ bytes?\):")  # Wireshark's title for a frame, or for bytes derived from it
_LEAST_OPENING_BYTES = 8  # more than a MAC address
_LONGEST_WRAPPED_ROW = 128
_HEADER_BYTES = 32  # enough to recognise any packet


@dataclass(slots=True)
class Dump:
    line: int
    has_offsets: bool
    octets: bytearray = field(default_factory=bytearray)
    heading: Heading = field(default_factory=Heading)
    derived: bool = False  # reassembled or decrypted bytes, which are no packet


@dataclass(slots=True)
class _LastRow:
    """Kept because a mail client may have moved its end to the next line."""

    offset: int
    text: str
    has_text: bool


class Gatherer:
    """`add` each line, and take what has gathered in `done`."""

    def __init__(self) -> None:
        self.done: list[Dump] = []
        self._heading = ""
        self._held: list[Dump] = []  # those under the heading; the last may still grow
        self._open: Dump | None = None
        self._row: _LastRow | None = None
        self._text_column = True  # whether the row before had one
        self._wraps_hex = self._derived = False

    def add(self, number: int, line: str) -> None:
        quotation = _QUOTATION.match(line)
        line = line[quotation.end() if quotation else 0 :].rstrip()
        if not line:
            if self._open and not self._open.has_offsets:
                self._open = None
        elif not (self._add_row(number, line) or self._continue_row(line) or self._add_plain(number, line)):
            self._add_words(line)
        if self._open and len(self._open.octets) > MAX_PACKET_BYTES:
            self._open.octets.clear()
            raise Damage(f"the packet is longer than the limit of {MAX_PACKET_BYTES:,} bytes")

    def close(self) -> None:
        """Ends the heading. With -v, tcpdump shows parts of a packet in hex before it shows the whole."""
        dumps = [dump for dump in self._held if dump.octets and not dump.derived]
        dumps = [dump for dump in dumps if dump is dumps[-1] or dump.octets not in dumps[-1].octets]
        if dumps:
            dumps[0].heading = Heading(" ".join(self._heading.split()))
        self.done += dumps
        self._heading, self._held, self._open, self._row = "", [], None, None

    def would_start_anew(self, *, with_heading: bool) -> bool:
        """Whether a packet that began at the next line would owe nothing to the lines before."""
        return not self._derived and (with_heading or not self._heading)

    def _begin(self, number: int, has_offsets: bool) -> Dump:
        if self._held and (not self._heading or not has_offsets or len(self._held) >= MAX_DUMPS_HELD):
            self.close()
        self._open = dump = Dump(number, has_offsets, derived=self._derived)
        self._held.append(dump)
        self._derived, self._wraps_hex, self._text_column, self._row = False, False, True, None
        return dump

    def _add_row(self, number: int, line: str) -> bool:
        if not (split := rows.split_offset(line)):
            return False
        offset, text = split
        dump = self._open if self._open and self._open.has_offsets else None
        expected, marked = len(dump.octets) if dump else 0, line[:2].lower() == "0x"
        if not (rows.starts_with_hex(text) or (marked and (not text or offset == expected or ":" in line[:11]))):
            return False
        if offset and offset != expected:
            if not marked and len(text.split()) < _LEAST_OPENING_BYTES:
                return False  # prose that opens with numbers
            raise Damage(
                f"its offset is {offset:#06x} where {expected:#06x} is due: a line is missing, repeated or cut"
            )
        if not offset or not dump:
            dump = self._begin(number, True)
        elif self._row:
            self._text_column = self._row.has_text
        self._set_row(dump, offset, text, rows.read_row(text, self._text_column))
        return True

    def _set_row(self, dump: Dump, offset: int, text: str, row: rows.Row) -> None:
        dump.octets[offset:] = row.octets
        self._row = _LastRow(offset, text, row.has_text)

    def _continue_row(self, line: str) -> bool:
        """Takes the end of a wrapped row: its text column, more of its hex, or both."""
        dump, last = self._open, self._row
        if not (dump and last) or len(last.text) + len(line) > _LONGEST_WRAPPED_ROW:
            return False
        text = f"{last.text} {line}".strip()
        row = rows.exact_row(text, self._text_column)
        if row is None or len(row.octets) > max(rows.ROW_BYTES, len(dump.octets) - last.offset):
            return False
        if last.offset + len(row.octets) > len(dump.octets) and not last.has_text:
            if last.offset and not self._wraps_hex:  # prose such as "2011", after rows that were not wrapped
                return False
            self._wraps_hex = True
        self._set_row(dump, last.offset, text, row)
        return True

    def _add_plain(self, number: int, line: str) -> bool:
        if (octets := rows.read_plain(line)) is None:
            return False
        dump = self._open if self._open and not self._open.has_offsets else None
        if dump is None or _opens_another(bytes(dump.octets[:128]), len(dump.octets), octets):
            if len(octets) < _LEAST_OPENING_BYTES:
                return False
            dump = self._begin(number, False)
        dump.octets += octets
        return True

    def _add_words(self, line: str) -> None:
        self._row = None
        if self._open and not self._open.has_offsets:
            self._open = None
        if opens_heading(line, inside_one=bool(self._heading) and not self._held):
            self.close()
            self._heading = line[:MAX_HEADING_CHARACTERS]
        elif source := _DATA_SOURCE.fullmatch(line):
            self._derived = source[1] not in ("Frame", "Packet") and bool(self._held)
        elif self._heading and not self._held and len(self._heading) < MAX_HEADING_CHARACTERS:
            self._heading += f" {line[:MAX_HEADING_CHARACTERS]}"


def _opens_another(head: bytes, size: int, line: bytes) -> bool:
    """Plain hex has a packet a line, or wraps each over several. The packets' own lengths tell which."""
    if size < _HEADER_BYTES:
        return False
    if (start := links.recognise(head)) is None:
        return len(line) >= _HEADER_BYTES and links.recognise(line) is not None
    if len(line) > _HEADER_BYTES and (other := links.recognise(line)) and other.link == start.link:
        return start.link is not None or other.ethertype == start.ethertype or size >= start.length
    most = max(start.length, links.SHORTEST_FRAME if start.link else 0) + links.FCS_BYTES
    return size >= start.length > 0 and size + len(line) > most
