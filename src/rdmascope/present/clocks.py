"""Summary lines with their time in another form, named as by tshark's `-t`."""

import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Mask
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.present import cells
from rdmascope.present.lines import Lines

SECOND = 10**9
_CALENDAR = {"": "%H:%M:%S.", "d": "%Y-%m-%d %H:%M:%S.", "doy": "%Y/%j %H:%M:%S."}


class ClockedLines(Lines):
    """`e` is since 1970; `d` and `dd` since the packet and the line before; `a...` is local time and `u...` UTC."""

    def __init__(self, clock: str) -> None:
        super().__init__()
        self._clock = clock
        self._previous_ns: int | None = None

    def plan(self, decoded: Decoded, wanted: Mask | None) -> Callable[[], memoryview]:
        write, times = super().plan(decoded, wanted), decoded.batch.frames["time_ns"]
        chosen = slice(None) if wanted is None else wanted
        if self._clock == "d":
            times = self._steps(times)[chosen]
        else:
            times = self._steps(times[chosen]) if self._clock == "dd" else times[chosen]
        return lambda: self._with_times(write(), times)

    def _steps(self, times: Ints) -> Ints:
        if not len(times):
            return times
        before, self._previous_ns = self._previous_ns, int(times[-1])
        return np.diff(times, prepend=times[0] if before is None else before)

    def _with_times(self, lines: memoryview, times: Ints) -> memoryview:
        if not len(times):
            return lines
        texts = self._texts(times)
        out = np.empty(len(lines) + texts.size, np.uint8)
        return out[: cells.replace_times(np.frombuffer(lines, np.uint8), texts.reshape(-1), texts.shape[1], out)].data

    def _texts(self, times: Ints) -> NDArray[np.uint8]:
        """A row of characters for each. Python writes only each distinct second."""
        if self._clock[0] in "au":
            whole, fractions = np.divmod(times, SECOND)
            seconds, which = np.unique(whole, return_inverse=True)
            split, form = time.localtime if self._clock[0] == "a" else time.gmtime, _CALENDAR[self._clock[1:]]
            starts = [time.strftime(form, split(second)) for second in seconds.tolist()]
        else:
            whole, fractions = np.divmod(np.abs(times), SECOND)
            seconds, which = np.unique(np.where(times < 0, ~whole, whole), return_inverse=True)
            starts = [(f"-{~second}." if second < 0 else f"{second}.").rjust(4) for second in seconds.tolist()]
        width = max(map(len, starts))
        heads = np.frombuffer("".join(start.rjust(width) for start in starts).encode(), np.uint8).reshape(-1, width)
        digits = fractions[:, None] // 10 ** np.arange(8, -1, -1) % 10 + ord("0")
        return np.hstack([heads[which], digits.astype(np.uint8)])
