cimport cython

from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.records cimport Record, RecordRow, RecordTable, RowList


cdef class Train:
    cdef RecordTable records
    cdef RowList rows  # in the order in which they are taken
    cdef i64 at, end  # among those rows
    cdef i64 wire_bytes, payload_bytes, without_payload  # of the latest train


cdef inline void prefetch_record(Train train, i64 at) noexcept nogil:
    with cython.boundscheck(False):  # a prefetch never faults
        if 0 <= at < train.rows.shape[0]:
            prefetch(&train.records[train.rows[at]])
