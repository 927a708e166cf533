from collections.abc import Iterator

from rdmascope.batch import Mask
from rdmascope.decode.decoded import Decoded


class PauseDescriber:
    def notes(self, decoded: Decoded, wanted: Mask) -> Iterator[tuple[int, str]]:
        yield from ()
