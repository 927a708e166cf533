"""Matches calls with their replies, and sums them up."""

import copy
from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.decode.upper.flows import UPPER_FLOW
from rdmascope.kernel.rows import Table
from rdmascope.tally.evidence import NOTHING, Evidence
from rdmascope.topics.calls.facts import CallFacts
from rdmascope.topics.calls.matching import Matcher
from rdmascope.topics.calls.records import CALL
from rdmascope.topics.calls.summary import Summary, joined
from rdmascope.wire.upper.services import Service

SUMMED_AT_ONCE = 16_384
_HAS_CALLS = np.bincount([Service.NVME, Service.RPC, Service.SMB_DIRECT], minlength=max(Service) + 1) > 0


class CallTracker:
    """Reads the labels that `reading.decode` gives batches."""

    def __init__(self, sink: Callable[[Table], None] | None = None) -> None:
        """`sink` gets every call once, in tables of `Call`s; the tracker itself keeps only a summary."""
        self.flows: Table = np.zeros(1, UPPER_FLOW)
        self.end_ns = 0
        self._sink = sink
        self._matcher: Matcher | None = None
        self._summary = Summary()

    def observe(self, decoded: Decoded) -> None:
        batch = decoded.batch
        if decoded.verbs:
            self.observe(decoded.verbs)
        if decoded.upper:
            self.flows = decoded.upper.flows
            self._match(decoded, decoded.upper.rows)
        if self._matcher and len(batch):
            self.end_ns = int(batch.frames["time_ns"][-1])

    def freeze(self, *, final: bool) -> CallFacts:
        self._sum()
        summary = self._summary if final else copy.deepcopy(self._summary)
        still_open = self._matcher.open_calls() if self._matcher else np.zeros(0, CALL)
        if len(still_open):
            summary.add(still_open)
        if final and self._sink:
            self._sink(still_open)
        fabrics = self.flows["fabric"]
        used = bisect_left(fabrics, True, 1, key=lambda fabric: not fabric)
        strays = self._matcher.strays if self._matcher else 0
        smb = self._matcher.smb if self._matcher else None
        sealed = Evidence(smb.sealed, frames=(smb.first_sealed,)) if smb and smb.sealed else NOTHING
        return CallFacts(self.flows[:used].copy(), summary, still_open, strays, self.end_ns, sealed)

    def _match(self, decoded: Decoded, labels: Table) -> None:
        if not self._matcher:
            if not _HAS_CALLS[labels["service"]].any():
                return
            self._matcher = Matcher()
        earlier = self._matcher.finished
        self._matcher.observe(decoded.batch.data, decoded.batch.frames, decoded.layers, labels, decoded.icrc)
        if self._sink and self._matcher.finished > earlier:
            self._sink(joined([self._matcher.ended()[earlier:]]))
        if self._matcher.finished >= SUMMED_AT_ONCE:
            self._sum()

    def _sum(self) -> None:
        if self._matcher and self._matcher.finished:
            self._summary.add(self._matcher.ended())
            self._matcher.forget_ended()
