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
from rdmascope.units import counted

if TYPE_CHECKING:
    from rdmascope.decode.iwarp.framing import Framing
    from rdmascope.facts.traces import TimeSums
    from rdmascope.transports.iwarp.dispatch import TcpFlows

DIALECT = Dialect("tcp.dstport", "tcp.srcport", "tcp.seq_raw", Socket)


class IwarpFollower:
    def __init__(self, settings: Settings, first_serial: int) -> None:
        self._settings, self._first_serial = settings, first_serial
        self._flows: TcpFlows | None = None
        self._sums: TimeSums | None = None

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
            sums=self._sums,
        )

    def _follow(self, decoded: Decoded, framing: "Framing") -> None:
        from rdmascope.facts.traces import TimeSums
        from rdmascope.transports.iwarp.dispatch import TcpFlows
        from rdmascope.transports.iwarp.sent import Sent
        from rdmascope.transports.iwarp.throughput import with_batch

        if not self._flows:
            self._flows = TcpFlows(self._first_serial, self._settings.link_speed or 0)
            self._sums = TimeSums() if self._settings.charts else None
        outcomes = np.full(len(decoded), Sent.PROBE, np.uint8)
        self._flows.add_segments(decoded.batch.data, decoded.batch.frames, decoded.layers, framing.segments, outcomes)
        self._flows.add_pdus(*framing.found)
        if self._sums:
            self._sums = with_batch(self._sums, decoded.batch.frames["time_ns"], framing, outcomes)
