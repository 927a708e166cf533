"""The sampled headers of a batch, as packets. Each has the frame number of its datagram."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Batch, Mask, Rows
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.sflow import datagrams
from rdmascope.identify.address import Address
from rdmascope.kernel.rows import FRAME, Table
from rdmascope.units import counted


class Samples(NamedTuple):
    datagrams: Rows
    outcomes: NDArray[np.uint8]  # a `Wholeness` for each of those
    rows: Table  # of `Sample` (datagrams.pxd)
    packets: Decoded  # one for each of those

    def agent(self, row: int) -> Address:
        return Address.of(*self.rows[["agent_family", "agent_high", "agent_low"]].item(row))


def samples_in(decoded: Decoded) -> Samples | None:
    """None if the batch holds no sFlow."""
    batch = decoded.batch
    if decoded.notes.all() or not len(
        rows := datagrams.candidates(batch.data, batch.frames, decoded.layers, decoded.notes)
    ):
        return None
    room = int(batch.frames["captured"][rows].sum()) // datagrams.SMALLEST_SAMPLE
    outcomes, samples, frames = np.empty(len(rows), np.uint8), np.zeros(room, datagrams.SAMPLE), np.zeros(room, FRAME)
    count = datagrams.read(batch.data, batch.frames, decoded.layers, rows, outcomes, samples, frames)
    if not outcomes.any():
        return None
    packets = Decoded(Batch(batch.data, frames[:count], batch.origin_ns), decoded.roce_port)
    return Samples(rows[outcomes != 0], outcomes[outcomes != 0], samples[:count], packets)


class PassedOver:
    """Counts the datagrams that a reader does not look into, so that its silence is not taken for an all-clear."""

    def __init__(self) -> None:
        self.datagrams = 0

    def counting(self, batches: Iterable[Decoded]) -> Iterator[Decoded]:
        for decoded in batches:
            if samples := samples_in(decoded):
                self.datagrams += len(samples.datagrams)
            yield decoded

    @property
    def words(self) -> str:
        return (
            f"the samples in {counted(self.datagrams, 'sFlow datagram')} were not read, as a request and its reply are "
            "seldom both sampled; `analyze` and `dump` read them"
        )


def with_samples(decoded: Decoded) -> Decoded:
    """Each datagram is followed by its sampled packets. Not beside RDMA itself, which they would seem to repeat."""
    if decoded.notes.any() or decoded.upper or not (samples := samples_in(decoded)):
        return decoded
    batch, headers = decoded.batch, samples.packets.batch.frames
    frames = np.concatenate(
        [batch.frames, headers[(samples.rows["rate"] > 0) & (headers["captured"] > 0)]], dtype=FRAME
    )
    frames = frames[np.argsort(frames["number"], kind="stable")]
    return Decoded(Batch(batch.data, frames, batch.origin_ns), decoded.roce_port)


def whole_frames(unpacked: Batch, mask: Mask | None) -> Mask | None:
    """From a choice among `with_samples`, the frames to save: a sample alone would lose its rate and its switch."""
    numbers = unpacked.frames["number"]
    is_frame: Mask = np.diff(numbers, prepend=-1) != 0
    if is_frame.all():
        return mask
    return is_frame if mask is None else is_frame & np.isin(numbers, numbers[mask])
