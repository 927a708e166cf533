"""One capture, boiled down to what judging a job needs. Only this leaves the process that read the file."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from rdmascope.analysis.one_pass import Analysis
from rdmascope.analysis.report import Report
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.errors import UntilDamage
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Finding
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.formats.framer import Quirk
from rdmascope.kernel.rows import Table
from rdmascope.pipeline import Stage
from rdmascope.reading import Decoding, decode_into
from rdmascope.runs.job.activity import Activity
from rdmascope.runs.job.bursts import BurstTracker
from rdmascope.runs.job.carries import Carries
from rdmascope.runs.job.conduct import Conduct, Rate, conduct_of, rate_of
from rdmascope.runs.pairs import Traffic, Way, traffic_of
from rdmascope.tally.seen import LOSSES, Seen
from rdmascope.topics.congestion.pausing import paused

MOST_FINDINGS = 500
MOST_HOSTS = 4096  # whose timing one mirror is asked for
LANDMARKS = 256
FEW_PEERS = 4
_LOSS_OF_ANY_KIND = (*LOSSES, Seen.TIMEOUT, Seen.DAMAGE_NAKED, Seen.RESPONSE_LOST)


class Proof(NamedTuple):
    """How often something happened, and where to see it."""

    times: int = 0
    file: str = ""
    frames: Sequence[int] = ()
    time_ns: int = 0

    def plus(self, other: "Proof") -> "Proof":
        """More of the same, in the same file."""
        return (self if self.times >= other.times else other)._replace(times=self.times + other.times)


Path = tuple[str, str, int]  # a way, and a UDP source port


@dataclass
class Tap:
    file: str
    capture: dict[str, Any]  # as in a report
    traffic: dict[Way, Traffic]
    findings: list[tuple[Finding, tuple[str, ...]]]  # each with its connection's hosts
    names: dict[str, str] = field(
        default_factory=dict
    )  # by address, of the hosts that have one: as sentences have them
    packets: dict[Path, int] = field(default_factory=dict)
    losses: dict[Path, Proof] = field(default_factory=dict)
    slowed: dict[Way, Proof] = field(default_factory=dict)  # by CNPs or congestion marks
    pauses: Proof = field(default_factory=Proof)
    ways: list[Way] = field(default_factory=list)  # by the number of their route
    is_mirror: bool = False  # no host takes part in all its traffic
    conduct: dict[str, Conduct] = field(default_factory=dict)  # of the hosts whose port it may show
    heard: dict[str, Rate] = field(default_factory=dict)  # what came from other hosts, where those are few
    landmarks: Ints = field(default_factory=lambda: np.empty((2, 0), np.int64))  # some packets' identities and times
    is_shortened: bool = False  # the timing is that of its last part


def read_tap(file: str, source: FileSource, decoding: Decoding, settings: Settings) -> tuple[Report, Tap]:
    """The usual analysis and the bursts, in one pass."""
    analysis, tracker = Analysis(settings), BurstTracker()

    def find_bursts(batches: list[Decoded]) -> list[Decoded]:
        for decoded in batches:
            tracker.observe(decoded)
        return batches

    with UntilDamage(lambda: analysis.packets) as reading:
        decode_into([Stage("bursts", find_bursts), *analysis.stages], source.batches(), decoding)
    report = analysis.finish(source.dropped(), source.quirks(), reading.damage)
    facts = report.facts
    findings = [(replace(one), _hosts_of(facts, one)) for one in report.findings[:MOST_FINDINGS]]
    tap = Tap(file, report.capture, traffic_of(row.to_dict() for row in report.rows()), findings)
    hosts = {host for way in tap.traffic for host in way}
    tap.names = {host: name for host in hosts if (name := facts.host(host)) != host}
    _add_troubles(tap, facts)
    if Quirk.NO_TIMES not in facts.capture.quirks:
        tap.ways = [(str(route.source), str(route.destination)) for route in tracker.routes]
        tap.is_shortened = bool(tracker.forgotten)
        add_timing(tap, tracker.bursts(), max(facts.capture.last_ns, source.ended_ns()))
    return report, tap


def _hosts_of(facts: Facts, finding: Finding) -> tuple[str, ...]:
    ends = facts.connections.by_id(finding.connection).ends if finding.connection else ()
    return tuple(sorted({str(end.address) for end in ends}))


def _add_troubles(tap: Tap, facts: Facts) -> None:
    flows = facts.connections.flows
    flows = flows[(flows["connection"] > 0) & (flows["sent"] + flows["response_bytes"] > 0)]
    paths, which = np.unique(flows["route"].astype(np.int64) << 16 | flows["port"], return_inverse=True)
    packets = np.bincount(which, np.where(flows["response_bytes"] > 0, flows["packets"], flows["sent"]))
    for path, count in zip(paths.tolist(), packets.tolist(), strict=True):
        route = facts.connections.route(path >> 16)
        tap.packets[str(route.source), str(route.destination), path & 0xFFFF] = int(count)
    for case in facts.cases(*_LOSS_OF_ANY_KIND):
        if case.stream and (flow := case.stream.backward if case.what == Seen.RESPONSE_LOST else case.stream.forward):
            lossy = str(flow.key.source), str(flow.key.destination), flow.port
            proof = Proof(case.evidence.count, tap.file, case.evidence.frames, case.evidence.first_ns)
            tap.losses[lossy] = tap.losses.get(lossy, Proof()).plus(proof)
    for case in facts.cases(Seen.CE, Seen.CNP):
        way = str(case.sender.address), str(case.receiver.address)
        way = way if case.what == Seen.CE else way[::-1]
        proof = Proof(case.evidence.count, tap.file, case.evidence.frames, case.evidence.first_ns)
        tap.slowed[way] = tap.slowed.get(way, Proof()).plus(proof)
    if stopped := paused(facts):
        first_ns = next((one.time_ns for one, _ in tap.findings if one.code in ("pfc-pause", "link-pause")), 0)
        tap.pauses = Proof(sum(pauses.count for _, pauses in stopped), tap.file, stopped[0][1].frames, first_ns or 0)


def add_timing(tap: Tap, bursts: Table, end_ns: int) -> None:
    """`tap.ways` names the routes of `bursts`."""
    resends = bursts["carries"] == Carries.RESENDS.value
    if bursts["packets"][resends].sum() > 0.4 * bursts["packets"].sum():  # a mirror that shows each packet twice
        bursts = bursts[~resends]
    if not len(bursts):
        return
    bursts = bursts.take(np.argsort(bursts["start_ns"], kind="stable"))  # indexing would copy member by member
    order = np.argsort(bursts["route"], kind="stable")
    used, first = np.unique(bursts["route"][order], return_index=True)
    sending: defaultdict[str, list[Ints]] = defaultdict(list)
    receiving: defaultdict[str, list[Ints]] = defaultdict(list)
    for route, rows in zip(used.tolist(), np.split(order, first[1:]), strict=True):
        sending[tap.ways[route][0]].append(rows)
        receiving[tap.ways[route][1]].append(rows)

    def of(rows: list[Ints]) -> Table:
        return bursts.take(np.sort(np.concatenate([order[:0], *rows])))

    hosts = set.intersection(*(set(tap.ways[route]) for route in used.tolist()))
    if not hosts:
        # A host that a mirror shows one way only may do anything out of its sight.
        tap.is_mirror, hosts = True, sending.keys() & receiving.keys()
    for host in sorted(hosts)[:MOST_HOSTS]:
        tap.conduct[host] = conduct_of(Activity(of(sending.get(host, [])), of(receiving.get(host, []))), end_ns)
    if len(others := sending.keys() - hosts) <= FEW_PEERS:
        tap.heard = {host: rate for host in sorted(others) if (rate := rate_of(of(sending[host])))}
    # Those with the lowest hashes, so that two captures of the same packets choose alike.
    fresh = bursts.compress(bursts["carries"] == Carries.REQUESTS.value)
    chosen = fresh[np.argsort(fresh["mark"] * 0x2545F4914F6CDD1D)[:LANDMARKS]]
    tap.landmarks = np.array([chosen["mark"], chosen["end_ns"]])
