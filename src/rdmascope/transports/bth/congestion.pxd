cimport cython

from enums.Disposition cimport Disposition
from enums.Fabric cimport Fabric
from enums.Flag cimport Flag
from enums.Role cimport Role
from enums.Shape cimport Shape
from rdmascope.kernel.native cimport *
from rdmascope.tally.steps cimport StepCounts
from rdmascope.transports.bth.records cimport RecordRow, RecordTable


@cython.final
cdef class CongestionTracker:
    cdef readonly bint complete
    cdef StepCounts _counts
    cdef IntTable _slots  # a hash table of serial numbers and their series
    cdef IntArray _serials  # in the order of their series
    cdef i64 _flows

    cdef i64 _series_of(self, i64 serial) except -1 nogil
