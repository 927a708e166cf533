"""Batches with their iWARP found."""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.kernel.rows import Table
from rdmascope.wire.fabric import HOLDS_TCP

if TYPE_CHECKING:
    from rdmascope.decode.iwarp.framing import Framing, Pdus
    from rdmascope.decode.iwarp.reassembly import Reassembler
    from rdmascope.decode.iwarp.recogniser import Recogniser

# How long a batch may wait for what later ones tell about it.
REACH_BYTES = 16 << 20
REACH_NS = 1_000_000_000
SUSPECT_FRAMES = 1024


class Streams:
    """Learns from batches in order, and sets their `iwarp` before any field is read. It costs nothing without TCP."""

    def __init__(self) -> None:
        self._recogniser: Recogniser | None = None
        self._reassembler: Reassembler | None = None
        self._unsure: deque[Decoded] = deque()  # a connection in these may yet turn out to be iWARP
        self._incomplete: deque[Decoded] = deque()  # a segment in these still waits behind a hole

    def add(self, decoded: Decoded) -> Iterator[Decoded]:
        """Gives the batches of which later ones can tell no more."""
        self._recognise(decoded)
        while self._unsure and not self._may_be_claimed():
            self._reassemble(self._unsure.popleft())
        while self._incomplete and not self._may_gain_pdus():
            yield self._incomplete.popleft()

    def frame(self, decoded: Decoded) -> Decoded:
        """For live traffic: at once, without what later batches would add."""
        self._recognise(decoded)
        self._reassemble(self._unsure.pop())
        return self._incomplete.pop()

    def _recognise(self, decoded: Decoded) -> None:
        self._unsure.append(decoded)
        if not decoded.contents & HOLDS_TCP:
            return
        if not self._recogniser:
            from rdmascope.decode.iwarp.recogniser import Recogniser

            self._recogniser = Recogniser()
        segments = _segments(decoded)
        if self._recogniser.observe(decoded.batch.data, decoded.batch.frames, decoded.layers, decoded.notes, segments):
            _attach(decoded, segments)
        for held in self._unsure if self._recogniser.found_midstream else ():
            segments = _segments(held)
            if self._recogniser.claim(held.batch.data, held.batch.frames, held.layers, held.notes, segments):
                _attach(held, segments)

    def _reassemble(self, decoded: Decoded) -> None:
        self._incomplete.append(decoded)
        if not decoded.iwarp:
            return
        if not self._reassembler:
            from rdmascope.decode.iwarp.reassembly import Reassembler

            self._reassembler = Reassembler()
        from rdmascope.decode.iwarp.framing import Pdus

        self._reassembler.observe(decoded.batch.data, decoded.batch.frames, decoded.iwarp.segments)
        self._hand_out(Pdus(*self._reassembler.out.take()))

    def _hand_out(self, pdus: "Pdus") -> None:
        from rdmascope.decode.iwarp.framing import Pdus

        *earlier, latest = self._incomplete
        if len(pdus.rows):
            _attach(latest, _segments(latest)).found += pdus
        for held in earlier:
            if held.iwarp and (own := np.isin(pdus.rows["frame"], held.iwarp.numbers, kind="table")).any():
                held.iwarp.late += Pdus(pdus.rows[own], pdus.heads)

    def _may_be_claimed(self) -> bool:
        if not (self._recogniser and self._recogniser.suspect_frame and len(self._unsure[-1])):
            return False
        now = self._unsure[-1].batch.frames[-1]
        is_recent = now["number"] - self._recogniser.suspect_frame < SUSPECT_FRAMES
        return bool(
            is_recent and _is_in_reach(self._unsure) and now["time_ns"] - self._recogniser.suspect_ns < REACH_NS
        )

    def _may_gain_pdus(self) -> bool:
        """While a segment waits, the last batch stays too: the end of the capture may release PDUs into it."""
        if not self._reassembler or not (frame := self._reassembler.first_early_frame()):
            return False
        first = self._incomplete[0]
        holds_one = len(first) > 0 and first.batch.frames["number"][-1] >= frame
        return len(self._incomplete) == 1 or bool(holds_one and _is_in_reach(self._incomplete))

    def release(self) -> Iterator[Decoded]:
        while self._unsure:
            self._reassemble(self._unsure.popleft())
        if self._reassembler and self._incomplete:
            from rdmascope.decode.iwarp.framing import Pdus

            self._reassembler.finish()
            self._hand_out(Pdus(*self._reassembler.out.take()))
        while self._incomplete:
            yield self._incomplete.popleft()


def _segments(decoded: Decoded) -> Table:
    from rdmascope.decode.iwarp.rows import SEGMENT

    return decoded.iwarp.segments if decoded.iwarp else np.zeros(len(decoded), SEGMENT)


def _attach(decoded: Decoded, segments: Table) -> "Framing":
    from rdmascope.decode.iwarp.framing import Framing

    return decoded.iwarp or decoded.set_iwarp(Framing(decoded.batch.frames["number"].copy(), segments))


def _is_in_reach(held: deque[Decoded]) -> bool:
    first, last = held[0].batch.frames, held[-1].batch.frames
    if not len(first) or not len(last) or int(last["time_ns"][-1]) - int(first["time_ns"][-1]) > REACH_NS:
        return False
    return len(held) < 256 and sum(len(decoded.batch.data) for decoded in held) - len(held[0].batch.data) < REACH_BYTES
