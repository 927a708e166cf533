"""Every call of a capture. They wait in a temporary file, as there may be more than memory holds."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.kernel.rows import Table
from rdmascope.scratch import naming_scratch_failures
from rdmascope.topics.calls import calls
from rdmascope.topics.calls.facts import CallFacts
from rdmascope.topics.calls.records import CALL
from rdmascope.topics.calls.tracker import CallTracker

CALLS_AT_ONCE = 8192


class CallLog:
    def __init__(self, *, listing: bool = True) -> None:
        """Without `listing`, only the summary is kept."""
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by __exit__)
        self.facts: CallFacts
        self._tracker = CallTracker(self._keep if listing else None)
        self.origin_ns = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        with contextlib.suppress(OSError):  # it tries once more to write what `_keep` could not
            self._file.close()

    def read(self, batches: Iterable[Decoded]) -> None:
        """If the input fails, the calls before the failure are still there."""
        try:
            for decoded in batches:
                self.origin_ns = decoded.batch.origin_ns
                self._tracker.observe(decoded)
        finally:
            self.facts = self._tracker.freeze(final=True)

    def pages(
        self, *, slowest: bool = False, failed: bool = False, limit: int | None = None
    ) -> Iterator[calls.Columns]:
        """In the order of the requests, or slowest first. `failed` keeps the failed and the unanswered."""
        if not self._file.tell():
            return
        table = np.asarray(np.memmap(self._file, CALL, "r"))
        order = np.argsort(table["request_frame"], kind="stable")
        if failed:
            order = order[(calls.have_failed(table) | calls.are_unanswered(table))[order]]
        if slowest:
            order = order[np.argsort(-calls.latencies(table)[order], kind="stable")]
        order = order[:limit]
        for start in range(0, len(order), CALLS_AT_ONCE):
            yield calls.columns(table.take(order[start : start + CALLS_AT_ONCE]), self.facts.flows)

    def _keep(self, ended: Table) -> None:
        with naming_scratch_failures():
            self._file.write(ended.tobytes())
            self._file.flush()
