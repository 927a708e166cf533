from enums.Fabric cimport Fabric
from rdmascope.anonymize.scribe cimport Scribe, scramble
from rdmascope.decode.crc cimport crc32_of, icrc_of, vcrc_of
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

cdef i64 mend_sum(Scribe scribe, i64 field, i64 start, i64 end, i64 hosts, i64 size, i64 protocol) except -1
cdef i64 mend_icrc(Scribe scribe, LayersRow found, Bytes scratch) except -1
cdef i64 mend_vcrc(Scribe scribe, LayersRow found) except -1
cdef i64 mend_fcs(Scribe scribe) except -1
