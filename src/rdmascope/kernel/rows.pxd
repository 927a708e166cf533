# The rows that kernels and Python share. rows.py reads this file for their NumPy types.

from libc.stdint cimport int32_t, int64_t

from rdmascope.kernel.native cimport Bytes, IntArray, i64, prefetch, prefetch_bytes

cdef struct Frame:
    int64_t number
    int64_t time_ns
    int64_t offset  # of the packet's first byte in the batch's buffer
    int32_t captured
    int32_t wire
    int32_t link  # a LinkType
    int32_t interface

# Where each layer of a packet starts, from its first byte; -1 where it is absent. In a tunnel, the innermost.
cdef struct Layers:
    int32_t eth
    int32_t service_vlan  # an 802.1ad tag's priority and id
    int32_t vlan  # the first 802.1Q tag's priority and id
    int32_t vlan_tags
    int32_t ethertype  # the value after any tags, not an offset
    int32_t network  # whatever that EtherType announces
    int32_t ip
    int32_t ipv6
    int32_t udp
    int32_t tcp
    int32_t gre
    int32_t vxlan  # also VXLAN-GPE
    int32_t geneve
    int32_t lrh  # InfiniBand, or Omni-Path 9B
    int32_t l16b
    int32_t grh
    int32_t bth
    int32_t dc  # Mellanox's header after the BTH
    int32_t mad
    int32_t payload
    int32_t payload_len  # by the length fields, without padding; -1 if unknown
    int32_t icrc
    int32_t vcrc
    int32_t limit  # no header field reaches past this: the ICRC or the end of the captured bytes
    int32_t fabric  # a Fabric
    int32_t status  # a Status

# What a packet holds of an upper protocol; zero where it holds nothing. track/upper fills it in.
cdef struct Upper:
    int32_t service  # a Service
    int32_t flow  # a row in the table of flows
    int32_t peer  # the flow that runs the other way
    int32_t part  # the Part that opens the message
    int32_t start  # where it does; the offsets below count from here
    int32_t inner_part
    int32_t inner
    int32_t body_part
    int32_t body
    int32_t ethernet
    int32_t write_chunk  # the first one
    int32_t reply_chunk
    int32_t reads  # entries in RPC's read list, and chunks in its write list
    int32_t writes
    int32_t listed  # 1 if the lists were captured to their end

ctypedef Frame[::1] FrameTable
ctypedef Frame* FrameRow
ctypedef Layers[::1] LayersTable
ctypedef Layers* LayersRow
ctypedef Upper[::1] UpperTable
ctypedef Upper* UpperRow

cdef inline int prefetch_rows(Bytes data, FrameTable frames, LayersTable layers, IntArray rows, i64 at) except -1 nogil:
    # A packet's place is in its frame, so frames are fetched further ahead.
    if at + 8 < rows.shape[0]:
        prefetch(&frames[rows[at + 8]].offset)
        prefetch(&layers[rows[at + 8]].ip)
        prefetch(&layers[rows[at + 8]].fabric)
        prefetch_bytes(data, frames[rows[at + 4]].offset + 16)
    return 0
