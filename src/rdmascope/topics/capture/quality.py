"""Kernel: what can be said of the capture itself: its size, its span, and how whole its packets are."""

from collections import Counter
from collections.abc import Sequence

import cython
import numpy as np
from cython import address

from rdmascope.decode.decoded import Decoded
from rdmascope.facts.capture import CaptureFacts, Unjudged
from rdmascope.formats.framer import Quirk
from rdmascope.topics.capture import unjudged
from rdmascope.wire.fabric import Fabric

if not cython.compiled:
    from rdmascope.kernel.native import ByteArray, Bytes, address, i64, u8, whole
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.tally.events import EventCounts, Occurrences, add_to
    from rdmascope.wire.fabric import Check, Note, Status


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
        unjudged.count(batch.data, batch.frames, decoded.layers, decoded.opcodes, decoded.notes, self._unjudged)
        self._count(decoded.batch.frames, decoded.layers, decoded.notes)
        checked = int(np.count_nonzero(decoded.icrc))
        bad = int(np.count_nonzero(decoded.icrc == Check.BAD))
        self.good_icrcs += checked - bad
        self.bad_icrcs += bad
        self.rdma_packets += int(np.count_nonzero(decoded.notes))
        if not self.rdma_packets:
            self._look_at_other_udp(decoded)

    def _count(self, frames: FrameTable, layers: LayersTable, notes: ByteArray) -> None:
        if frames.shape[0] and not self.packets:
            first: FrameRow = address(frames[0])
            self.first_ns = self.last_ns = self._previous_ns = first.time_ns
        self.packets += frames.shape[0]
        noted: Bytes = whole(notes)
        wire_bytes: i64 = 0
        fabrics: i64 = 0
        previous_ns: i64 = self._previous_ns
        row: i64
        with cython.nogil:
            for row in range(frames.shape[0]):
                frame: FrameRow = address(frames[row])
                wire_bytes += frame.wire
                if frame.time_ns < previous_ns:
                    self._step_back(frame, previous_ns)
                previous_ns = frame.time_ns
                note: i64 = u8(noted, row)
                fabrics |= 1 << (note & Note.FABRIC)
                if note & Note.SNAPPED:
                    add_to(self.snapped, frame.number, frame.time_ns, 0, 0)
                if note & Note.FLAWED:
                    self._count_flaws(frame, address(layers[row]))
        self.wire_bytes += wire_bytes
        self._fabrics |= fabrics
        self._previous_ns = previous_ns
        self.last_ns = max(self.last_ns, previous_ns)

    def _step_back(self, frame: FrameRow, previous_ns: i64) -> i64:
        longer: i64 = max(0, previous_ns - frame.time_ns - self.backwards.total)
        self.first_ns = min(self.first_ns, frame.time_ns)
        self.last_ns = max(self.last_ns, previous_ns)
        return self.backwards.add(frame.number, frame.time_ns, 0, longer)

    def _count_flaws(self, frame: FrameRow, found: LayersRow) -> i64:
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
