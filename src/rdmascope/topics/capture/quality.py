"""Kernel: what can be said of the capture itself: its size, its span, and how whole its packets are."""

from collections import Counter
from collections.abc import Sequence

import cython
import numpy as np
from cython import address

from rdmascope.decode.decoded import Decoded
from rdmascope.facts.capture import CaptureFacts, Unjudged
from rdmascope.formats.framer import Quirk
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.topics.capture import unjudged
from rdmascope.wire.fabric import Fabric

if not cython.compiled:
    from rdmascope.kernel.native import ByteArray, Bytes, address, i64, part, size_of, u8, whole
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.tally.events import EventCounts, Occurrences
    from rdmascope.wire.fabric import Check, Note, Status

KEPT: i64 = cython.declare(i64, FRAMES_KEPT)
PAST_UC: i64 = cython.declare(i64, 0xC0)  # the bits that no opcode of RC or UC has


@cython.cfunc
@cython.nogil
def _differing(items: Bytes, mask: cython.uchar, value: cython.uchar) -> i64:
    """How many bytes are not `value` under the mask. The compiler turns blocks of a fixed size into vector code."""
    total: i64 = 0
    start: i64 = 0
    at: i64
    block: Bytes = part(items, 0, 128)
    while size_of(block) == 128:
        in_block: cython.uchar = 0
        for at in range(128):
            in_block += cython.cast(cython.uchar, u8(block, at) & mask) != value
        total += in_block
        start += 128
        block = part(items, start, 128)
    for at in range(start, size_of(items)):
        total += u8(items, at) & mask != value
    return total


@cython.cfunc
@cython.nogil
def _having(items: Bytes, bits: i64) -> i64:
    return _differing(items, bits, 0)


class QualityTracker:
    """`CaptureFacts` describes the attributes."""

    def __init__(self) -> None:
        self.packets = self.rdma_packets = self.wire_bytes = self.first_ns = self.last_ns = self._previous_ns = 0
        self.good_icrcs = self.bad_icrcs = self.mads_without_bth = self._fabrics = 0
        self.snapped, self.malformed, self.unreadable, self.backwards = (
            Occurrences(),
            Occurrences(),
            Occurrences(),
            Occurrences(),
        )
        self.stray_udp_ports: Counter[int] = Counter()
        self._unjudged = EventCounts()

    def freeze(self, dropped: int | None, quirks: Sequence[Quirk]) -> CaptureFacts:
        return CaptureFacts(
            self.packets,
            self.rdma_packets,
            self.wire_bytes,
            self.first_ns,
            self.last_ns,
            [fabric for fabric in Fabric if fabric and self._fabrics >> fabric & 1],
            self.good_icrcs,
            self.bad_icrcs,
            self.mads_without_bth,
            self.snapped.frozen(),
            self.malformed.frozen(),
            self.unreadable.frozen(),
            self.backwards.frozen(),
            self._unjudged.frozen({reason.value: reason for reason in Unjudged}),
            self.stray_udp_ports.copy(),
            dropped,
            quirks,
        )

    def observe(self, decoded: Decoded) -> None:
        batch = decoded.batch
        if self._count(batch.frames, decoded.opcodes, decoded.notes, decoded.icrc):
            unjudged.count(batch.data, batch.frames, decoded.layers, decoded.opcodes, decoded.notes, self._unjudged)
            self._count_flaws(batch.frames, decoded.layers, decoded.notes)
        if not self.rdma_packets:
            self._look_at_other_udp(decoded)

    def _count(self, frames: FrameTable, opcodes: ByteArray, notes: ByteArray, icrcs: ByteArray) -> bool:
        """Returns whether any packet is other than sound RC or UC. Only those need their layers read."""
        if not frames.shape[0]:
            return False
        noted: Bytes = whole(notes)
        with cython.nogil:
            self._count_frames(frames)
            self._count_snapped(frames, noted)
            self.good_icrcs += _having(whole(icrcs), Check.GOOD)
            self.bad_icrcs += _having(whole(icrcs), Check.BAD)
            self._count_fabrics(noted)
            odd: i64 = _having(whole(opcodes), PAST_UC) + _having(noted, Note.FLAWED)
        return odd > 0

    def _count_frames(self, frames: FrameTable) -> i64:
        frame: FrameRow = address(frames[0])
        if not self.packets:
            self.first_ns = self.last_ns = self._previous_ns = frame.time_ns
        wire_bytes: i64 = 0
        previous_ns: i64 = self._previous_ns
        row: i64
        for row in range(frames.shape[0]):
            frame = address(frames[row])
            wire_bytes += frame.wire
            if frame.time_ns < previous_ns:
                self._step_back(frame, previous_ns)
            previous_ns = frame.time_ns
        self.packets += frames.shape[0]
        self.wire_bytes += wire_bytes
        self._previous_ns = previous_ns
        self.last_ns = max(self.last_ns, previous_ns)
        return 0

    def _count_snapped(self, frames: FrameTable, notes: Bytes) -> i64:
        """Evidence names only the first few frames and the last, so those between are just counted."""
        left: i64 = _having(notes, Note.SNAPPED)
        row: i64 = -1
        while left:
            step: i64 = 1
            if self.snapped.count >= KEPT:
                self.snapped.count += left - 1
                left, row, step = 1, size_of(notes), -1
            row += step
            while not u8(notes, row) & Note.SNAPPED:
                row += step
            frame: FrameRow = address(frames[row])
            self.snapped.add(frame.number, frame.time_ns, 0, 0)
            left -= 1
        return 0

    def _count_fabrics(self, notes: Bytes) -> i64:
        rdma: i64 = _having(notes, Note.FABRIC)
        self.rdma_packets += rdma
        fabric: i64
        for fabric in range(1, Note.FABRIC + 1):  # one pass is enough for the usual capture, of a single fabric
            if rdma and self._fabrics >> fabric & 1:
                rdma -= size_of(notes) - _differing(notes, Note.FABRIC, fabric)
        row: i64
        for row in range(size_of(notes) if rdma else 0):
            self._fabrics |= 1 << (u8(notes, row) & Note.FABRIC)
        return 0

    def _step_back(self, frame: FrameRow, previous_ns: i64) -> i64:
        longer: i64 = max(0, previous_ns - frame.time_ns - self.backwards.total)
        self.first_ns = min(self.first_ns, frame.time_ns)
        self.last_ns = max(self.last_ns, previous_ns)
        return self.backwards.add(frame.number, frame.time_ns, 0, longer)

    def _count_flaws(self, frames: FrameTable, layers: LayersTable, notes: ByteArray) -> None:
        noted: Bytes = whole(notes)
        row: i64
        with cython.nogil:
            for row in range(size_of(noted) if _having(noted, Note.FLAWED) else 0):
                if u8(noted, row) & Note.FLAWED:
                    self._count_flaw(address(frames[row]), address(layers[row]))

    def _count_flaw(self, frame: FrameRow, found: LayersRow) -> i64:
        self.mads_without_bth += found.bth < 0 <= found.mad
        if found.status == Status.MALFORMED:
            self.malformed.add(frame.number, frame.time_ns, 0, 0)
        elif found.status == Status.SNAPPED and (found.payload > found.limit or not 0 <= found.bth <= found.limit - 12):
            self.unreadable.add(frame.number, frame.time_ns, 0, 0)
        return 0

    def _look_at_other_udp(self, decoded: Decoded) -> None:
        """A BTH of RC with the default partition key, where a UDP payload starts."""
        batch, layers = decoded.batch, decoded.layers
        rows = np.flatnonzero((layers["udp"] >= 0) & (layers["udp"] + 24 <= batch.frames["captured"]))
        udp = decoded.offsets[rows] + layers["udp"][rows]
        port_high, port_low, opcode, flags, key_high, key_low = [batch.data[udp + at] for at in (2, 3, 8, 9, 10, 11)]
        likely = (opcode <= 0x17) & (flags & 15 == 0) & (key_high & 0x7F == 0x7F) & (key_low == 0xFF)
        ports, counts = np.unique((port_high.astype(np.int64) << 8 | port_low)[likely], return_counts=True)
        self.stray_udp_ports.update(dict(zip(ports.tolist(), counts.tolist(), strict=True)))
