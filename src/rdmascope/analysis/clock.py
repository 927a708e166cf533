"""The time of any frame, for findings that name only frames. Its memory is bounded, so it thins out as it fills."""

from dataclasses import dataclass

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.facts.facts import TopicFacts

MOST_KEPT = 1 << 16


@dataclass(frozen=True, eq=False)
class FrameTimes(TopicFacts):
    frames: Ints
    times: Ints

    def time_of(self, frame: int) -> int | None:
        """Exact among `MOST_KEPT` frames. Among more, off by at most two such parts of the capture's length."""
        place = int(np.searchsorted(self.frames, frame, "right"))
        return int(self.times[place - 1]) if place else None


class FrameClock:
    """Keeps the first frame of each tick. Ticks double in length, so the result does not depend on the batches."""

    def __init__(self) -> None:
        self._kept = [np.empty((2, 0), np.int64)]
        self._count = self._tick_bits = 0
        self._last_ns: int | None = None

    def observe(self, decoded: Decoded) -> None:
        frames = decoded.batch.frames
        if not len(frames):
            return
        rows = self._new_ticks(frames["time_ns"], self._last_ns)
        self._kept.append(np.stack([frames["number"][rows], frames["time_ns"][rows]]))
        self._count, self._last_ns = self._count + len(rows), int(frames["time_ns"][-1])
        while self._count > MOST_KEPT or len(self._kept) > MOST_KEPT // 64:
            self._tick_bits += self._count > MOST_KEPT
            kept = np.concatenate(self._kept, axis=1)
            self._kept = [kept[:, self._new_ticks(kept[1], None)]]
            self._count = self._kept[0].shape[1]

    def freeze(self, *, final: bool) -> FrameTimes:
        frames, times = np.concatenate(self._kept, axis=1)
        return FrameTimes(frames, times)

    def _new_ticks(self, times: Ints, before_ns: int | None) -> Ints:
        ticks = times.view(np.uint64) >> np.uint64(self._tick_bits)
        new = np.empty(len(ticks), np.bool_)
        new[0] = before_ns is None or (before_ns % 2**64) >> self._tick_bits != ticks[0]
        np.not_equal(ticks[1:], ticks[:-1], out=new[1:])
        return np.flatnonzero(new)
