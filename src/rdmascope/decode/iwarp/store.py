"""What `Streams` found in each batch, in a temporary file, for a reader that comes back to batches out of order."""

import os
import pickle
import tempfile
from dataclasses import replace
from functools import cached_property
from typing import BinaryIO

from rdmascope.decode.decoded import Decoded
from rdmascope.scratch import naming_scratch_failures


class FramingStore:
    def __init__(self) -> None:
        self._places: dict[int, tuple[int, int]] = {}

    def keep(self, number: int, decoded: Decoded) -> None:
        if decoded.iwarp:
            marks = decoded.notes, decoded.layers["fabric"].astype("u1"), decoded.layers["status"].astype("u1")
            packed = pickle.dumps((replace(decoded.iwarp), decoded.verbs and decoded.verbs.batch, marks))
            with naming_scratch_failures():
                position = self._file.tell()
                self._file.write(packed)
                self._file.flush()
            self._places[number] = len(packed), position

    def restore(self, number: int, decoded: Decoded) -> Decoded:
        """Onto the same batch, newly decoded."""
        if place := self._places.get(number):
            framing, verbs, marks = pickle.loads(os.pread(self._file.fileno(), *place))
            decoded.notes, decoded.layers["fabric"], decoded.layers["status"] = marks
            decoded.set_iwarp(framing)
            decoded.verbs = verbs and Decoded(verbs)
        return decoded

    @cached_property
    def _file(self) -> BinaryIO:
        """It has no name, and goes when this object does."""
        return tempfile.TemporaryFile()
