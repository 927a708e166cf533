"""What the sFlow datagrams of a capture tell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from rdmascope.facts.capture import CaptureFacts
from rdmascope.identify.address import Address, Family
from rdmascope.identify.key import Route
from rdmascope.kernel.rows import Table
from rdmascope.tally.evidence import Evidence
from rdmascope.wire.fabric import Fabric


class Sighted(IntEnum):
    """What a row of the table counts. The comments say what its `detail` is."""

    TRAFFIC = 1  # a packed Priority
    NAK = 2  # its code
    RNR_NAK = 3
    CNP = 4
    CE = 5  # the DSCP
    DISCARD = 6  # the reason, and from bit 32 the output port
    SOURCE = 7  # all that one source sent, RDMA or not: the sub-agent, times two, plus one for drop reports


class Point(NamedTuple):
    """Where samples are taken."""

    agent: Address
    port: int  # an ifIndex, or 0

    @classmethod
    def of(cls, row: np.void) -> "Point":
        return cls(
            Address.of(int(row["agent_family"]), int(row["agent_high"]), int(row["agent_low"])), int(row["port"])
        )


def route_of(row: np.void) -> Route:
    family = Family(row["family"])
    ends = (Address.of(family, int(row[f"{end}_high"]), int(row[f"{end}_low"])) for end in ("source", "destination"))
    return Route(family, *ends)


def grouped(table: Table, names: Sequence[str]) -> tuple[Table, Table]:
    """The first row of each group that agrees in these members, and each row's group. Groups keep the rows' order."""
    order = np.lexsort([table[name] for name in names])
    opens = np.ones(len(table), np.bool_)
    opens[1:] = np.any([table[name][order][1:] != table[name][order][:-1] for name in names], axis=0)
    firsts = order[opens]
    groups = np.empty(len(table), np.intp)
    groups[order] = np.argsort(np.argsort(firsts))[np.cumsum(opens) - 1]
    return np.sort(firsts), groups


POINT = ("agent_family", "agent_high", "agent_low", "port")
ROUTE = ("family", "source_high", "source_low", "destination_high", "destination_low")
FLOW = (*ROUTE, "queue")
# The packets and the bytes are estimates, and the CNPs are those sampled.
SAMPLED_FLOW = np.dtype([(name, np.int64) for name in ("serial", "packets", "payload_bytes", "cnps")])
FEWEST_FOR_A_RATE = 20  # fewer samples do not show how long a flow lasted


def best_estimates(rows: Table, name: str, groups: Table) -> Table:
    """A member's sum for each group. Every port on a path samples the same packets, so the one with most counts."""
    pairs = groups * len(rows) + grouped(rows, POINT)[1]
    _, firsts, at_points = np.unique(pairs, return_index=True, return_inverse=True)
    sums, best = np.zeros(len(firsts), np.int64), np.zeros(groups.max(initial=-1) + 1, np.int64)
    np.add.at(sums, at_points, rows[name])
    np.maximum.at(best, groups[firsts], sums)
    return best


@dataclass(frozen=True, eq=False)
class SamplingFacts:
    datagrams: int
    damaged: Evidence  # datagrams
    cut: Evidence
    copies: int  # samples that came again, as they do for a second collector
    unread: int  # RDMA samples that end before their transport headers do, or have an unknown opcode
    rdma_samples: int
    rdma_estimated: int  # those, each times its rate
    fabrics: Sequence[Fabric]
    beside_rdma: bool  # the capture holds RDMA itself, so the samples make no connections
    rows: Table  # of `Tally` (transports/sflow/tally.pxd)
    frames: Table  # the first few of each of those
    flows: Table  # of `SAMPLED_FLOW`, by serial; empty unless it `stands_alone`

    def of(self, what: Sighted) -> Table:
        """Positions in `rows`."""
        return np.flatnonzero(self.rows["what"] == what)

    @property
    def cnps(self) -> int:
        return self.count(Sighted.CNP)

    def count(self, what: Sighted) -> int:
        return int(self.rows["count"][self.of(what)].sum())

    @property
    def stands_alone(self) -> bool:
        """Whether the capture's RDMA is these samples."""
        return self.rdma_samples > 0 and not self.beside_rdma

    def of_flow(self, serial: int) -> np.void:
        found: np.void = self.flows[self.flows["serial"].searchsorted(serial)]
        return found

    def counted_in(self, capture: CaptureFacts) -> CaptureFacts:
        if not self.stands_alone:
            return capture
        fabrics = sorted({*capture.fabrics, *self.fabrics})
        return replace(capture, rdma_packets=capture.rdma_packets + self.rdma_samples, fabrics=fabrics)

    @property
    def coverage(self) -> float | None:
        return self.rdma_samples / self.rdma_estimated if self.stands_alone else None
