"""The packets that the list shows, by their position in it."""

import time
from bisect import bisect_right
from functools import lru_cache

import numpy as np

from rdmascope.batch import Rows
from rdmascope.decode.decoded import Decoded
from rdmascope.errors import CaptureError
from rdmascope.filter.evaluate import Filter
from rdmascope.present.browser.index import PAGES_CACHED, Index
from rdmascope.present.lines import Lines

LINES_AT_ONCE = 128
_WAIT_SECONDS = 0.02


class Listing:
    """Of a filter's matches it keeps only a count for each page, so memory does not grow with them."""

    def __init__(self, index: Index, wanted: Filter | None = None) -> None:
        self.wanted = wanted
        self.failure: CaptureError | None = None
        self.stopping = False
        self._index = index
        self._starts = [0] if wanted else index.starts
        self._describer = Lines()
        self._rows = lru_cache(PAGES_CACHED)(self._find_rows)
        self._lines = lru_cache(PAGES_CACHED)(self._describe)

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def searched(self) -> int:
        """The last frame that is known to match or not."""
        return self._index.starts[len(self._starts) - 1]

    @property
    def complete(self) -> bool:
        return bool(self.failure) or (self._index.report is not None and self.searched == self._index.packets)

    def search(self) -> None:
        """Follows the index, in a thread of its own."""
        while self.wanted and not (self.stopping or self.complete):
            if (page := len(self._starts) - 1) >= self._index.settled:
                time.sleep(_WAIT_SECONDS)
                continue
            try:
                self._starts.append(len(self) + int(np.count_nonzero(self.wanted(self._index.load(page)))))
            except CaptureError as error:
                self.failure = error

    def packet(self, position: int) -> Decoded:
        page, nth = self._locate(position)
        return self._index.page(page).take(self._rows(page)[nth : nth + 1])

    def line(self, position: int) -> str:
        page, nth = self._locate(position)
        return self._lines(page, nth // LINES_AT_ONCE, page < self._index.settled)[nth % LINES_AT_ONCE]

    def position_of(self, frame: int) -> int:
        """That of the first listed packet from this frame on, which must have been searched."""
        page = self._index.page_of(frame)
        return self._starts[page] + int(self._rows(page).searchsorted(frame - 1 - self._index.starts[page]))

    def _locate(self, position: int) -> tuple[int, int]:
        page = bisect_right(self._starts, position) - 1
        return page, position - self._starts[page]

    def _find_rows(self, page: int) -> Rows:
        decoded = self._index.page(page)
        return np.flatnonzero(self.wanted(decoded)) if self.wanted else np.arange(len(decoded))

    def _describe(self, page: int, block: int, settled: bool) -> list[str]:
        decoded = self._index.page(page)
        shown = np.zeros(len(decoded), np.bool_)
        shown[self._rows(page)[block * LINES_AT_ONCE : (block + 1) * LINES_AT_ONCE]] = True
        return self._describer.summaries(decoded, shown).tobytes().decode().split("\n")
