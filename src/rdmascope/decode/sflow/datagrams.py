"""Kernel: find the sFlow version 5 datagrams of a batch, and the samples in them."""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.kernel.rows import Table, struct_type
from rdmascope.wire.sflow import SFLOW_PORT

if not cython.compiled:
    from rdmascope.batch import LinkType
    from rdmascope.decode.sflow.wholeness import Wholeness
    from rdmascope.identify.address import Family
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        IntArray,
        OutArray,
        address,
        be16,
        be32,
        be64,
        i64,
        part,
        put8,
        rest,
        size_of,
        u8,
        whole,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable

    SampleTable: TypeAlias = Table
    SampleRow: TypeAlias = Any

SAMPLE = struct_type(__file__, "Sample")
SMALLEST_SAMPLE = 40  # bytes: a tag, a length and eight words

PORT: i64 = cython.declare(i64, SFLOW_PORT)
FLOW: i64 = cython.declare(i64, 1)
EXPANDED_FLOW: i64 = cython.declare(i64, 3)
DISCARD: i64 = cython.declare(i64, 5)
RAW_HEADER: i64 = cython.declare(i64, 1)
TIMESTAMP: i64 = cython.declare(i64, 1043)
NO_PORT: i64 = cython.declare(i64, 0x3FFFFFFF)  # the switch itself
MOST_RATE: i64 = cython.declare(i64, 1 << 30)
LONGEST_FRAME: i64 = cython.declare(i64, 1 << 24)
CLOCKS_AGREE_NS: i64 = cython.declare(i64, 5 * 10**9)


def candidates(buffer: ByteArray, frames: FrameTable, layers: LayersTable, notes: ByteArray) -> Any:
    """The rows that go to sFlow's port, or that open as a datagram of version 5 does."""
    data: Bytes = whole(buffer)
    noted: Bytes = whole(notes)
    found = np.empty(frames.shape[0], np.int64)
    rows: IntArray = found
    count: i64 = 0
    row: i64
    with cython.nogil:
        for row in range(frames.shape[0]):
            if u8(noted, row):
                continue
            where: LayersRow = address(layers[row])
            if where.udp < 0:
                continue
            frame: FrameRow = address(frames[row])
            udp: Bytes = rest(part(data, frame.offset, frame.captured), where.udp)
            if size_of(udp) >= 8 and (be16(udp, 2) == PORT or _opens_well(rest(udp, 8))):
                rows[count] = row
                count += 1
    return found[:count]


@cython.cfunc
@cython.nogil
def _opens_well(datagram: Bytes) -> cython.bint:
    return size_of(datagram) >= 8 and be32(datagram, 0) == 5 and be32(datagram, 4) <= 2


def read(
    buffer: ByteArray,
    frames: FrameTable,
    layers: LayersTable,
    rows: IntArray,
    outcomes: OutArray,
    samples: SampleTable,
    headers: FrameTable,
) -> int:
    """Gives each of `rows` a `Wholeness`, fills rows of zeros in for its samples, and returns how many."""
    data: Bytes = whole(buffer)
    results: Bytes = whole(outcomes)
    count: i64 = 0
    at: i64
    with cython.nogil:
        for at in range(rows.shape[0]):
            frame: FrameRow = address(frames[rows[at]])
            where: LayersRow = address(layers[rows[at]])
            udp: Bytes = rest(part(data, frame.offset, frame.captured), where.udp)
            length: i64 = max(be16(udp, 4) - 8, 0)
            datagram: Bytes = part(udp, 8, min(length, size_of(udp) - 8))
            result: i64 = _datagram(datagram, length, frame, frame.offset + where.udp + 8, samples, headers, count)
            outcome: i64 = result & 3
            # On another port, nothing but its own good order says that a datagram is sFlow.
            if be16(udp, 2) != PORT and (outcome == Wholeness.DAMAGED or (outcome == Wholeness.CUT and result < 4)):
                outcome = Wholeness.OTHER
            put8(results, at, outcome)
            if outcome in (Wholeness.WHOLE, Wholeness.CUT):
                end: i64 = count + (result >> 2)
                while count < end:
                    sample: SampleRow = address(samples[count])
                    sample.datagram = rows[at]
                    count += 1
    return count


@cython.cfunc
@cython.nogil
def _datagram(
    datagram: Bytes, length: i64, frame: FrameRow, offset: i64, samples: SampleTable, headers: FrameTable, first: i64
) -> i64:
    """Returns a `Wholeness`, and from bit 2 how many samples it wrote. The wire held `length` bytes."""
    if size_of(datagram) < 8:
        return Wholeness.CUT if length >= 24 else Wholeness.DAMAGED
    if not _opens_well(datagram):
        return Wholeness.DAMAGED
    kind: i64 = be32(datagram, 4)
    start: i64 = 24 + (4 if kind == 1 else 16 if kind == 2 else 0)
    if start > size_of(datagram):
        return Wholeness.CUT if start <= length else Wholeness.DAMAGED
    at: i64 = start
    count: i64 = 0
    left: i64 = be32(datagram, start - 4)
    while left:
        if at + 8 > size_of(datagram):
            return count << 2 | Wholeness.CUT if at + 8 <= length else Wholeness.DAMAGED
        tag: i64 = be32(datagram, at)
        size: i64 = be32(datagram, at + 4)
        at += 8
        if at + size > size_of(datagram):
            return count << 2 | Wholeness.CUT if at + size <= length else Wholeness.DAMAGED
        if tag in (FLOW, EXPANDED_FLOW, DISCARD):
            if size < (32 if tag != EXPANDED_FLOW else 44):
                return Wholeness.DAMAGED
            sample: SampleRow = address(samples[first + count])
            header: FrameRow = address(headers[first + count])
            header.number, header.time_ns, header.interface = frame.number, frame.time_ns, frame.interface
            if not _sample(part(datagram, at, size), tag, offset + at, sample, header):
                return Wholeness.DAMAGED
            sample.agent_family = Family.IPV6 if kind == 2 else Family.IPV4
            sample.agent_high = be64(datagram, 8) if kind == 2 else 0
            sample.agent_low = be64(datagram, 16) if kind == 2 else be32(datagram, 8) if kind else 0
            sample.sub_agent = be32(datagram, start - 16)
            count += 1
        at += size
        left -= 1
    return count << 2 | Wholeness.WHOLE if length - at < 8 else Wholeness.DAMAGED


@cython.cfunc
@cython.nogil
def _sample(body: Bytes, tag: i64, offset: i64, sample: SampleRow, header: FrameRow) -> cython.bint:
    """Whether it is in good order. One without a packet's header gets an empty packet."""
    at: i64 = 8 if tag == FLOW else 12
    sample.sequence = be32(body, 0)
    source_class: i64 = u8(body, 4) if tag == FLOW else be32(body, 4) & 0xFF
    index: i64 = be32(body, 4) & 0xFFFFFF if tag == FLOW else be32(body, 8)
    arrival: i64
    form: i64
    value: i64
    if tag == DISCARD:
        sample.rate, sample.missed, sample.reason = 0, be32(body, 12), be32(body, 24)
        arrival, form, value = be32(body, 16), 0, be32(body, 20)
        at = 28
    else:
        sample.rate, sample.missed = be32(body, at), be32(body, at + 8)
        if not 0 < sample.rate <= MOST_RATE:
            return False
        if tag == FLOW:
            arrival, form, value = be32(body, 20), be32(body, 24) >> 30, be32(body, 24) & NO_PORT
            at = 28
        else:
            arrival, form, value = be32(body, 28), be32(body, 32), be32(body, 36)
            at = 40
        sample.reason = value if form == 1 else -1
    sample.source = source_class << 32 | index
    sample.port = index if index and not source_class else arrival if arrival < NO_PORT else 0
    sample.output = value if not form and value < NO_PORT else 0
    header.offset, header.captured, header.wire, header.link = offset, 0, 0, LinkType.ETHERNET

    left: i64 = be32(body, at)
    at += 4
    while left:
        if at + 8 > size_of(body) or at + 8 + be32(body, at + 4) > size_of(body):
            return False
        record: Bytes = part(body, at + 8, be32(body, at + 4))
        if be32(body, at) == RAW_HEADER and not header.captured:
            if size_of(record) < 16 or 16 + be32(record, 12) > size_of(record):
                return False
            _raw_header(record, offset + at + 8, header)
        elif be32(body, at) == TIMESTAMP and size_of(record) >= 8 and u8(record, 0) < 0x40:
            # An agent's clock that is far off would put its samples out of order with the others'.
            lead: i64 = be64(record, 0) - header.time_ns
            header.time_ns += lead if -CLOCKS_AGREE_NS < lead < CLOCKS_AGREE_NS else 0
        at += 8 + size_of(record)
        left -= 1
    return True


@cython.cfunc
@cython.nogil
def _raw_header(record: Bytes, offset: i64, header: FrameRow) -> i64:
    protocol: i64 = be32(record, 0)
    if protocol in (1, 11, 12, 18):
        header.link = LinkType.ETHERNET if protocol == 1 else LinkType.INFINIBAND if protocol == 18 else LinkType.RAW_IP
        header.offset, header.captured = offset + 16, be32(record, 12)
        header.wire = max(min(be32(record, 4) - be32(record, 8), LONGEST_FRAME), be32(record, 12))
    return 0
