cimport cython

from enums.Fabric cimport Fabric
from enums.Note cimport Note
from enums.PduKind cimport PduKind
from enums.Status cimport Status
from enums.TcpFlag cimport TcpFlag
from rdmascope.decode.iwarp.crc32c cimport extend_crc
from rdmascope.decode.iwarp.rows cimport *
from rdmascope.decode.iwarp.shapes cimport *
from rdmascope.identify.table cimport host_word, scope_of
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *


@cython.final
cdef class Recogniser:
    cdef readonly i64 suspect_frame, suspect_ns
    cdef readonly bint found_midstream
    cdef dict _known, _older, _midstream, _is_tenant
    cdef IntTable _suspects, _homes
    cdef i64 _latest, _latest_known, _streams, _scan_bytes, _connection, _scope, _side, _start, _length

    cdef Bytes _payload(self, Bytes packet, LayersRow found, i64 wire) except *
    cdef i64 _identify(self, Bytes packet, LayersRow found) except -1
    cdef bint _leaves_home(self, Bytes packet, LayersRow found) except -1
    cdef i64 _note_home(self, SegmentRow segment) except -1
    cdef i64 _stream(self) except -1
    cdef i64 _open(self, i64 opening) except -1
    cdef bint _is_midstream(self, Bytes payload, i64 seq, FrameRow frame) except -1
    cdef i64 _chain(self, i64 slot, Bytes payload, i64 seq, i64 at, i64 headers) except -1
    cdef i64 _take(self, Bytes packet, LayersRow found, i64 stream, SegmentRow segment) except -1
