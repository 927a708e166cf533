"""Which of a source's packets are kept, and when a capture ends."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from rdmascope.batch import Batch, Mask
from rdmascope.capture.device import TRIGGER_LAG, Device
from rdmascope.capture.trimming import trimmed
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.iwarp.streams import Streams
from rdmascope.decode.sflow.samples import whole_frames, with_samples
from rdmascope.reading import Decoding, decode
from rdmascope.wire.numbers import MAX_PACKET_BYTES

if TYPE_CHECKING:
    from rdmascope.filter.evaluate import Filter


@dataclass(frozen=True)
class Plan:
    wanted: "Filter | None" = None
    trigger: "Filter | None" = None  # tried on every packet, wanted or not
    trigger_lag: int = TRIGGER_LAG  # packets read after it, wanted or not
    count: int | None = None  # of wanted packets
    duration_ns: int | None = None
    snaplen: int = MAX_PACKET_BYTES
    decoding: Decoding = field(default_factory=Decoding)
    trims: bool = False  # cut the bulk data, and only that

    @property
    def source_snaplen(self) -> int:
        """Filters see whole packets, as tcpdump's do."""
        return MAX_PACKET_BYTES if self.wanted or self.trigger else self.snaplen


@dataclass(frozen=True)
class Kept:
    """A batch with the packets that are kept of it. Lines need the others too, to name what a reply answers."""

    batch: Batch
    mask: Mask | None  # None is all of them
    lost: int  # since the last one
    snaplen: int = MAX_PACKET_BYTES
    decoded: Decoded | None = None  # only where a filter or lines need it

    def packets(self) -> Batch:
        mask = whole_frames(self.batch, self.mask) if self.decoded else self.mask
        batch = self.batch if mask is None else self.batch.take(np.flatnonzero(mask))
        if self.snaplen < MAX_PACKET_BYTES and self.snaplen < batch.frames["captured"].max(initial=0):
            batch = Batch(batch.data, frames := batch.frames.copy(), batch.origin_ns)
            frames["captured"] = np.minimum(frames["captured"], self.snaplen)
        return batch


class RdmaLookout:
    """Give it batches in order."""

    def __init__(self, roce_port: int) -> None:
        self._roce_port, self._streams = roce_port, Streams()

    def sees_rdma(self, batch: Batch) -> bool:
        return bool(with_samples(self._streams.frame(Decoded(batch, self._roce_port))).is_rdma.any())


class Recording:
    def __init__(self, device: Device, plan: Plan) -> None:
        self.device, self.plan = device, plan
        self.read = self.wire_bytes = self.matched = 0
        self.saw_rdma, self._lookout = False, RdmaLookout(plan.decoding.roce_port)
        self.dropped: int | None = None
        self.trigger_frame: int | None = None
        self.ended_ns = 0  # by the packets' clock, until when a live link was seen to be idle; else 0

    def kept(self, tick: Callable[[], None] = lambda: None, for_lines: bool = False) -> Iterator[Kept]:
        """`tick` is called after every poll, also on an idle link. A batch's bytes last only until the next one."""
        plan = self.plan
        for batch, decoded in self._decoded_if_needed(tick, for_lines):
            mask = plan.wanted(decoded) if plan.wanted and decoded else None
            if (end := self._end(batch, decoded, mask)) is not None:
                before_end = np.arange(len(batch)) < end
                mask = before_end if mask is None else mask & before_end
            self.read += len(batch) if end is None else end
            self.matched += len(batch) if mask is None else int(np.count_nonzero(mask))
            self.wire_bytes += int(batch.frames["wire"][:end].sum())
            self.saw_rdma = self.saw_rdma or self._lookout.sees_rdma(batch)
            if plan.trims:
                batch = trimmed(decoded or Decoded(batch, plan.decoding.roce_port))
            yield Kept(batch, mask, self._newly_dropped(), plan.snaplen, decoded)
            if end is not None:
                return

    def _decoded_if_needed(self, tick: Callable[[], None], for_lines: bool) -> Iterator[tuple[Batch, Decoded | None]]:
        tests = [test for test in (self.plan.wanted, self.plan.trigger) if test]
        if not tests and not for_lines:
            return ((batch, None) for batch in self._arrivals(tick, borrow=True))
        fields = None if for_lines else [entry for test in tests for entry in test.fields()]
        unpacked = map(with_samples, decode(self._arrivals(tick), self.plan.decoding, fields))
        return ((decoded.batch, decoded) for decoded in unpacked)

    def _arrivals(self, tick: Callable[[], None], borrow: bool = False) -> Iterator[Batch]:
        started_ns, duration_ns = time.monotonic_ns(), self.plan.duration_ns
        ahead_ns = None  # of the packets' clock
        try:
            while not self.device.ended:
                if duration_ns and not self.device.stored and time.monotonic_ns() - started_ns >= duration_ns:
                    self.device.stop()
                if batch := self.device.poll(borrow):
                    last_ns, self.ended_ns = int(batch.frames["time_ns"][-1]), 0
                    yield batch
                    ahead_ns = last_ns - time.monotonic_ns()
                elif ahead_ns is not None and self.device.live and not self.device.stored:
                    self.ended_ns = ahead_ns + time.monotonic_ns()
                tick()
        finally:
            self._newly_dropped()

    def _newly_dropped(self) -> int:
        before, self.dropped = self.dropped or 0, self.device.dropped_among_delivered()
        return max(0, (self.dropped or 0) - before)

    def _end(self, batch: Batch, decoded: Decoded | None, mask: Mask | None) -> int | None:
        """How many of the batch's packets are read before the capture ends; None if it goes on."""
        plan, ends = self.plan, []
        if plan.count is not None:
            rows = range(len(batch)) if mask is None else np.flatnonzero(mask)
            ends += [int(row) + 1 for row in rows[plan.count - self.matched - 1 :][:1]]
        if plan.duration_ns and not self.device.live:
            ends += np.flatnonzero(batch.frames["time_ns"] - batch.origin_ns >= plan.duration_ns)[:1].tolist()
        if plan.trigger and decoded and self.trigger_frame is None:
            hits = np.flatnonzero(plan.trigger(decoded)[: min(ends, default=None)])
            self.trigger_frame = self.read + int(hits[0]) + 1 if len(hits) else None
        if self.trigger_frame and (left := self.trigger_frame + plan.trigger_lag - self.read) <= len(batch):
            ends.append(left)
        return min(ends, default=None)
