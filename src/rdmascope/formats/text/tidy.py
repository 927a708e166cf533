"""Kernel: the packets of a hex dump that stand exactly as tcpdump or tshark printed them.

This is only a shortcut. Whatever is in any doubt is left to dumps.py and links.py, and a test holds the two equal.
"""

import cython

if not cython.compiled:
    from rdmascope.batch import LinkType
    from rdmascope.formats.text.found import Stamp, Tidy
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        IntTable,
        OutArray,
        be16,
        i64,
        part,
        put8,
        put_bytes,
        rest,
        size_of,
        u8,
        whole,
    )
    from rdmascope.wire.link import EtherType

SECOND: i64 = cython.declare(i64, 10**9)
LONGEST_HEADING: i64 = cython.declare(i64, 1024)
LONGEST_PACKET: i64 = cython.declare(i64, 65536)
COOKED_BYTES: i64 = cython.declare(i64, 16)

_HEX = bytes(int(chr(code), 16) if chr(code) in "0123456789abcdefABCDEF" else 255 for code in range(256))
HEX: Bytes = cython.declare(Bytes, whole(_HEX))
_WORDS = (b"IP ", b"IP6 ", b"Epoch", b"ethertype", b", ethertype ", b"), length ", "→".encode())
IP: Bytes = cython.declare(Bytes, whole(_WORDS[0]))
IP6: Bytes = cython.declare(Bytes, whole(_WORDS[1]))
EPOCH: Bytes = cython.declare(Bytes, whole(_WORDS[2]))
ETHERTYPE: Bytes = cython.declare(Bytes, whole(_WORDS[3]))
AFTER_ADDRESSES: Bytes = cython.declare(Bytes, whole(_WORDS[4]))
BEFORE_LENGTH: Bytes = cython.declare(Bytes, whole(_WORDS[5]))
ARROW: Bytes = cython.declare(Bytes, whole(_WORDS[6]))
_COOKED = b"\0\3\0\1" + bytes(10) + b"\x08\0"  # as links.py makes it for IPv4
COOKED: Bytes = cython.declare(Bytes, whole(_COOKED))


def scan(text: ByteArray, data: OutArray, found: IntTable) -> int:
    """Fills a row of `found` for each packet, and gives their number. `text` is whole lines, and `data` as long."""
    lines: Bytes = whole(text)
    out: Bytes = whole(data)
    at: i64 = 0
    used: i64 = 0
    count: i64 = 0
    with cython.nogil:
        while at < size_of(lines) and count < found.shape[0]:
            if _packet(lines, at, out, used, found, count):
                at, used = found[count, Tidy.END], found[count, Tidy.OFFSET] + found[count, Tidy.CAPTURED]
                count += 1
            else:
                at = _line_end(lines, at) + 1
    return count


@cython.cfunc
@cython.nogil
def _packet(text: Bytes, start: i64, out: Bytes, used: i64, found: IntTable, row: i64) -> i64:
    """1 if a packet starts at this line, and the line that follows it proves that it has ended."""
    end: i64 = _line_end(text, start)
    line: Bytes = _trimmed(text, start, end)
    after_stamp: i64 = _stamp(line, found, row)
    stamp: i64 = found[row, Tidy.STAMP]
    time_ns: i64 = found[row, Tidy.TIME_NS]
    words: Bytes = rest(line, after_stamp if after_stamp else size_of(line))
    at: i64 = _after_blanks(text, end + 1) if after_stamp else start
    first: i64 = used + COOKED_BYTES
    size: i64 = 0
    with_text: i64 = 0
    while at < size_of(text) and not size & 15 and size < LONGEST_PACKET:
        end = _line_end(text, at)
        read: i64 = _row(_trimmed(text, at, end), size, out, first + size)
        if not read or (size and read >> 8 != with_text):
            break
        at, size, with_text = end + 1, size + (read & 255), read >> 8
    if size < 32:
        return 0
    at = _after_blanks(text, at)
    if at == size_of(text):
        return 0
    line = _trimmed(text, at, _line_end(text, at))
    if not _stamp(line, found, row) and (after_stamp or not _row(line, 0, out, first + size)):
        return 0

    raw: Bytes = part(out, first, size)
    wire: i64 = _ethernet_length(words, raw)
    found[row, Tidy.LINK] = LinkType.ETHERNET
    if not wire and (not after_stamp or _has(words, 0, IP)) and _is_bare_ipv4(raw):
        put_bytes(out, used, COOKED, 0, COOKED_BYTES)
        first, size, wire, found[row, Tidy.LINK] = used, size + COOKED_BYTES, be16(raw, 2) + COOKED_BYTES, LinkType.SLL
    found[row, Tidy.START], found[row, Tidy.END] = start, at
    found[row, Tidy.STAMP], found[row, Tidy.TIME_NS] = stamp, time_ns
    found[row, Tidy.OFFSET], found[row, Tidy.CAPTURED], found[row, Tidy.WIRE] = first, size, max(size, wire)
    return wire > 0 and _is_plain(words)


@cython.cfunc
@cython.nogil
@cython.inline
def _peek(line: Bytes, at: i64) -> i64:
    """A space past the end."""
    return u8(line, at) if at < size_of(line) else ord(" ")


@cython.cfunc
@cython.nogil
@cython.inline
def _byte(line: Bytes, at: i64) -> i64:
    """Of two hexadecimal digits; 256 if they are none."""
    high: i64 = u8(HEX, _peek(line, at))
    low: i64 = u8(HEX, _peek(line, at + 1))
    return high << 4 | low if high | low < 16 else 256


@cython.cfunc
@cython.nogil
def _line_end(text: Bytes, at: i64) -> i64:
    while u8(text, at) != ord("\n"):
        at += 1
    return at


@cython.cfunc
@cython.nogil
def _trimmed(text: Bytes, start: i64, end: i64) -> Bytes:
    while start < end and (u8(text, start) == ord(" ") or u8(text, start) == ord("\t") or u8(text, start) == ord(">")):
        start += 1
    return part(text, start, end - start)


@cython.cfunc
@cython.nogil
def _after_blanks(text: Bytes, at: i64) -> i64:
    """The start of the first line from there on that holds anything."""
    while at < size_of(text) and not size_of(_trimmed(text, at, _line_end(text, at))):
        at = _line_end(text, at) + 1
    return at


@cython.cfunc
@cython.nogil
def _has(line: Bytes, at: i64, word: Bytes) -> i64:
    letter: i64
    for letter in range(size_of(word)):
        if at + letter >= size_of(line) or u8(line, at + letter) != u8(word, letter):
            return 0
    return 1


@cython.cfunc
@cython.nogil
def _digits(line: Bytes, at: i64) -> i64:
    """How many stand there."""
    count: i64 = 0
    while u8(HEX, _peek(line, at + count)) < 10:
        count += 1
    return count


@cython.cfunc
@cython.nogil
def _number(line: Bytes, at: i64, digits: i64) -> i64:
    value: i64 = 0
    place: i64
    for place in range(at, at + digits):
        value = 10 * value + u8(line, place) - ord("0")
    return value


@cython.cfunc
@cython.nogil
def _stamp(line: Bytes, found: IntTable, row: i64) -> i64:
    """Where the words after a heading's time start; 0 if the line is no such heading."""
    found[row, Tidy.STAMP], found[row, Tidy.TIME_NS] = Stamp.NONE, 0
    at: i64 = _digits(line, 0)
    numbered: cython.bint = 0 < at <= 10 and _peek(line, at) == ord(" ")
    at = at if numbered else 0
    while at < size_of(line) and u8(line, at) == ord(" "):
        at += 1
    digits: i64 = _digits(line, at)
    if not 0 < digits <= 10:
        return 0
    seconds: i64 = _number(line, at, digits)
    at += digits
    of_day: cython.bint = digits == 2 and _peek(line, at) == ord(":") and _peek(line, at + 3) == ord(":")
    if of_day:
        if _digits(line, at + 1) != 2 or _digits(line, at + 4) != 2:
            return 0
        seconds, at = 3600 * seconds + 60 * _number(line, at + 1, 2) + _number(line, at + 4, 2), at + 6
    elif not numbered and digits < 9:
        return 0
    digits = _digits(line, at + 1)
    if _peek(line, at) != ord(".") or not 6 <= digits <= 9 or _peek(line, at + 1 + digits) != ord(" "):
        return 0
    if seconds >> 32 or (of_day and seconds >= 86400):
        return 0
    fraction: i64 = _number(line, at + 1, digits)
    missing: i64 = 9 - digits
    while missing:
        fraction, missing = 10 * fraction, missing - 1
    found[row, Tidy.STAMP] = Stamp.OF_DAY if of_day else Stamp.SECONDS
    found[row, Tidy.TIME_NS] = seconds * SECOND + fraction
    return min(at + digits + 2, size_of(line))


@cython.cfunc
@cython.nogil
def _row(line: Bytes, offset: i64, out: Bytes, first: i64) -> i64:
    """The number of its bytes, plus 256 if it has a text column; 0 if it is not a row with that offset."""
    marked: cython.bint = _peek(line, 0) == ord("0") and _peek(line, 1) == ord("x")
    at: i64 = 2 if marked else 0
    if _byte(line, at) != offset >> 8 or _byte(line, at + 2) != offset & 255:
        return 0
    if marked and _peek(line, at + 4) != ord(":"):
        return 0
    at += 5 if marked else 4
    if _peek(line, at) != ord(" ") or _peek(line, at + 1) != ord(" "):
        return 0
    at += 1
    count: i64 = 0
    while count < 16 and _byte(line, at + 1) < 256:
        put8(out, first + count, _byte(line, at + 1))
        at, count = at + 3, count + 1
        if marked and count < 16 and _byte(line, at) < 256:
            put8(out, first + count, _byte(line, at))
            at, count = at + 2, count + 1
        if _peek(line, at) != ord(" "):
            return 0
    if not count or _peek(line, at + 1) != ord(" "):
        return 0
    while at < size_of(line) and u8(line, at) == ord(" "):
        at += 1
    if at >= size_of(line):
        return count
    return 256 + count if _shows(rest(line, at), part(out, first, count)) else 0


@cython.cfunc
@cython.nogil
def _shows(column: Bytes, raw: Bytes) -> i64:
    """Whether it is the text column of those bytes. Tools differ in what they print as a dot."""
    at: i64 = 0
    place: i64
    for place in range(size_of(raw) + 1):
        byte: i64 = u8(raw, place) if place < size_of(raw) else 0
        if place == size_of(raw) or (32 < byte < 127 and byte != ord(".")):
            while at < size_of(column) and (u8(column, at) == ord(" ") or u8(column, at) == ord(".")):
                at += 1
            if place < size_of(raw):
                if _peek(column, at) != byte:
                    return 0
                at += 1
    return at == size_of(column)


@cython.cfunc
@cython.nogil
def _is_plain(words: Bytes) -> i64:
    """Whether a heading has no second time, and no character that would be changed."""
    at: i64 = 0
    while at < size_of(words):
        character: i64 = u8(words, at)
        if character < 32 or (character > 126 and not _has(words, at, ARROW)):
            return 0
        if character == ord("E") and _has(words, at, EPOCH):
            return 0
        at += 3 if character > 126 else 1
    return at <= LONGEST_HEADING


@cython.cfunc
@cython.nogil
def _ethernet_length(words: Bytes, raw: Bytes) -> i64:
    """Its length on the wire; 0 unless the bytes surely start with an Ethernet header."""
    if _has(words, 0, IP) or _has(words, 0, IP6):
        return _length_by_headers(raw)
    if _has(words, 37, AFTER_ADDRESSES):
        return _length_by_heading(words, raw)
    colons: i64 = 0
    commas: i64 = 0
    at: i64
    for at in range(size_of(words)):
        colons += u8(words, at) == ord(":")
        commas += u8(words, at) == ord(",")
        if _has(words, at, ETHERTYPE):
            return 0
    return 0 if colons >= 5 and commas else _length_by_headers(raw)  # those may be MAC addresses


@cython.cfunc
@cython.nogil
def _length_by_heading(words: Bytes, raw: Bytes) -> i64:
    """After `tcpdump -e`: SOURCE > DESTINATION, ethertype NAME (0x0800), length 74:"""
    place: i64
    for place in range(6):
        if _byte(words, 3 * place) != u8(raw, 6 + place) or _byte(words, 20 + 3 * place) != u8(raw, place):
            return 0
        if place and (u8(words, 3 * place - 1) != ord(":") or u8(words, 19 + 3 * place) != ord(":")):
            return 0
    if u8(words, 17) != ord(" ") or u8(words, 18) != ord(">") or u8(words, 19) != ord(" "):
        return 0
    name: i64 = 37 + size_of(AFTER_ADDRESSES)
    at: i64 = name
    while _peek(words, at) != ord(" "):
        at += 1
    if at - name < 4 or _peek(words, at + 1) != ord("(") or not _has(words, at + 8, BEFORE_LENGTH):
        return 0
    at += 8 + size_of(BEFORE_LENGTH)
    digits: i64 = _digits(words, at)
    return _number(words, at, digits) if digits <= 7 and _peek(words, at + digits) == ord(":") else 0


@cython.cfunc
@cython.nogil
def _length_by_headers(raw: Bytes) -> i64:
    first: i64 = u8(raw, 0)
    may_be_ip: cython.bint = (0x45 <= first <= 0x4F and u8(raw, 6) < 0x80) or (first >> 4 == 6 and u8(raw, 6) <= 60)
    may_be_arp: cython.bint = be16(raw, 0) == 1 and be16(raw, 2) == EtherType.IPV4
    may_be_sll: cython.bint = be16(raw, 0) <= 4 and be16(raw, 4) <= 32 and u8(raw, 14) >> 4 not in (4, 6)
    may_be_sll2: cython.bint = be16(raw, 0) >= EtherType.IPV4 and be16(raw, 2) == 0 and 0 < be16(raw, 8) < 1024
    if may_be_ip or may_be_arp or may_be_sll or may_be_sll2:
        return 0
    at: i64 = 18 if be16(raw, 12) == EtherType.VLAN else 14
    kind: i64 = be16(raw, at - 2)
    if kind == EtherType.IPV4 and 0x45 <= u8(raw, at) <= 0x4F and be16(raw, at + 2) >= 20:
        return at + be16(raw, at + 2)
    if (kind == EtherType.IPV6 or kind == EtherType.ROCE) and u8(raw, at) >> 4 == 6:
        return at + 40 + be16(raw, at + 4)
    return 0


@cython.cfunc
@cython.nogil
def _is_bare_ipv4(raw: Bytes) -> i64:
    """With a right checksum, and a length that cannot be taken for an EtherType after a VLAN tag."""
    length: i64 = be16(raw, 2)
    if u8(raw, 0) != 0x45 or u8(raw, 6) >= 0x80 or length < size_of(raw):
        return 0
    if length == EtherType.IPV4 or length == EtherType.ARP or length >= EtherType.VLAN:
        return 0
    total: i64 = 0
    word: i64
    for word in range(10):
        total += be16(raw, 2 * word)
    return total % 0xFFFF == 0
