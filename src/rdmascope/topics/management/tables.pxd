# The rows that the kernels and Python share. tables.py reads this file for their NumPy types.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

# One MAD, in two cache lines. The three keys are hashes.
cdef struct Mad:
    int64_t start  # in the batch's buffer
    int64_t id
    int64_t requester  # a place: its hash from the scan, and its number once matched
    int64_t target
    int64_t frame
    int64_t time_ns
    int64_t loose  # class, transaction ID and requester
    int64_t exact  # ...and target, attribute and modifier
    int64_t content  # all that a request asks, without its transaction ID
    int64_t transaction  # result: which one it belongs to
    uint32_t attribute  # as mad.attribute
    uint32_t modifier
    uint32_t segment  # of an RMPP transfer, or 0
    uint32_t promised  # segments that a first segment announces, or 0
    int32_t row  # in its batch
    int32_t held  # bytes captured
    int32_t size  # bytes of data, after the class's headers
    int32_t stride  # bytes from one record of a table to the next
    int32_t status  # of the MAD; for a STOP or ABORT, its RMPP type and status, a byte each
    int32_t method
    uint8_t is_reply  # sent by the target
    uint8_t role  # a MadRole
    uint8_t is_last
    uint8_t effect  # result: Effect flags; 0 for a copy or a repeat

cdef struct Transaction:
    int64_t attribute  # these six are of its request, or of a response without one
    int64_t method
    int64_t modifier
    int64_t id
    int64_t requester
    int64_t target
    int64_t request_frame  # 0 if it was not captured
    int64_t request_ns
    int64_t retries
    int64_t last_try_frame
    int64_t last_try_ns
    int64_t earlier  # the unanswered transaction that this one asks again under a new ID, or -1
    int64_t retry_answer_frame  # the response to such a later one
    int64_t response_frame
    int64_t response_ns
    int64_t response_key  # its exact key, which is not the request's if it has another attribute or source
    int64_t status
    int64_t stop_frame
    int64_t stop  # as in Mad.status
    int64_t segments  # seen, each once: of the response, or until then of the request
    int64_t in_order  # every segment up to this one was seen or given up...
    int64_t beyond  # ...and of the following ones, those whose bit is set
    int64_t last_segment  # 0 if not known
    int64_t size
    int64_t stride

ctypedef Mad[::1] MadTable
ctypedef Mad* MadRow
ctypedef Transaction[::1] TransactionTable
ctypedef Transaction* TransactionRow
