cimport cython

from enums.Arrival cimport Arrival
from enums.Check cimport Check
from enums.CrcUse cimport CrcUse
from enums.Mpa cimport Mpa
from enums.PduKind cimport PduKind
from enums.Rdmap cimport Rdmap
from rdmascope.decode.iwarp.crc32c cimport extend_crc
from rdmascope.decode.iwarp.rows cimport *
from rdmascope.decode.iwarp.shapes cimport *
from rdmascope.kernel.native cimport *


@cython.final
cdef class Output:
    cdef object _table, _storage
    cdef PduTable _rows
    cdef Bytes _heads
    cdef i64 _count, _used

    cdef PduRow add(self, Bytes head, i64 crc) except NULL
    cdef i64 _renew(self, i64 rows, i64 size) except -1


@cython.final
cdef class Walker:
    cdef i64 stream, position, crc_use, marker_origin, fpdus_from
    cdef bint lost, may_greet, wants_markers
    cdef Output _out
    cdef bint _tentative, _is_aligned, _is_excused, _after_gap, _in_message, _in_tagged, _whole
    cdef i64 _frame, _time_ns, _start, _stag
    cdef i64 _done, _size, _kind, _crc, _stated, _stated_bytes, _first_frame, _first_ns, _first_position, _unframed
    cdef i64 _hunted
    cdef bytes _head

    cdef i64 feed(self, Bytes data, i64 length, i64 frame, i64 time_ns, i64 start) except -1
    cdef i64 skip(self, i64 length) except -1
    cdef bint is_in_message(self) noexcept
    cdef i64 report_unframed(self) except -1
    cdef i64 _whole_fpdu(self, Bytes data, i64 at) except -1
    cdef i64 _piece(self, Bytes data, i64 at, i64 length) except -1
    cdef i64 _read_header(self) except -1
    cdef i64 _finish(self, i64 end, bint at_segment_end) except -1
    cdef i64 _lose(self) except -1
    cdef i64 _hunt(self, Bytes data, i64 at) except -1
    cdef i64 _worth_keeping(self, Bytes head) except -1
    cdef PduRow _add(self, Bytes head, i64 kind, i64 size, i64 crc) except NULL
    cdef i64 _judge(self, i64 computed, i64 stated) except -1
