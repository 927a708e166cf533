"""Kernel: rows of numbers and ready-made phrases as text."""

import cython

if not cython.compiled:
    from rdmascope.kernel.native import ByteArray, Bytes, IntArray, IntTable, OutArray, i64, put_bytes, whole
    from rdmascope.present.glyphs import digit_count, put_decimal, put_hex, put_seconds

STYLES = ("phrase", "decimal", "hex", "seconds")
PHRASE: i64 = cython.declare(i64, STYLES.index("phrase"))
DECIMAL: i64 = cython.declare(i64, STYLES.index("decimal"))
HEX: i64 = cython.declare(i64, STYLES.index("hex"))
WIDEST = 32
_BLANKS = b" " * WIDEST
BLANKS: Bytes = cython.declare(Bytes, whole(_BLANKS))


@cython.cfunc
@cython.nogil
@cython.inline
def _pad(out: Bytes, at: i64, width: i64, used: i64) -> i64:
    return put_bytes(out, at, BLANKS, 0, max(width - used, 1)) if width else at


def write_rows(plan: IntTable, values: IntTable, phrases: ByteArray, ends: IntArray, text: OutArray) -> int:
    """Each row of `plan` is a cell: its style, its row of `values`, its first phrase and its width."""
    words: Bytes = whole(phrases)
    out: Bytes = whole(text)
    at: i64 = 0
    row: i64
    cell: i64
    with cython.nogil:
        for row in range(values.shape[1]):
            for cell in range(plan.shape[0]):
                style: i64 = plan[cell, 0]
                value: i64 = values[plan[cell, 1], row]
                if style == PHRASE or (style == DECIMAL and value < 0):
                    phrase: i64 = plan[cell, 2] + max(value, 0)
                    at = put_bytes(out, at, words, ends[phrase], ends[phrase + 1] - ends[phrase])
                elif style == DECIMAL:
                    at = put_decimal(out, _pad(out, at, plan[cell, 3], digit_count(value)), value)
                elif style == HEX:
                    at = put_hex(out, at, value, plan[cell, 3])
                else:
                    at = _pad(out, at, plan[cell, 3], 10 + digit_count(max(value, 0) // 1_000_000_000) + (value < 0))
                    at = put_seconds(out, at, value)
    return at
