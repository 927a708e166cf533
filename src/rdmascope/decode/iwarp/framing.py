"""What a batch holds of iWARP."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Rows
from rdmascope.decode.found import Copies, Found
from rdmascope.decode.iwarp.rows import PDU, PduKind
from rdmascope.kernel.rows import Table
from rdmascope.wire.iwarp import CRC_AT, FPDU_AT, GREETING_AT, MARKER_AT, REPLY_AT, REQUEST_AT

_KINDS = {
    REQUEST_AT: [PduKind.REQUEST],
    REPLY_AT: [PduKind.REPLY],
    GREETING_AT: [PduKind.REQUEST, PduKind.REPLY],
    FPDU_AT: [PduKind.FPDU],
    CRC_AT: [PduKind.FPDU],
}


class Pdus(NamedTuple):
    rows: Table  # of `Pdu` (rows.pxd)
    heads: NDArray[np.uint8]

    def __add__(self, other: "Pdus") -> "Pdus":  # type: ignore[override]
        if not len(self.rows) or not len(other.rows):
            return self if len(self.rows) else other
        rows = np.concatenate([self.rows, other.rows], dtype=PDU)
        rows["head"][len(self.rows) :] += len(self.heads)
        return Pdus(rows, np.concatenate([self.heads, other.heads]))

    def head(self, index: int) -> bytes:
        pdu = self.rows[index]
        return self.heads[pdu["head"] : pdu["head"] + pdu["kept"]].tobytes()


NO_PDUS = Pdus(np.zeros(0, PDU), np.zeros(0, np.uint8))


@dataclass(eq=False)
class Framing:
    """A PDU belongs to the packet that holds its last byte. It is found later than that if it waited behind a hole."""

    numbers: NDArray[np.int64]  # of the batch's frames
    segments: Table  # a `Segment` (rows.pxd) for each packet
    found: Pdus = NO_PDUS  # while this batch was read, in each stream's order; some belong to earlier batches
    late: Pdus = NO_PDUS  # while later ones were
    sends: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))  # see verbs.py

    def take(self, rows: Rows) -> "Framing":
        return Framing(self.numbers.take(rows), self.segments.take(rows), self.found, self.late)

    @cached_property
    def own(self) -> tuple[Pdus, Rows]:
        """The PDUs of these packets, in their order, and the row of each."""
        pdus = self.found + self.late
        frames = np.where(pdus.rows["kind"] == PduKind.UNFRAMED, -1, pdus.rows["frame"])
        order = np.argsort(frames, kind="stable")
        firsts, ends = (frames[order].searchsorted(self.numbers, side) for side in ("left", "right"))
        rows = np.repeat(np.arange(len(firsts)), counts := ends - firsts)
        chosen = order[np.arange(len(rows)) + (firsts - np.cumsum(counts) + counts)[rows]]
        return Pdus(pdus.rows.take(chosen), pdus.heads), rows

    def locate(self, anchor: str) -> Found | None:
        if anchor == MARKER_AT:
            return self._first_markers()
        (pdus, heads), rows = self.own
        present = np.isin(pdus["kind"], _KINDS[anchor])
        starts, first, end = pdus["start"], pdus["head"], pdus["head"] + pdus["kept"]
        if anchor == CRC_AT:
            starts, first, end = pdus["crc_start"], first - 4, first
            present &= starts >= -1
        if not present.any():
            return None
        inside, starts = starts >= 0, np.maximum(starts, 0).astype(np.int64)
        return Found(np.where(present, starts, -1), rows, copies=Copies(heads, first - starts, end.copy(), inside))

    def _first_markers(self) -> Found | None:
        offsets = self.segments["marker"].astype(np.int64) - 1
        present = (offsets >= 0) & (offsets + 4 <= self.segments["length"])
        return Found(np.where(present, self.segments["start"] + offsets, -1)) if present.any() else None
