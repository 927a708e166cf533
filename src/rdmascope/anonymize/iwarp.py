"""iWARP. A PDU may be split among segments anywhere, and any of them sent again or out of order.

So each PDU gives patches to its TCP stream, by sequence number, and each segment takes those that it covers.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from rdmascope.anonymize import pdus as kernel
from rdmascope.anonymize.scribe import Scribe
from rdmascope.anonymize.stencil import copy_spans
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.decode.iwarp.framing import Pdus
from rdmascope.decode.iwarp.rows import PduKind
from rdmascope.kernel.rows import FRAME, Table
from rdmascope.wire.fabric import Check
from rdmascope.wire.iwarp import Mpa

LAP = 1 << 32
NEAR_WRAP = 1 << 20
# For retransmissions, patches outlive their batch: by so many, and by less than a lap of sequence numbers.
MOST_KEPT, MOST_STREAM_BYTES = 1 << 17, LAP // 2
_PRIVATE_AT = {0x10: 24 + 176, 0x13: 24 + 36}  # in the REQ and the REP that stand for the two greetings


class _Patches(NamedTuple):
    rows: Ints  # a position, a start in `data` and a length
    data: NDArray[np.uint8]
    last_frame: int  # of the batch that they were found in
    stream_bytes: int


def _positions(streams: Ints, seqs: Ints) -> Ints:
    return (streams << 34) + LAP + seqs % LAP


class StreamPatcher:
    def __init__(self, scribe: Scribe, copy_verbs: Callable[[Decoded], Batch]) -> None:
        self._scribe, self._copy_verbs = scribe, copy_verbs
        self._patches: deque[_Patches] = deque()
        self._greeted: dict[int, int] = {}  # by stream: where its FPDUs begin
        self._marked: set[int] = set()  # the streams that were asked for markers

    def learn(self, decoded: Decoded) -> None:
        """Every batch in order, some way ahead of `patch`: a PDU is found only at its last byte."""
        assert decoded.iwarp
        found, frames = decoded.iwarp.found, np.zeros(len(decoded.iwarp.found.rows), FRAME)
        pdus = found.rows
        frames["offset"], frames["captured"] = pdus["head"], pdus["kept"]
        heads: Batch = self._scribe.begin(Batch(found.heads, frames))
        kernel.copy_heads(self._scribe, pdus)
        if decoded.verbs and decoded.verbs.upper:
            self._copy_upper(decoded.verbs, decoded.iwarp.sends, found, heads)
        starts, crcs = np.ascontiguousarray(heads.frames["offset"]), np.zeros(4 * len(pdus), np.uint8)
        kernel.fill_crcs(pdus, found.heads, heads.data, starts, crcs)
        self._note_greetings(found)
        marked = self._with_markers(pdus)
        streams, seqs = pdus["stream"], pdus["seq"].astype(np.int64)
        in_crcs = len(heads.data) + 4 * np.arange(len(pdus))
        of_heads = np.stack([_positions(streams, seqs), starts, pdus["kept"]], axis=1)
        of_crcs = np.stack([_positions(streams, seqs + pdus["size"] - 4), in_crcs, np.full(len(pdus), 4)], axis=1)
        rows = np.concatenate([of_heads[~marked], of_crcs[~marked & (crcs.view(np.uint32) != 0)]])
        self._add(rows, np.concatenate([heads.data, crcs]), decoded, int(pdus["size"].sum(dtype=np.int64)))
        if marked.any():
            self._add_marked(decoded, pdus[marked], heads.take(np.flatnonzero(marked)), crcs.view(np.uint32)[marked])

    def patch(self, decoded: Decoded, copy: Batch) -> None:
        assert decoded.iwarp
        segments = decoded.iwarp.segments
        if not len(rows := np.flatnonzero((segments["stream"] != 0) & (segments["length"] > 0))):
            return
        self._forget(int(decoded.batch.frames["number"][0]))
        bases = np.cumsum([0, *(len(some.data) for some in self._patches)])
        patches = np.concatenate(
            [some.rows + np.array([0, base, 0]) for some, base in zip(self._patches, bases, strict=False)]
        )
        patches = patches[np.argsort(patches[:, 0], kind="stable")]
        positions = _positions(segments["stream"][rows], segments["seq"][rows].astype(np.int64))
        first, end = patches[:, 0].searchsorted(
            [positions - patches[:, 2].max(initial=0), positions + segments["length"][rows]]
        )
        data = np.concatenate([some.data for some in self._patches])
        kernel.overlay(copy.data, copy.frames, segments, np.stack([rows, positions, first, end], axis=1), patches, data)

    def _add(self, rows: Ints, data: NDArray[np.uint8], decoded: Decoded, stream_bytes: int) -> None:
        """Those near the wrap of sequence numbers are listed on both sides of it."""
        seqs, lap = rows[:, 0] % LAP, np.array([LAP, 0, 0])
        rows = np.concatenate([rows, rows[seqs < NEAR_WRAP] + lap, rows[seqs >= LAP - NEAR_WRAP] - lap])
        self._patches.append(_Patches(rows, data, int(decoded.batch.frames["number"].max(initial=0)), stream_bytes))

    def _forget(self, frame: int) -> None:
        past = [some for some in self._patches if some.last_frame < frame]
        count, size = sum(len(some.rows) + 256 for some in past), sum(some.stream_bytes for some in past)
        while count > MOST_KEPT or size > MOST_STREAM_BYTES:
            oldest = self._patches.popleft()
            count, size = count - len(oldest.rows) - 256, size - oldest.stream_bytes

    def _copy_upper(self, verbs: Decoded, sends: Ints, found: Pdus, heads: Batch) -> None:
        """Upper protocols are decoded from RoCE packets that stand for the messages, and so are copied from those."""
        copy, layers, pdus = self._copy_verbs(verbs), verbs.layers, found.rows
        rows = np.flatnonzero((sends >= 0) & (layers["payload"] >= 0))
        room = np.minimum((layers["limit"] - layers["payload"])[rows], pdus["kept"][sends[rows]] - Mpa.UNTAGGED_SIZE)
        sources, targets = copy.frames["offset"][rows] + layers["payload"][rows], heads.frames["offset"][sends[rows]]
        copy_spans(copy.data, heads.data, np.stack([sources, targets + Mpa.UNTAGGED_SIZE, room], axis=1))
        # The few others, private data and RPC's long messages, do not name their PDU, and are found by their bytes.
        filled, others = np.pad(np.cumsum(copy.data != 0), (1, 0)), {}
        starts, ends = (copy.frames["offset"] + layers[name] for name in ("payload", "limit"))
        for row in np.flatnonzero((sends < 0) & (layers["payload"] >= 0) & (filled[ends] > filled[starts])).tolist():
            old, at = verbs.batch.packet(row), int(layers["payload"][row])
            at += _PRIVATE_AT.get(old[at + 17], len(old)) if layers["mad"][row] >= 0 else 0
            if any(new := copy.packet(row)[at:]):
                others[old[at:]] = new
        is_greeting, is_tagged = pdus["kind"] != PduKind.FPDU, pdus["payload"] * np.isin(pdus["opcode"], (0, 2)) > 0
        for row in (
            np.flatnonzero(is_greeting | is_tagged & (pdus["kept"] > Mpa.TAGGED_SIZE)).tolist() if others else ()
        ):
            old, end = found.head(row), heads.frames["offset"][row] + pdus["kept"][row]
            for at in (Mpa.FRAME_SIZE, Mpa.FRAME_SIZE + 4) if is_greeting[row] else (Mpa.TAGGED_SIZE,):
                if new := others.get(old[at:], b""):
                    heads.data[end - len(new) : end] = np.frombuffer(new, np.uint8)

    def _note_greetings(self, found: Pdus) -> None:
        for row in np.flatnonzero(np.isin(found.rows["kind"], (PduKind.REQUEST, PduKind.REPLY))).tolist():
            stream, seq, size = found.rows[["stream", "seq", "size"]][row].item()
            self._greeted[stream] = seq + size
            if found.head(row)[16] & Mpa.MARKERS:
                self._marked.add(stream ^ 1)

    def _with_markers(self, pdus: Table) -> NDArray[np.bool_]:
        agreed = [stream for stream in self._marked if stream in self._greeted]
        marked: NDArray[np.bool_] = np.isin(pdus["stream"], agreed) & (pdus["kind"] == PduKind.FPDU)
        return marked

    def _add_marked(self, decoded: Decoded, pdus: Table, heads: Batch, crcs: NDArray[np.uint32]) -> None:
        rows, data = [], bytearray()
        for row, (stream, seq, size, check) in enumerate(pdus[["stream", "seq", "size", "check"]].tolist()):
            phase = (seq - self._greeted[stream]) % Mpa.MARKER_SPACING
            lead = 4 * (phase == 4)  # a marker just before an FPDU belongs to it
            fpdu = _marked(heads.packet(row).ljust(size, b"\0"), phase - lead)
            if crcs[row]:
                fpdu[-4:] = (google_crc32c.value(bytes(fpdu[:-4])) ^ (check != Check.GOOD)).to_bytes(4, "little")
            rows.append((_positions(stream, seq - lead), len(data), len(fpdu)))
            data += fpdu
        self._add(np.array(rows, np.int64), np.frombuffer(data, np.uint8), decoded, 0)


def _marked(fpdu: bytes, phase: int) -> bytearray:
    """With a marker at each 512th byte of the stream, which points back to the FPDU's start (RFC 5044, 4.3)."""
    marked = bytearray(fpdu)
    at = -phase % Mpa.MARKER_SPACING
    while at < len(marked):
        marked[at:at] = (max(0, at - 4 * (phase == 0)) & 0xFFFF).to_bytes(4)
        at += Mpa.MARKER_SPACING
    return marked
