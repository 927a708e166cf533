"""Kernel: find the lines of a text that hold any of some words, in one pass."""

import cython

if not cython.compiled:
    from rdmascope.kernel.native import ByteArray, Bytes, IntArray, IntTable, i64, size_of, u8, whole

SLOTS = 1 << 16


def slot_of(word: bytes) -> int:
    """As `find` works it out. Only the last four bytes are left in it."""
    slot = 0
    for byte in word:
        slot = (slot << 4 ^ byte) % SLOTS
    return slot


def find(block: ByteArray, slots: ByteArray, spelt: ByteArray, ends: IntArray, found: IntTable) -> int:
    """`spelt` has the words in a row, and `ends` a zero and then where each ends. `slots` marks `slot_of` each.

    Gives how many lines it found. A row of `found` gets a line's start, its end and how many lines precede it.
    """
    text: Bytes = whole(block)
    marks: Bytes = whole(slots)
    words: Bytes = whole(spelt)
    count: i64 = 0
    lines: i64 = 0
    start: i64 = 0
    slot: i64 = 0
    is_wanted: i64 = 0
    at: i64
    with cython.nogil:
        for at in range(size_of(text)):
            byte: i64 = u8(text, at)
            slot = (slot << 4 ^ byte) & 0xFFFF
            if byte == 10 or at == size_of(text) - 1:
                if is_wanted:
                    found[count, 0], found[count, 1], found[count, 2] = start, at + (byte != 10), lines
                    count += 1
                lines, start, is_wanted = lines + 1, at + 1, 0
            elif u8(marks, slot) and not is_wanted:
                is_wanted = _ends_a_word(text, at + 1, words, ends)
    return count


@cython.cfunc
@cython.nogil
@cython.inline
def _ends_a_word(text: Bytes, end: i64, words: Bytes, ends: IntArray) -> i64:
    word: i64
    for word in range(1, ends.shape[0]):
        length: i64 = ends[word] - ends[word - 1]
        same: i64 = 0
        while same < min(length, end) and u8(text, end - 1 - same) == u8(words, ends[word] - 1 - same):
            same += 1
        if same == length:
            return 1
    return 0
