cimport cython

from enums.LinkType cimport LinkType
from enums.Mpa cimport Mpa
from enums.PduKind cimport PduKind
from enums.Rdmap cimport Rdmap
from enums.TcpFlag cimport TcpFlag
from rdmascope.decode.iwarp.rows cimport *
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *


@cython.final
cdef class Lane:
    cdef Lane peer
    cdef bytes network, opening
    cdef dict reads
    cdef i64 number, source_port, destination_port, first_frame, first_ns, qpn, psn
    cdef i64 moved, opening_frame, opening_ns
    cdef bint is_active, is_closed


@cython.final
cdef class Translator:
    cdef dict _lanes, _older
    cdef object _table, _storage, _sources
    cdef FrameTable _frames
    cdef IntArray _source
    cdef Bytes _out
    cdef i64 _count, _used, _pdu, _frame, _time_ns

    cdef Lane _lane(self, i64 stream)
    cdef Lane _open(self, Bytes packet, LayersRow found, SegmentRow segment, FrameRow frame)
    cdef i64 _greeting(self, Lane lane, PduRow pdu, Bytes head) except -1
    cdef i64 _request(self, Lane lane, bytes private) except -1
    cdef i64 _reply(self, Lane lane, bytes private) except -1
    cdef i64 _management(self, Lane lane, i64 attribute, bytes body) except -1
    cdef i64 _fpdu(self, Lane lane, PduRow pdu, Bytes head) except -1
    cdef i64 _tagged(self, Lane lane, PduRow pdu, Bytes head) except -1
    cdef i64 _packet(self, Lane lane, i64 opcode, i64 psn, bytes headers, Bytes payload, i64 length) except -1
    cdef i64 _renew(self, i64 rows, i64 size) except -1
