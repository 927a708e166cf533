"""Words for the rare packets that the line kernel does not describe."""

from collections.abc import Iterable
from typing import Protocol

from rdmascope.batch import Mask
from rdmascope.decode.decoded import Decoded


class Describer(Protocol):
    def notes(self, decoded: Decoded, wanted: Mask) -> Iterable[tuple[int, str]]:
        """A row and its text, for wanted rows only. Called for every batch, so it may remember the others."""
