# What every transport freezes its flows and its connection attempts into. rows.py has the NumPy types.
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t

# A member that FlowFacts or RequestFacts (flows.py) also has, by name, is copied there and described there.
cdef struct FlowRow:
    int64_t queue  # a queue word
    int64_t packets
    int64_t wire_bytes
    int64_t first_frame
    int64_t first_ns
    int64_t last_frame
    int64_t last_ns
    int64_t quiet_ns  # since when nothing has happened on it, on its peer or in their set-up
    int64_t not_ect
    int64_t responses
    int64_t naks
    int64_t rnr_naks
    int64_t response_bytes
    int64_t sent
    int64_t answers
    int64_t messages
    int64_t payload_bytes
    int64_t acked_bytes
    int64_t resent
    int64_t psns
    int64_t ack_samples
    int64_t slowest_ack_ns
    int32_t serial
    int32_t route  # the number of its Route
    int32_t opener  # the serial of its connection's first flow; 0 if it is in no connection
    int32_t peer  # that of the flow the other way, or 0
    int32_t exchange  # that of the exchange that set it up, or 0
    int32_t connection  # set when connections are numbered
    int32_t priority  # packed, if it is the only one of its requests and responses; else NO_PRIORITY or MIXED
    int32_t scope  # see identify/key.py
    int32_t mtu
    int32_t response_mtu
    int32_t largest_acked
    uint16_t port
    uint8_t fabric
    int8_t transport
    uint8_t paired_by  # a PairedBy
    uint8_t tied
    uint8_t doubled
    uint8_t self_addressed

# One attempt to connect.
cdef struct ExchangeRow:
    int64_t first_frame
    int64_t last_frame
    int64_t last_ns
    int64_t refusal  # if it is REFUSED, a number that it shares with those that were refused alike
    int32_t serial
    int32_t route  # from the active side to the passive one
    int32_t flow  # the serial of a flow of its connection, or 0
    int32_t priority  # of its messages: packed, or MIXED
    int32_t announced  # the SL and traffic class of its path, as one number; -1 if unknown
    uint8_t fabric
    uint8_t ending  # an Ending

ctypedef FlowRow[::1] FlowTable
ctypedef FlowRow* FlowPointer
ctypedef ExchangeRow[::1] ExchangeTable
ctypedef ExchangeRow* ExchangePointer
