"""The transport as a `Follower`: from the segments and PDUs that decode/iwarp finds to frozen flows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.facts.flows import Dialect
from rdmascope.facts.followed import Followed, Limit, Step
from rdmascope.facts.settings import Settings
from rdmascope.facts.time_spent import SPENT_ROW
from rdmascope.identify.key import Socket
from rdmascope.tally.timeline import Series, Timeline
from rdmascope.units import counted

if TYPE_CHECKING:
    from rdmascope.decode.iwarp.framing import Framing
    from rdmascope.facts.traces import TimeSums
    from rdmascope.transports.iwarp.dispatch import TcpFlows
    from rdmascope.transports.iwarp.traces import Tracer

DIALECT = Dialect("tcp.dstport", "tcp.srcport", "tcp.seq_raw", Socket)


class IwarpFollower:
    def __init__(self, settings: Settings, first_serial: int) -> None:
        self._settings, self._first_serial = settings, first_serial
        self._flows: TcpFlows | None = None
        self._sums: TimeSums | None = None
        self._tracer: Tracer | None = None
        self._marks = Timeline()

    def observe(self, decoded: Decoded) -> Iterator[Step]:
        # At once: a step that waited would keep its whole batch in memory.
        if decoded.iwarp:
            self._follow(decoded, decoded.iwarp)
        return iter(())

    def flush(self) -> Iterator[Step]:
        return iter(())

    def finish_idle(self, before_ns: int, now_ns: int) -> None:
        if self._flows:
            self._flows.finish(before_ns, now_ns)

    def forget_idle(self, before_ns: int) -> None:
        if self._flows:
            self._flows.forget(before_ns)

    def load(self) -> int:
        return len(self._flows.flows) if self._flows else 0

    def freeze(self, end_ns: int | None) -> Followed:
        if not self._flows:
            return Followed(DIALECT)
        if end_ns is not None:
            self._flows.finish(None, end_ns)
        rows, details, troubles, spent, fpdus = self._flows.freeze()
        untracked = self._flows.untracked.frozen()
        sentence = f"{counted(untracked.count, 'packet')} of further iWARP connections are in no connection or total."
        return Followed(
            DIALECT,
            dict(self._flows.routes),
            rows,
            details,
            troubles,
            fpdus=fpdus,
            untracked=untracked,
            limits=[Limit(sentence, untracked.frames)] if untracked.count else [],
            spent=np.array(spent, SPENT_ROW),
            marks=self._marks.copy(),
            link_bps=self._flows.link_bps(),
            traces=self._tracer.freeze(self._sums) if self._tracer and self._sums else None,
            sums=self._sums,
        )

    def _follow(self, decoded: Decoded, framing: "Framing") -> None:
        from rdmascope.facts.traces import TimeSums
        from rdmascope.transports.iwarp.dispatch import TcpFlows
        from rdmascope.transports.iwarp.sent import Placed, Sent
        from rdmascope.transports.iwarp.throughput import marked, with_batch, with_marks
        from rdmascope.transports.iwarp.traces import Tracer

        if not self._flows:
            self._flows = TcpFlows(self._first_serial, self._settings.link_speed or 0)
            self._sums, self._tracer = (TimeSums(), Tracer()) if self._settings.charts else (None, None)
        frames, segments = decoded.batch.frames, framing.segments
        outcomes = np.full(len(decoded), Sent.PROBE, np.uint8)
        placed = np.zeros((len(decoded) if self._tracer else 0, len(Placed)), np.int64)
        self._flows.add_segments(decoded.batch.data, frames, decoded.layers, segments, outcomes, placed)
        self._flows.add_pdus(*framing.found)
        times, congested = frames["time_ns"], marked(segments, outcomes)
        self._marks.count(Series("ce"), times[congested])
        if self._sums and self._tracer:
            self._sums = with_batch(self._sums, times, framing, outcomes)
            self._sums = with_marks(self._sums, times[congested], segments["priority"][congested])
            self._tracer.watch(frames, segments, outcomes, placed)
