"""Kernel: poll an extended completion queue, which gives the adapter's time stamps but takes three calls a packet."""

import ctypes
import errno

import cython

from rdmascope.capture.libibverbs import ibv_cq_ex

if not cython.compiled:
    from rdmascope.kernel.native import IntTable, i64

    def word_at(queue: int, member: int) -> int:
        return ctypes.c_int64.from_address(queue + member).value

    def int_at(queue: int, member: int) -> int:
        return ctypes.c_int.from_address(queue + member).value

    def _call(result: type | None, queue: int, member: int, *more: object) -> int:
        function = ctypes.CFUNCTYPE(result, *[ctypes.c_void_p] * (1 + len(more)))(word_at(queue, member))
        return function(queue, *more) or 0

    def start_poll(queue: int, member: int) -> int:
        return _call(ctypes.c_int, queue, member, ctypes.byref(ctypes.c_uint32()))

    def next_poll(queue: int, member: int) -> int:
        return _call(ctypes.c_int, queue, member)

    def end_poll(queue: int, member: int) -> None:
        _call(None, queue, member)

    def read32(queue: int, member: int) -> int:
        return _call(ctypes.c_uint32, queue, member)

    def read64(queue: int, member: int) -> int:
        return _call(ctypes.c_int64, queue, member)


START: i64 = cython.declare(i64, ibv_cq_ex.start_poll.offset)
NEXT: i64 = cython.declare(i64, ibv_cq_ex.next_poll.offset)
END: i64 = cython.declare(i64, ibv_cq_ex.end_poll.offset)
STATUS: i64 = cython.declare(i64, ibv_cq_ex.status.offset)
REQUEST: i64 = cython.declare(i64, ibv_cq_ex.wr_id.offset)
LENGTH: i64 = cython.declare(i64, ibv_cq_ex.read_byte_len.offset)
TIME: i64 = cython.declare(i64, ibv_cq_ex.read_completion_wallclock_ns.offset)
EMPTY: i64 = cython.declare(i64, errno.ENOENT)


def poll(queue: i64, rows: IntTable) -> int:
    """Fills rows of request ID, status, length and time. Returns how many, or minus an error number."""
    count: i64 = 0
    result: i64 = start_poll(queue, START)
    if result:
        return 0 if result == EMPTY else -result
    while not result:
        status: i64 = int_at(queue, STATUS)
        rows[count, 0], rows[count, 1] = word_at(queue, REQUEST), status
        rows[count, 2] = 0 if status else read32(queue, LENGTH)  # a failed completion has no other members
        rows[count, 3] = 0 if status else read64(queue, TIME)
        count += 1
        result = next_poll(queue, NEXT) if count < rows.shape[0] else EMPTY
    end_poll(queue, END)
    return count
