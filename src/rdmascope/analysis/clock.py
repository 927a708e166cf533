"""The time of any frame, for findings that name only frames. Its memory is bounded, so it thins out as it fills."""

from dataclasses import dataclass

import numpy as np

from rdmascope.analysis.ticks import Ticks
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
    def __init__(self) -> None:
        self._ticks = Ticks(MOST_KEPT)

    def observe(self, decoded: Decoded) -> None:
        self._ticks.take(decoded.batch.frames)

    def freeze(self, *, final: bool) -> FrameTimes:
        frames, times = self._ticks.kept[: self._ticks.filled].T.copy()
        return FrameTimes(frames, times)
