"""The transport as a `Follower`: from batches to blocks of records, and from those to frozen flows."""

import threading
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.facts.flows import Dialect
from rdmascope.facts.followed import Followed, Limit, Step
from rdmascope.facts.settings import Settings
from rdmascope.transports.bth.blocks import Block, Blocks
from rdmascope.transports.bth.congestion import CongestionTracker
from rdmascope.transports.bth.dispatch import Dispatcher
from rdmascope.transports.bth.pairing.registry import Registry
from rdmascope.transports.bth.parking import Parking
from rdmascope.transports.bth.timing.keeper import Timekeeper
from rdmascope.units import counted

if TYPE_CHECKING:
    from rdmascope.transports.bth.traces import Tracer

DIALECT = Dialect("infiniband.bth.destqp", "infiniband.deth.srcqp", "infiniband.bth.psn")


class BthFollower:
    def __init__(self, settings: Settings, first_serial: int) -> None:
        self._blocks, self._registry = Blocks(), Registry(settings, first_serial)
        self._dispatcher, self._congestion = Dispatcher(self._registry), CongestionTracker()
        self._parking = None if settings.endless else Parking(self._registry)
        self._timekeeper = Timekeeper(settings.link_speed)
        self._accounting: Step | None = None  # of the block before, to be done beside the next
        self._settling = threading.Lock()
        self._tracer: Tracer | None = None
        if settings.charts:
            from rdmascope.transports.bth import traces

            self._tracer = traces.Tracer()

    def observe(self, decoded: Decoded) -> Iterator[Step]:
        yield from self._timekeeper.observe(decoded)
        yield from (partial(self._follow, block) for block in self._blocks.add(decoded))

    def flush(self) -> Iterator[Step]:
        yield from (partial(self._follow, block) for block in self._blocks.flush())
        yield self._settle_accounts

    def finish_idle(self, before_ns: int, now_ns: int) -> None:
        self._registry.finish_idle(before_ns, now_ns)

    def forget_idle(self, before_ns: int) -> None:
        self._registry.forget_idle(before_ns)
        self._dispatcher.forget_keys()
        kept_keys = np.array([flow is not None for flow in self._registry.by_key], np.bool_)
        self._blocks.forget(kept_keys)
        self._timekeeper.forget(kept_keys)

    def load(self) -> int:
        return len(self._registry.live) + len(self._registry.archive) + len(self._registry.exchanges.all)

    def freeze(self, end_ns: int | None) -> Followed:
        registry = self._registry
        archive = registry.snapshot() if end_ns is None else registry.finish(end_ns)
        if end_ns is not None:
            self._blocks, self._parking = Blocks(), None
        flows, details, troubles = archive.freeze()
        exchanges, messages, bodies = registry.exchanges.freeze()
        return Followed(
            DIALECT,
            {state.number: route for route, state in registry.routes.items()},
            flows,
            details,
            troubles,
            exchanges,
            messages,
            bodies,
            mads=self._dispatcher.mads,
            untracked=self._dispatcher.untracked.frozen(),
            limits=list(self._limits()),
            marks=self._congestion.frozen(),
            marks_complete=self._congestion.complete,
            spent=self._timekeeper.freeze(),
            link_bps=self._timekeeper.link_bps,
            traces=self._tracer.freeze() if self._tracer else None,
        )

    def _follow(self, block: Block) -> Step:
        self._dispatcher.follow(block, self._settle_accounts)
        if self._dispatcher.marked:
            self._congestion.watch(block.records)
        accounting = self._timekeeper.watch(block, self._registry.by_key)
        if self._tracer:
            self._tracer.watch(block.records)
        if self._parking:
            self._parking.after(block.records)
        self._accounting = accounting  # only now, as it reads the flows
        return self._settle_accounts

    def _settle_accounts(self) -> None:
        with self._settling:
            accounting, self._accounting = self._accounting, None
            if accounting:
                accounting()

    def _limits(self) -> Iterator[Limit]:
        if (untracked := self._dispatcher.untracked.frozen()).count:
            packets = counted(untracked.count, "packet")
            yield Limit(f"{packets} of further QPs are in no connection or total.", untracked.frames)
        if frames := self._registry.exchanges.untracked:
            yield Limit("Further CM exchanges were not followed.", tuple(frames))
