"""The bridge from iWARP to the decoders of upper protocols, which read RoCE packets (translator.py)."""

from typing import TYPE_CHECKING

import numpy as np

from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.labels import Labels
from rdmascope.kernel.rows import UPPER

if TYPE_CHECKING:
    from rdmascope.decode.iwarp.translator import Translator


class Verbs:
    def __init__(self) -> None:
        self._translator: Translator | None = None

    def translate(self, decoded: Decoded) -> Decoded | None:
        """Sets and returns `decoded.verbs`. Give it every batch, in order."""
        if not (framing := decoded.iwarp):
            return None
        if not self._translator:
            from rdmascope.decode.iwarp.translator import Translator

            self._translator = Translator()
        batch = decoded.batch
        data, frames, sends = self._translator.translate(
            batch.data, batch.frames, decoded.layers, framing.segments, *framing.found
        )
        if len(frames):
            decoded.verbs, framing.sends = Decoded(Batch(data, frames, batch.origin_ns)), sends
        return decoded.verbs


def copy_labels(decoded: Decoded) -> None:
    """Gives a packet the labels of the first Send that lies whole in it, so that its fields can be read."""
    if not (decoded.iwarp and decoded.verbs and (labels := decoded.verbs.upper)):
        return
    sends, numbers = decoded.iwarp.sends, decoded.iwarp.numbers
    chosen = np.flatnonzero((sends >= 0) & (labels.rows["service"] != 0))
    frames, starts = (decoded.iwarp.found.rows[name][sends[chosen]] for name in ("frame", "start"))
    rows = np.minimum(numbers.searchsorted(frames), len(numbers) - 1)
    usable = np.flatnonzero((numbers[rows] == frames) & (starts >= 0))
    rows, firsts = np.unique(rows[usable], return_index=True)
    from rdmascope.wire.iwarp import Mpa

    own = labels.rows.take(chosen[usable[firsts]])
    own["start"], own["flow"] = (
        starts[usable[firsts]] + Mpa.UNTAGGED_SIZE.value,
        0,
    )  # no flow: calls are read from `verbs`
    if len(rows):
        decoded.upper = decoded.upper or Labels(np.zeros(len(decoded), UPPER), labels.flows)
        decoded.upper.rows[rows] = own
