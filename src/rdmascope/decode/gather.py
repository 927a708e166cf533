"""Kernel: copy scattered spans of a buffer side by side."""

import cython

if not cython.compiled:
    from rdmascope.kernel.native import ByteArray, Bytes, IntArray, OutArray, i64, put_bytes, whole


def gather_spans(buffer: ByteArray, starts: IntArray, lengths: IntArray, joined: OutArray) -> None:
    data: Bytes = whole(buffer)
    out: Bytes = whole(joined)
    at: i64 = 0
    span: i64
    with cython.nogil:
        for span in range(starts.shape[0]):
            at = put_bytes(out, at, data, starts[span], lengths[span])
