"""What logs tell: the processes of a job, the work requests that failed, and the links that went down."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rdmascope.facts.finding import Finding
from rdmascope.facts.ports import Citation
from rdmascope.identify.address import Address

MAX_PROCESSES = MAX_FAILURES = MAX_OUTAGES = 1 << 17
MAX_QUEUE_PAIRS = 1 << 20


@dataclass(slots=True, eq=False)
class Process:
    host: str
    pid: int
    rank: int | None = None  # in its largest communicator
    ranks: int = 0  # the size of that
    shares_host: bool = False  # with other ranks, whose logs may be missing
    side_address: Address | None = None  # of NCCL's TCP channel, which may be on another network


class Failure(NamedTuple):
    """A completion with an error. Each library prints only some of these."""

    host: str  # that logged it; empty if the line does not say
    status: int | None  # None if the line was cut
    pid: int | None = None
    device: str = ""
    address: Address | None = None
    qpn: int | None = None
    peer_host: str = ""
    peer_side_address: Address | None = None
    peer_address: Address | None = None
    peer_qpn: int | None = None


class Accusation(NamedTuple):
    """What the logs alone make of some failures."""

    finding: Finding
    failures: Sequence[Failure]


class FailedCall(NamedTuple):
    """A call into libibverbs that NCCL cannot do without."""

    host: str
    function: str
    error: str


class Outage(NamedTuple):
    """A port that went down, or whose module failed."""

    host: str
    device: str
    number: int | None
    what: str
    is_sure: bool = True  # or else it may be part of a start-up


@dataclass(slots=True)
class Sightings:
    first: Citation
    when: str  # of the first, as its log wrote it
    count: int = 0


@dataclass
class Logged:
    processes: dict[tuple[str, int], Process] = field(default_factory=dict)
    queue_pairs: dict[tuple[Address, int], Process] = field(default_factory=dict)
    failures: dict[Failure, Sightings] = field(default_factory=dict)
    outages: dict[Outage, Sightings] = field(default_factory=dict)
    calls: dict[FailedCall, Sightings] = field(default_factory=dict)
    watchdog: Citation | None = None  # where PyTorch first says that a collective timed out
    lines: int = 0  # that told of a failure or an outage
    overflowed: bool = False

    def has_room(self, table: Collection[object], key: object, limit: int) -> bool:
        fits = len(table) < limit or key in table
        self.overflowed |= not fits
        return fits

    def process(self, host: str, pid: int) -> Process:
        process = self.processes.get((host, pid)) or Process(host, pid)
        if self.has_room(self.processes, (host, pid), MAX_PROCESSES):
            self.processes[host, pid] = process
        return process

    def add_failure(self, failure: Failure, citation: Citation, when: str = "") -> None:
        self.lines += 1
        if self.has_room(self.failures, failure, MAX_FAILURES):
            self.failures.setdefault(failure, Sightings(citation, when)).count += 1

    def add_call(self, call: FailedCall, citation: Citation, when: str) -> None:
        if self.has_room(self.calls, call, MAX_FAILURES):
            self.calls.setdefault(call, Sightings(citation, when)).count += 1

    def add_outage(self, outage: Outage, citation: Citation, when: str = "") -> None:
        self.lines += 1
        if self.has_room(self.outages, outage, MAX_OUTAGES):
            self.outages.setdefault(outage, Sightings(citation, when)).count += 1
