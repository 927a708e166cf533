"""Which of a source's packets are kept, and when a capture ends."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from rdmascope.batch import Batch, Mask
from rdmascope.capture.device import Device
from rdmascope.decode.decoded import Decoded
from rdmascope.filter.evaluate import Filter
from rdmascope.formats.framer import MAX_PACKET_BYTES
from rdmascope.reading import Decoding, decode

TRIGGER_LAG = 10


@dataclass(frozen=True)
class Plan:
    wanted: Filter | None = None
    trigger: Filter | None = None  # tried on every packet, wanted or not
    trigger_lag: int = TRIGGER_LAG  # packets read after it, wanted or not
    count: int | None = None  # of wanted packets
    duration_ns: int | None = None
    snaplen: int = MAX_PACKET_BYTES
    decoding: Decoding = field(default_factory=Decoding)

    @property
    def source_snaplen(self) -> int:
        """Filters see whole packets, as tcpdump's do."""
        return MAX_PACKET_BYTES if self.wanted or self.trigger else self.snaplen


@dataclass(frozen=True)
class Kept:
    """A batch with the packets that are kept of it. Lines need the others too, to name what a reply answers."""

    decoded: Decoded
    mask: Mask
    lost: int  # since the last one
    snaplen: int = MAX_PACKET_BYTES

    def packets(self) -> Batch:
        batch = self.decoded.batch
        if self.mask.all() and self.snaplen >= batch.frames["captured"].max(initial=0):
            return batch
        batch = batch.take(np.flatnonzero(self.mask))
        batch.frames["captured"] = np.minimum(batch.frames["captured"], self.snaplen)
        return batch


class Recording:
    def __init__(self, device: Device, plan: Plan) -> None:
        self.device, self.plan = device, plan
        self.read = self.wire_bytes = self.rdma = self.matched = 0
        self.dropped: int | None = None
        self.trigger_frame: int | None = None

    def kept(self, tick: Callable[[], None] = lambda: None, for_lines: bool = False) -> Iterator[Kept]:
        """`tick` is called after every poll, also on an idle link."""
        plan = self.plan
        fields = [entry for test in (plan.wanted, plan.trigger) if test for entry in test.fields()]
        for decoded in decode(self._arrivals(tick), plan.decoding, None if for_lines else fields):
            mask = plan.wanted(decoded) if plan.wanted else np.ones(len(decoded), np.bool_)
            end = self._end(decoded, mask)
            if end is not None:
                mask = mask & (np.arange(len(mask)) < end)
            self.read += len(mask[:end])
            self.matched += int(np.count_nonzero(mask))
            self.rdma += int(np.count_nonzero(decoded.is_rdma[:end]))
            self.wire_bytes += int(decoded.batch.frames["wire"][:end].sum())
            yield Kept(decoded, mask, self._newly_dropped(), plan.snaplen)
            if end is not None:
                return

    def _arrivals(self, tick: Callable[[], None]) -> Iterator[Batch]:
        started_ns, duration_ns = time.monotonic_ns(), self.plan.duration_ns
        try:
            while not self.device.ended:
                if duration_ns and not self.device.stored and time.monotonic_ns() - started_ns >= duration_ns:
                    self.device.stop()
                if batch := self.device.poll():
                    yield batch
                tick()
        finally:
            self._newly_dropped()

    def _newly_dropped(self) -> int:
        before, self.dropped = self.dropped or 0, self.device.dropped_among_delivered()
        return max(0, (self.dropped or 0) - before)

    def _end(self, decoded: Decoded, mask: Mask) -> int | None:
        """How many of the batch's packets are read before the capture ends; None if it goes on."""
        plan, batch, ends = self.plan, decoded.batch, []
        if plan.count is not None and np.count_nonzero(mask) >= plan.count - self.matched:
            ends.append(int(np.flatnonzero(mask)[plan.count - self.matched - 1]) + 1)
        if plan.duration_ns and not self.device.live:
            ends += np.flatnonzero(batch.frames["time_ns"] - batch.origin_ns >= plan.duration_ns)[:1].tolist()
        if plan.trigger and self.trigger_frame is None:
            hits = np.flatnonzero(plan.trigger(decoded)[: min(ends, default=None)])
            self.trigger_frame = self.read + int(hits[0]) + 1 if len(hits) else None
        if self.trigger_frame and (left := self.trigger_frame + plan.trigger_lag - self.read) <= len(batch):
            ends.append(left)
        return min(ends, default=None)
