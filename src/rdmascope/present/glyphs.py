"""Kernel: numbers and addresses as text. Each function returns the position after what it wrote."""

import cython

if not cython.compiled:
    from rdmascope.kernel.native import Bytes, be16, be32, i64, part, put8, put_be16, size_of, u8, whole

SECOND: i64 = cython.declare(i64, 1_000_000_000)
NO_SIGN: i64 = cython.declare(i64, 2**63 - 1)

_HEX_DIGITS = b"0123456789abcdef"
_DIGIT_PAIRS = "".join([f"{number:02}" for number in range(100)]).encode()
HEX_DIGITS: Bytes = cython.declare(Bytes, whole(_HEX_DIGITS))
DIGIT_PAIRS: Bytes = cython.declare(Bytes, whole(_DIGIT_PAIRS))


def digit_count(value: i64) -> i64:
    count: i64 = 1
    while value >= 10_000:
        value //= 10_000
        count += 4
    return count + (value >= 10) + (value >= 100) + (value >= 1000)


def put_digits(out: Bytes, at: i64, value: i64, width: i64) -> i64:
    """Exactly `width` digits of a value that is not negative."""
    digits: Bytes = part(out, at, width)
    left: i64 = width
    while left >= 2:
        left -= 2
        put_be16(digits, left, be16(DIGIT_PAIRS, 2 * (value % 100)))
        value //= 100
    if left:
        put8(digits, 0, ord("0") + value)
    return at + width


def put_decimal(out: Bytes, at: i64, value: i64) -> i64:
    """The 64 bits as an unsigned number."""
    if value >= 0:
        return put_digits(out, at, value, digit_count(value))
    flow: i64 = value >> 1 & NO_SIGN
    at = put_decimal(out, at, flow // 5)
    return put8(out, at, ord("0") + flow % 5 * 2 + (value & 1))


def put_hex(out: Bytes, at: i64, value: i64, width: i64) -> i64:
    """At least `width` digits."""
    while width < 16 and value >> 4 * width:
        width += 1
    while width:
        width -= 1
        at = put8(out, at, u8(HEX_DIGITS, value >> 4 * width & 15))
    return at


def put_seconds(out: Bytes, at: i64, nanoseconds: i64) -> i64:
    if nanoseconds < 0:
        at = put8(out, at, ord("-"))
        nanoseconds = -max(nanoseconds, -NO_SIGN)
    at = put8(out, put_decimal(out, at, nanoseconds // SECOND), ord("."))
    return put_digits(out, at, nanoseconds % SECOND, 9)


def put_ipv4(out: Bytes, at: i64, value: i64) -> i64:
    byte: i64
    for byte in range(4):
        number: i64 = value >> 24 - 8 * byte & 255
        if byte:
            at = put8(out, at, ord("."))
        if number >= 100:
            at = put8(out, at, ord("0") + number // 100)
        if number >= 10:
            at = put_be16(out, at, be16(DIGIT_PAIRS, 2 * (number % 100)))
        else:
            at = put8(out, at, ord("0") + number)
    return at


def put_ipv6(out: Bytes, at: i64, raw: Bytes) -> i64:
    """By RFC 5952: the first longest run of two or more zero groups is left out."""
    skipped_from: i64 = size_of(raw)
    skipped: i64 = 2
    run: i64 = 0
    byte: i64
    for byte in range(0, 16, 2):
        run = 0 if be16(raw, byte) else run + 2
        if run > skipped:
            skipped_from, skipped = byte + 2 - run, run
    byte = 0
    while byte < 16:
        if byte == skipped_from:
            at = put_be16(out, at, 0x3A3A)
            byte += skipped
            continue
        if byte and byte != skipped_from + skipped:
            at = put8(out, at, ord(":"))
        if byte == 12 and skipped_from == 0 and skipped == 10 and be16(raw, 10) == 0xFFFF:
            return put_ipv4(out, at, be32(raw, 12))
        at = put_hex(out, at, be16(raw, byte), 1)
        byte += 2
    return at


def put_mac(out: Bytes, at: i64, value: i64) -> i64:
    byte: i64
    for byte in range(6):
        if byte:
            at = put8(out, at, ord(":"))
        at = put_hex(out, at, value >> 40 - 8 * byte & 255, 2)
    return at
