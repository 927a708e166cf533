"""Summary lines, detail trees and hex dumps."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Mask
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.detail import Details
from rdmascope.decode.found import Ints
from rdmascope.present import summaries
from rdmascope.present.describe import Describer
from rdmascope.present.describe.cm import CmDescriber
from rdmascope.present.describe.management import ManagementDescriber
from rdmascope.present.describe.pause import PauseDescriber
from rdmascope.present.describe.sflow import SflowDescriber
from rdmascope.present.describe.upper import UpperDescriber
from rdmascope.units import printable

_ASCII = bytes(code if 32 <= code < 127 else ord(".") for code in range(256))


class Lines:
    """Give it every batch in order, unfiltered: a REJ's line names the port that an earlier REQ asked for."""

    def __init__(self) -> None:
        self._describers: list[Describer] = [ManagementDescriber(), CmDescriber(), PauseDescriber(), UpperDescriber()]
        self._describers.append(SflowDescriber())

    def summaries(self, decoded: Decoded, wanted: Mask | None = None) -> memoryview:
        """One line of UTF-8 for each wanted packet."""
        return self.plan(decoded, wanted)()

    def plan(self, decoded: Decoded, wanted: Mask | None) -> Callable[[], memoryview]:
        """The part of `summaries` that must go in order. The rest, which it returns, may run in any thread."""
        chosen = np.ones(len(decoded), np.bool_) if wanted is None else wanted
        notes = {row: note for describer in self._describers for row, note in describer.notes(decoded, chosen)}
        rows = sorted(notes)
        texts = [printable(notes[row]).encode() for row in rows]
        sizes = np.zeros(len(decoded), np.int64)
        sizes[rows] = [len(text) for text in texts]
        if wanted is not None:
            decoded, sizes = decoded.take(np.flatnonzero(wanted)), sizes[wanted]
        ends = np.zeros(len(decoded) + 1, np.int64)
        if rows:
            np.cumsum(sizes, out=ends[1:])
        return partial(_write, decoded, b"".join(texts), ends)

    def expanded(self, decoded: Decoded, wanted: Mask | None, *, tree: bool, octets: bool) -> Iterator[str]:
        """Each wanted packet's line, followed by its tree, its bytes, or both."""
        lines = self.summaries(decoded, wanted).tobytes().decode().split("\n")[:-1]
        if wanted is not None:
            decoded = decoded.take(np.flatnonzero(wanted))
        details = Details(decoded) if tree else None
        for row, line in enumerate(lines):
            parts = [line]
            for node in details.tree(row) if details else ():
                parts += [f"    {node.text}", *(f"        {child.text}" for child in node.children)]
            if octets:
                parts += hex_lines(decoded.batch.packet(row))
            yield "\n".join(parts) + "\n\n"


def _write(decoded: Decoded, notes: bytes, note_ends: Ints) -> memoryview:
    batch, (texts, text_ends) = decoded.batch, _segment_texts(decoded)
    out = np.empty(summaries.LONGEST_LINE * len(decoded) + len(notes) + len(texts), np.uint8)
    checks, more = (decoded.icrc, decoded.vcrc), (notes, note_ends, texts, text_ends)
    return out[
        : summaries.write_lines(batch.data, batch.frames, decoded.layers, batch.origin_ns, *checks, *more, out)
    ].data


def _segment_texts(decoded: Decoded) -> tuple[NDArray[np.uint8], Ints]:
    if not decoded.iwarp:
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    from rdmascope.present import segments

    texts, ends = np.empty(segments.LONGEST_TEXT * len(decoded), np.uint8), np.zeros(len(decoded) + 1, np.int64)
    pdus, rows = decoded.iwarp.own
    segments.write_texts(decoded.iwarp.segments, pdus.rows, rows, pdus.heads, texts, ends)
    return texts[: ends[-1]], ends


def hex_lines(raw: bytes) -> list[str]:
    rows = ((at, raw[at : at + 16]) for at in range(0, len(raw), 16))
    return [f"{at:04x}  {row.hex(' '):47}   {row.translate(_ASCII).decode()}" for at, row in rows]
