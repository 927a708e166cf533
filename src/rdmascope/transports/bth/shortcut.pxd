cimport cython
from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from enums.Check cimport Check
from enums.Fabric cimport Fabric
from enums.Flag cimport Flag
from enums.Region cimport Region
from enums.Status cimport Status
from rdmascope.identify.table cimport KeyEntries, KeyEntry, KeyRow
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.transports.bth.records cimport Record, RecordRow, RecordTable

# What goes with a pattern.
cdef struct Known:
    int32_t key
    int32_t priority
    uint16_t port
    uint16_t flags
    int16_t ip_id_mask
    uint8_t bth  # 0 if the place is unused
    uint8_t fabric

ctypedef Known[::1] KnownTable
ctypedef Known* KnownRow


@cython.final
cdef class Shortcut:
    cdef KnownTable _known  # by the low bits of the key
    cdef object _storage
    cdef Bytes _tables  # in that storage, by Region

    cdef i64 learn(self, Bytes data, FrameRow frame, LayersRow found, RecordRow record) except -1 nogil
    cdef i64 unlearn(self, i64 key) except -1 nogil
    cdef i64 record(self, Bytes data, FrameTable frames, LayersTable layers, Bytes icrcs, i64 first, RecordTable records, i64 written, KeyEntries keys) except -1 nogil


cdef inline i64 identity_before(KeyRow key, i64 identity) noexcept nogil:
    return key.other_identity if <int32_t> (identity ^ key.last_identity) < 0 else key.last_identity

cdef inline void note_identity(KeyRow key, i64 identity) noexcept nogil:
    if <int32_t> (identity ^ key.last_identity) < 0:
        key.other_identity = key.last_identity
    key.last_identity = identity

cdef inline i64 word_at(Bytes b, i64 word) noexcept nogil:
    cdef i64 value
    memcpy(&value, b.data + 8 * word, 8)
    return value

cdef inline i64 digest_of(Bytes pattern, Bytes mask) noexcept nogil:
    if pattern.size < 64 or mask.size < 64:
        return 0
    cdef i64 hosts = (word_at(pattern, 5) & word_at(mask, 5)) + (word_at(pattern, 6) & word_at(mask, 6))
    return <uint64_t> spread(spread(hosts) >> 32 ^ word_at(pattern, 7) >> 32) >> 49

cdef inline bint agree(Bytes one, Bytes other, Bytes mask) noexcept nogil:
    return one.size >= 64 and other.size >= 64 and mask.size >= 64 and same_under_mask(one.data, other.data, mask.data)

cdef extern from *:
    """
    static inline int same_under_mask(const unsigned char *one, const unsigned char *other, const unsigned char *mask) {
        typedef long long lanes __attribute__((vector_size(16), may_alias));
        typedef lanes unaligned __attribute__((aligned(1), may_alias));
        const unaligned *a = (const unaligned *) one;
        const lanes *b = (const lanes *) other, *m = (const lanes *) mask;
        lanes odd = ((a[0] ^ b[0]) & m[0]) | ((a[1] ^ b[1]) & m[1]) | ((a[2] ^ b[2]) & m[2]) | ((a[3] ^ b[3]) & m[3]);
        return !(odd[0] | odd[1]);
    }
    """
    bint same_under_mask(const unsigned char* one, const unsigned char* other, const unsigned char* mask) noexcept nogil
