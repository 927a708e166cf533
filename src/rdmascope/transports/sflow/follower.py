"""The samples in a capture's sFlow datagrams, as a `Follower`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.facts.flows import HISTOGRAMS, Dialect
from rdmascope.facts.followed import Followed, Limit, Step
from rdmascope.facts.settings import Settings
from rdmascope.kernel.rows import Table
from rdmascope.tally.evidence import FRAMES_KEPT, NOTHING, Evidence
from rdmascope.units import counted
from rdmascope.wire.fabric import Fabric

if TYPE_CHECKING:
    from rdmascope.transports.sflow.tally import Tallies

DIALECT = Dialect("bth.destqp", "deth.srcqp", "bth.psn")
_NO_DETAILS = bytes(HISTOGRAMS + 1)  # every histogram is empty, and there are no priorities to audit


def _with(evidence: Evidence, frames: Table) -> Evidence:
    numbers = (*evidence.frames, *frames["number"][:FRAMES_KEPT].tolist())[:FRAMES_KEPT]
    return replace(evidence, count=evidence.count + len(frames), frames=numbers)


class SflowFollower:
    def __init__(self, settings: Settings, first_serial: int) -> None:
        self._first_serial = first_serial
        self._tallies: Tallies | None = None
        self._datagrams, self._damaged, self._cut = 0, NOTHING, NOTHING
        self._beside_rdma = False

    def observe(self, decoded: Decoded) -> Iterator[Step]:
        self._beside_rdma = self._beside_rdma or bool(decoded.notes.any())
        if decoded.contents & 1 << Fabric.NONE:
            self._read(decoded)
        return iter(())

    def _read(self, decoded: Decoded) -> None:
        from rdmascope.decode.sflow.samples import samples_in

        if samples := samples_in(decoded):
            from rdmascope.decode.sflow.wholeness import Wholeness
            from rdmascope.transports.sflow.tally import Tallies

            frames, packets = decoded.batch.frames[samples.datagrams], samples.packets
            self._datagrams += len(frames)
            self._damaged = _with(self._damaged, frames[samples.outcomes == Wholeness.DAMAGED])
            self._cut = _with(self._cut, frames[samples.outcomes == Wholeness.CUT])
            self._tallies = self._tallies or Tallies()
            self._tallies.add(packets.batch.data, samples.rows, packets.batch.frames, packets.layers)

    def flush(self) -> Iterator[Step]:
        return iter(())

    def finish_idle(self, before_ns: int, now_ns: int) -> None:
        """Silence between samples means nothing."""

    def forget_idle(self, before_ns: int) -> None:
        if tallies := self._tallies:
            from rdmascope.facts.sampling import FLOW, Sighted, grouped

            rows = tallies.table[1 : tallies.used + 1]
            groups = grouped(rows, FLOW)[1]
            active = np.isin(groups, groups[rows["last_ns"] >= before_ns])
            tallies.keep(np.flatnonzero(active | (rows["what"] == Sighted.SOURCE)))

    def load(self) -> int:
        """Zero, as its table has a bound of its own."""
        return 0

    def freeze(self, end_ns: int | None) -> Followed:
        if not (tallies := self._tallies):
            return Followed(DIALECT)
        from rdmascope.facts.sampling import SamplingFacts
        from rdmascope.transports.sflow.flows import flows_of

        used = slice(1, tallies.used + 1)
        rows = tallies.table[used].copy()
        flows, scaled, routes = flows_of(rows[:0] if self._beside_rdma else rows, self._first_serial)
        sampling = SamplingFacts(
            self._datagrams,
            self._damaged,
            self._cut,
            tallies.copies,
            tallies.unread,
            tallies.rdma_samples,
            tallies.rdma_estimated,
            [fabric for fabric in Fabric if fabric and tallies.fabrics >> fabric & 1],
            self._beside_rdma,
            rows,
            tallies.frames[used].copy(),
            scaled,
        )
        skipped = f"{counted(tallies.untallied, 'sFlow sample')} of further flows and ports were not tallied."
        limits = [Limit(skipped)] if tallies.untallied else []
        return Followed(DIALECT, routes, flows, [_NO_DETAILS] * len(flows), limits=limits, sampling=sampling)
