"""What the browser knows of a capture: where each page of packets is, and in the end the analysis."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.iwarp.store import FramingStore
from rdmascope.decode.upper.services import Services
from rdmascope.errors import UntilDamage
from rdmascope.facts.settings import Settings
from rdmascope.files.revisit import RevisitableFiles
from rdmascope.reading import Decoding, decode

if TYPE_CHECKING:
    from rdmascope.analysis.report import Report

PAGES_CACHED = 4


class Index:
    """A page is one batch. The first is read at once; `build` reads the rest, while other threads use what is there."""

    def __init__(self, source: RevisitableFiles, decoding: Decoding, settings: Settings) -> None:
        self.source = source
        self.starts = [0]  # the packets before each page, and then all of them
        self.settled = 0  # the pages whose upper protocols are decided
        self.report: Report | None = None
        self.stopping = False
        self._decoding, self._settings = decoding, settings
        self._loaders: list[Callable[[], Batch]] = []
        self._services, self._labelling = Services(decoding.decode_as), threading.Lock()
        self._framings = FramingStore()
        self._cached = lru_cache(PAGES_CACHED)(lambda page, settled: self.load(page))
        self._unread = self._indexed()
        self._first = next(self._unread, None)

    @property
    def packets(self) -> int:
        return self.starts[-1]

    def page_of(self, frame: int) -> int:
        return bisect_right(self.starts, frame - 1) - 1

    def page(self, page: int) -> Decoded:
        return self._cached(page, page < self.settled)

    def load(self, page: int) -> Decoded:
        """Past the cache, for a reader of every page."""
        decoded = self._framings.restore(page, Decoded(self._loaders[page](), self._decoding.roce_port))
        with self._labelling:
            return self._services.label(decoded)

    def build(self) -> None:
        from rdmascope.analysis.one_pass import Analysis

        analysis = Analysis(self._settings)
        labelled = decode(self._arrivals(), self._decoding, None, self._services)
        with UntilDamage(lambda: True) as reading:
            while not self.stopping:
                with self._labelling:
                    decoded = next(labelled, None)
                if decoded is None:
                    break
                self._framings.keep(self.settled, decoded)
                self.settled += 1
                analysis.feed(decoded)
        if not self.stopping:
            self.report = analysis.finish(self.source.dropped(), self.source.quirks(), reading.damage)

    def _indexed(self) -> Iterator[Batch]:
        for batch, loader in self.source.marked():
            self._loaders.append(loader)
            self.starts.append(self.packets + len(batch))
            yield batch

    def _arrivals(self) -> Iterator[Batch]:
        """Runs under the lock, and lets go of it while it reads: a silent pipe must not freeze the screen."""
        batch, self._first = self._first, None
        while batch:
            yield batch
            self._labelling.release()
            try:
                batch = next(self._unread, None)
            finally:
                self._labelling.acquire()
