cimport cython
from libc.stdint cimport int32_t, int64_t

from enums.Check cimport Check
from enums.Fabric cimport Fabric
from enums.Flag cimport Flag
from enums.Role cimport Role
from enums.Shape cimport Shape
from enums.Status cimport Status
from enums.Trait cimport Trait
from rdmascope.decode.crc cimport original_port
from rdmascope.identify.table cimport KeyEntry, KeyRow, KeyTable, queue_word, scope_of, tenant_word
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.transports.bth.records cimport Record, RecordRow, RecordTable
from rdmascope.transports.bth.shortcut cimport Shortcut, identity_before, note_identity

# A recent packet, kept to recognise its copies.
cdef struct RecentPacket:
    int64_t digest
    int64_t time_ns
    int64_t frame
    int32_t copies
    int32_t counted  # 1 if its sender counts the IP identification up, so that no resend can equal it

ctypedef RecentPacket[::1] RecentPacketTable
ctypedef RecentPacket* RecentPacketRow


@cython.final
cdef class RecordMaker:
    cdef readonly KeyTable keys  # with tallies that tell whether the capture doubles a key's packets
    cdef Shortcut _shortcut
    cdef RecentPacketTable _recent
    cdef i64 _last_nak
    cdef i64 _lag_ns, _lags  # of the latest copy, and how many before it had the same
    cdef readonly i64 doublings  # keys that were found to be doubled, ever
    cdef bytearray _storage, _scratch_bytes
    cdef Bytes _scratch
    cdef Bytes _held  # handshakes, in that storage
    cdef i64 _held_end

    cdef inline i64 _fill(self, Bytes packet, FrameRow frame, LayersRow found, i64 icrc, RecordRow record) except -1 nogil
    cdef i64 _expect(self, Bytes data, FrameRow frame, LayersRow found) except -1 nogil
    cdef i64 _hold(self, Bytes packet, LayersRow found, RecordRow record) except -1 nogil
    cdef i64 _flag_unusual(self, Bytes packet, LayersRow found, i64 icrc, RecordRow record) except -1 nogil
    cdef i64 _key_in_scope(self, Bytes packet, LayersRow found, RecordRow record, i64 scope, i64 identity) except -1 nogil
    cdef i64 _in_other_scope(self, Bytes packet, LayersRow found, RecordRow record, i64 scope, i64 identity) except -1 nogil
    cdef bint _is_calm(self, RecordRow record) noexcept nogil
    cdef RecentPacketRow _place_of(self, i64 digest) except NULL nogil
    cdef i64 _look_for_copy(self, RecordRow record, KeyRow key, i64 digest, i64 identity) except -1 nogil
