"""Packets in bulk: the unit that every source yields, and the columns that are read from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from rdmascope.kernel.rows import FRAME, NDArray, Table

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]

ERF_BASE = 0x10000


class LinkType(IntEnum):
    """pcap's link types. Readers unwrap ERF, and a record that pcap has no type for gets ERF_BASE + its ERF type."""

    ETHERNET = 1
    RAW_IP = 101
    SLL = 113
    ERF = 197
    IPV4 = 228
    IPV6 = 229
    IPOIB = 242
    INFINIBAND = 247
    SLL2 = 276
    ERF_ETHERNET = ERF_BASE + 2
    OPA_SNC = ERF_BASE + 28
    OPA_9B = ERF_BASE + 29


@dataclass(frozen=True, slots=True, eq=False)
class Batch:
    """Consecutive packets: a buffer that the batch owns, and a `Frame` row (rows.pxd) for each packet."""

    data: NDArray[np.uint8]
    frames: Table
    origin_ns: int = 0  # the time of the capture's first packet

    @classmethod
    def of(cls, packets: Iterable[bytes], link: int = LinkType.ETHERNET, **columns: Any) -> "Batch":
        """A batch of a few whole packets. `columns` sets members of `Frame`, such as `time_ns` or `wire`."""
        packets = list(packets)
        frames = np.zeros(len(packets), FRAME)
        frames["number"] = np.arange(1, len(packets) + 1)
        frames["captured"] = frames["wire"] = [len(packet) for packet in packets]
        frames["offset"] = np.cumsum(frames["captured"]) - frames["captured"]
        frames["link"] = link
        for name, values in columns.items():
            frames[name] = values
        origin_ns = int(frames["time_ns"][0]) if packets else 0
        return cls(np.frombuffer(bytearray().join(packets), np.uint8), frames, origin_ns)

    def __len__(self) -> int:
        return len(self.frames)

    def take(self, rows: Rows) -> "Batch":
        """Some of the packets, over the same buffer."""
        return Batch(self.data, self.frames.take(rows), self.origin_ns)

    def packet(self, row: int) -> bytes:
        frame = self.frames[row]
        return self.data[frame["offset"] : frame["offset"] + frame["captured"]].tobytes()


class Column(NamedTuple):
    """One field of every packet of a batch. Where `valid` is false the field is null and the value means nothing.

    Numbers are uint64, and times int64. For bytes, `values` are offsets into the batch's buffer, with `lengths`.
    A field that repeats in a packet has one element for each occurrence, and `rows` gives their packets, in order.
    """

    values: NDArray[Any]
    valid: Mask
    lengths: NDArray[np.int64] | None = None
    rows: Rows | None = None

    def any_per_packet(self, test: Mask, packets: int) -> Mask:
        """Which packets have an element that is not null and passes `test`."""
        hits = test & self.valid
        if self.rows is None:
            return hits
        found = np.zeros(packets, np.bool_)
        found[self.rows[hits]] = True
        return found
