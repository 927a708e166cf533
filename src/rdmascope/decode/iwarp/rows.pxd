# What decode/iwarp finds. rows.py has the NumPy types.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from rdmascope.kernel.native cimport Bytes, i64

# The TCP header of one packet. All zeros for a packet that is not iWARP.
cdef struct Segment:
    int64_t stream  # one direction of a connection; the other differs in the lowest bit
    uint32_t seq
    uint32_t ack
    uint32_t clock  # the time stamp option's value, or 0
    uint32_t sack_start  # of the first SACK block; equal to its end if there is none
    uint32_t sack_end
    int32_t start  # of the payload, in the packet
    int32_t length  # of the payload, by the IP header
    uint16_t window
    uint16_t ip_id  # 0 for IPv6
    uint16_t priority  # packed, as facts/priority.py reads it
    uint16_t source_port
    uint16_t destination_port
    uint16_t marker  # one more than the offset of the first MPA marker in its payload; 0 if markers are off
    uint8_t flags  # of TcpFlag
    uint8_t ecn
    uint8_t is_dsack  # that block names bytes that arrived twice (RFC 2883)
    uint8_t arrival  # an Arrival
    uint8_t unfinished  # it ends inside a message

# An MPA request or reply, an FPDU, or a stretch of bytes that could not be framed.
cdef struct Pdu:
    int64_t stream
    int64_t frame  # of the segment that holds its last byte
    int64_t time_ns
    int64_t first_frame  # of the one that holds its first
    int64_t first_ns
    int64_t head  # where a copy of its first bytes starts in the heads; its CRC is in the four bytes before
    int32_t kept  # how many those are
    int32_t size  # in the stream, without markers
    int32_t payload  # bytes of the application
    int32_t start  # in the packet of `frame`; -1 unless it lies there in one piece
    int32_t crc_start  # likewise, of its CRC; -2 if that was not captured
    uint32_t seq  # of its first byte
    uint8_t kind  # a PduKind
    uint8_t opcode
    uint8_t last
    uint8_t check  # a Check
    uint8_t after_gap  # PDUs may be missing before it; of unframed bytes, that a gap of the capture explains them

ctypedef Segment[::1] SegmentTable
ctypedef Segment* SegmentRow
ctypedef Pdu[::1] PduTable
ctypedef Pdu* PduRow

cdef inline i64 ahead(i64 seq, i64 of) noexcept nogil:
    return <int32_t> (seq - of)

cdef inline bytes copy_of(Bytes span):
    return (<char*> span.data)[:span.size]

cdef inline Bytes span_of(bytes raw):
    cdef Bytes span
    span.data, span.size = <unsigned char*> <char*> raw, len(raw)
    return span
