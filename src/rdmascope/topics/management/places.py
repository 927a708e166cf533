"""Who sends a request, and where it goes.

A place is 16 bytes of address, the length of a directed path (0 if there is none), and that path. The address is a GID,
an IP address, or twelve bytes of ones and a LID.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rdmascope.decode.found import Ints
from rdmascope.identify.address import Address
from rdmascope.topics.management.numbering import Numbering
from rdmascope.wire.mad.common import PERMISSIVE_LID
from rdmascope.wire.mad.subnet import MAX_PATH

MAX_PLACES = 1 << 19
ADDRESS_BYTES = 16
PLACE_BYTES = ADDRESS_BYTES + 1 + MAX_PATH
UNKNOWN = bytes(PLACE_BYTES)
_LID_MARK = b"\xff" * 12


class Places:
    """Every place seen, by number. Past `MAX_PLACES`, new ones are all number 0, which is `UNKNOWN`."""

    def __init__(self) -> None:
        self._numbering = Numbering(MAX_PLACES)
        self._places = [UNKNOWN]
        self._numbers: dict[bytes, int] = {}

    def __getitem__(self, number: int) -> bytes:
        return self._places[number]

    def __len__(self) -> int:
        return len(self._places)

    @property
    def overflowed(self) -> bool:
        return self._numbering.overflowed

    def number_of(self, place: bytes) -> int:
        return self._numbers.get(place, 0)

    def number(self, hashes: Ints, read: Callable[[Ints], NDArray[np.uint8]]) -> Ints:
        """The number of each place. `read` gives those at some positions, with anything past the end of their path."""
        numbers, firsts = self._numbering.number(hashes)
        for raw in read(firsts).view(f"V{PLACE_BYTES}").ravel().tolist() if len(firsts) else ():
            place = with_path(raw, path_of(raw))
            self._numbers[place] = len(self._places)
            self._places.append(place)
        return numbers + 1


def lid_place(lid: int) -> bytes:
    return (_LID_MARK + lid.to_bytes(4, "big")).ljust(PLACE_BYTES, b"\0")


def lid_of(place: bytes) -> int | None:
    return int.from_bytes(place[len(_LID_MARK) : ADDRESS_BYTES], "big") if place.startswith(_LID_MARK) else None


def path_of(target: bytes) -> bytes:
    """Empty unless it is a directed route."""
    return target[ADDRESS_BYTES + 1 :][: target[ADDRESS_BYTES]]


def with_path(target: bytes, path: bytes) -> bytes:
    return target[:ADDRESS_BYTES] + bytes([len(path)]) + path.ljust(MAX_PATH, b"\0")


@lru_cache(maxsize=1 << 16)
def place_words(place: bytes) -> str:
    """`LID 4`, `192.0.2.1`, `path 0,1,10`, `LID 4 path 0,7`."""
    if place == UNKNOWN:
        return "unknown"
    lid, path = lid_of(place), ",".join(map(str, path_of(place)))
    if lid == PERMISSIVE_LID:
        return f"path {path}" if path else "permissive"
    start = Address.of_bytes(place[:ADDRESS_BYTES]).unmapped if lid is None else f"LID {lid}"
    return f"{start} path {path}" if path else start
