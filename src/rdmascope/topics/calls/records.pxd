from libc.stdint cimport int32_t, int64_t

from enums.Layer cimport Layer
from enums.Part cimport Part
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.decode.upper.messages cimport *

# A request and its reply. -1 marks what the capture does not tell.
cdef struct Call:
    int64_t request_frame
    int64_t request_ns
    int64_t response_frame
    int64_t response_ns
    int64_t identifier  # the command ID, the XID or the MessageId
    int64_t operation  # packed; see records.py
    int64_t status  # from bit 32 a Layer
    int64_t size
    int64_t namespace
    int64_t position  # the first block, or the offset in the file
    int64_t blocks
    int64_t credits  # granted by the reply
    int64_t moved  # by RDMA READs and WRITEs
    int64_t first_data_frame
    int64_t last_data_frame
    int32_t reads
    int32_t writes
    int32_t flow
    int32_t peer
    int32_t state  # a CallState
    int32_t damaged
    int32_t doubtful  # a reply just before it may have been its own
    int32_t older  # the rest matter only while the call is open
    int32_t newer
    int32_t regions
    int32_t wrapping
    int32_t call_region  # which regions, from 1, hold an RPC call or reply too long to go inline
    int32_t reply_region
    int32_t call_psn  # of the READ that fetches such a call, plus one

ctypedef Call[::1] CallTable
ctypedef Call* CallRow

cdef i64 clear(CallRow call) except -1 nogil
cdef i64 read_command(CallRow call, Bytes command, i64 kind) except -1 nogil
cdef i64 read_rpc_call(CallRow call, Bytes message, UpperRow row) except -1 nogil
cdef i64 read_rpc_reply(CallRow call, Bytes message, UpperRow row) except -1 nogil
cdef i64 layered(i64 layer, i64 code) except -1 nogil
