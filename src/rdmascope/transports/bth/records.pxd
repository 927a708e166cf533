from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

cdef struct Record:
    int64_t frame
    int64_t time_ns
    int64_t address  # from a RETH or AtomicETH
    uint32_t rkey  # from those, or from an IETH
    uint32_t length  # from a RETH; in a response, the whole AETH
    int32_t key  # its row among the keys
    int32_t psn
    uint16_t payload
    uint16_t ip_id  # the IPv4 identification, or 0
    int32_t wire
    int32_t priority  # packed; see facts/priority.py
    int32_t flow  # set by tracking: the serial number of its FlowState
    uint16_t port  # UDP source
    uint16_t flags  # of Flag
    uint8_t opcode
    uint8_t shape  # a Role, with Shape's bits
    uint8_t fabric
    uint8_t disposition  # set by tracking: a Disposition

ctypedef Record[::1] RecordTable
ctypedef Record* RecordRow
ctypedef uint16_t[::1] RowList  # of a block
