"""Records in blocks of a fixed size, each with the block after it. So pairing can look ahead, whatever the batches."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.decoded import Decoded
from rdmascope.identify.key import Trait
from rdmascope.kernel.rows import Table
from rdmascope.transports.bth.recorder import RecordMaker
from rdmascope.transports.bth.records import RECORD

BLOCK_RECORDS = 32_768
# With fewer packets than this, a flow is taken to be doubled if its two hosts' traffic as a whole is.
DOUBLING_SAMPLE = 32


class Block(NamedTuple):
    """All that tracking needs, so that it may run in another thread than the one that records."""

    records: Table
    following: Table
    handshakes: bytes
    keys: Table  # only the names in it are settled
    doubled: Table  # for each key


class Blocks:
    def __init__(self) -> None:
        self._maker = RecordMaker()
        self._waiting, self._filling, self._filled = np.empty(0, RECORD), _empty_block(), 0
        self._waiting_handshakes = b""
        self._doubled = np.zeros(0, np.bool_)
        self._keys_before = [0, 0]  # how many had been added or found doubled when each of the two blocks began

    def add(self, decoded: Decoded) -> Iterator[Block]:
        batch, row = decoded.batch, 0
        while row < len(batch):
            row, written = self._maker.record(
                batch.data, batch.frames, decoded.layers, decoded.icrc, row, self._filling[self._filled :]
            )
            self._filled += written
            if self._filled == BLOCK_RECORDS:
                yield from self._advance()

    def flush(self) -> Iterator[Block]:
        """What is waiting, with less to look ahead to."""
        yield from self._advance()
        yield from self._advance()

    def forget(self, kept_keys: Mask) -> None:
        self._maker.forget(kept_keys)

    def _advance(self) -> Iterator[Block]:
        filled, keys, added = (
            self._filling[: self._filled],
            self._maker.keys.rows,
            self._maker.keys.added + self._maker.doublings,
        )
        if len(self._waiting):
            if added > self._keys_before[0]:
                self._doubled = _doubled(keys)
            yield Block(self._waiting, filled, self._waiting_handshakes, keys, self._doubled)
        self._waiting, self._filling, self._filled = filled, _empty_block(), 0
        self._waiting_handshakes = self._maker.take_handshakes()
        self._keys_before = [self._keys_before[1], added]


def _empty_block() -> Table:
    """Each record in one cache line, as lanes visit them out of order."""
    room = np.empty((BLOCK_RECORDS + 1) * RECORD.itemsize, np.uint8)
    return np.frombuffer(room, RECORD, BLOCK_RECORDS, -room.__array_interface__["data"][0] % 64)


def _doubled(keys: Table) -> Table:
    """For each key, whether over half of its packets so far came again at once."""
    own: Table = 2 * keys["repeated"] > keys["originals"]
    surely: Table = keys["traits"] & Trait.DOUBLED.value != 0
    if not own.any():
        return surely
    # The sum is the same in both directions. Two pairs of hosts would share it only by a rare chance.
    hosts = sum(keys[name] * (keys[name] >> 7 | 1) for name in keys.dtype.names[:4])  # type: ignore[index]
    _, group = np.unique(hosts, return_inverse=True)
    repeated, originals = (np.bincount(group, keys[name])[group] for name in ("repeated", "originals"))
    few = keys["originals"] < DOUBLING_SAMPLE
    with_its_hosts = (2 * repeated > originals) & (few | (4 * keys["repeated"] > keys["originals"]))
    doubled: Table = with_its_hosts | own & (originals > 4) | surely
    return doubled
