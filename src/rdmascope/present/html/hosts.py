"""What passed between hosts, as a matrix for each figure, and each host's totals."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from rdmascope import units
from rdmascope.analysis.hosts import amounts
from rdmascope.analysis.report import Report
from rdmascope.decode.found import Ints
from rdmascope.facts.facts import Facts
from rdmascope.identify.address import Address
from rdmascope.present.html.page import Cell, Columns, Grid, figure, grid

MATRIX_HOSTS = 20


class Measure(NamedTuple):
    figure: str  # of `hosts` in the JSON report
    title: str  # also that of its column of connections
    meaning: str
    show: Callable[[Any], str] = "{:,}".format


# The most telling first.
MEASURES = (
    Measure("time_lost_ns", "Time lost", "Waiting for recovery or the receiver, summed over QPs.", units.duration),
    Measure("losses", "Losses", "Loss events. One may cost several packets."),
    Measure("ce_marks", "CE marks", "Packets that a switch marked as congested (CE or FECN)."),
    Measure("cnps", "CNPs", "Congestion notifications. They run against the data that they slow down."),
    Measure("payload_bytes", "Payload", "Without retransmissions.", units.size),
)


class Matrix(NamedTuple):
    hosts: list[str]  # their names
    layers: dict[Measure, list[list[int | None]]]  # by sender, then by receiver; None where no packet passed
    most: dict[Measure, int]
    total_hosts: int
    pairs: Ints  # for each connection, the `pair` of its hosts' places; -1 if the matrix lacks one
    connections: Mapping[int, int]  # how many each pair has

    @staticmethod
    def pair(one: int, other: int) -> int:
        return min(one, other) * MATRIX_HOSTS + max(one, other)


def _pairs(facts: Facts, places: Mapping[str, int]) -> Ints:
    connections = facts.connections
    numbers, which = np.unique(connections.flows["route"][connections.rows["opener"]], return_inverse=True)
    ends = ((route.source, route.destination) for route in map(connections.route, numbers.tolist()))
    pairs = [
        Matrix.pair(places[one], places[other]) if one in places and other in places else -1 for one, other in ends
    ]
    return np.array(pairs, np.int64)[which]


def _most_telling(sums: Mapping[str, Counter[tuple[str, str]]], blamed: list[str]) -> list[str]:
    """Hosts come in by pairs, so that the worst cell of each figure is in the matrix. Then come the busiest."""
    worst = [sums[measure.figure].most_common(MATRIX_HOSTS**2) for measure in MEASURES]
    pairs = [*(cell for cells in worst for cell in cells[:1]), *(cell for cells in worst for cell in cells)]
    hosts = [host for pair, _ in (*pairs, *sums["packets"].most_common(MATRIX_HOSTS**2)) for host in pair]
    first = 2 * sum(map(bool, worst))
    return list(dict.fromkeys([*hosts[:first], *blamed, *hosts[first:]]))[:MATRIX_HOSTS]


def matrix(report: Report) -> Matrix:
    facts = report.facts
    sums: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for source, destination, name, amount in amounts(facts):
        if amount:
            sums[name][source, destination] += amount
    talked = {pair for cells in sums.values() for pair in cells}
    every = {host for pair in talked for host in pair}
    blamed = [finding.culprit for finding in report.findings if finding.culprit in every]
    hosts = sorted(_most_telling(sums, blamed), key=lambda host: Address(host).number)
    measures = [measure for measure in MEASURES if sums[measure.figure]] or [MEASURES[-1]]
    layers = {
        measure: [[sums[measure.figure][one, to] if (one, to) in talked else None for to in hosts] for one in hosts]
        for measure in measures
    }
    most = {measure: max(sums[measure.figure].values(), default=1) for measure in measures}
    pairs = _pairs(facts, {host: place for place, host in enumerate(hosts)})
    return Matrix(list(map(facts.host, hosts)), layers, most, len(every), pairs, Counter(pairs.tolist()))


def table(report: Report, blame: Mapping[str, Mapping[str, str]]) -> Grid:
    """`blame` has, for each culprit, the ids of its findings by code."""

    def column(side: str, name: str, show: Callable[[Any], str] = "{:,}".format) -> Callable[[Any], Cell]:
        return lambda host: figure(host[side][name] or None, show)

    def culprit_of(host: Mapping[str, Any]) -> Cell:
        own = blame.get(host["address"], {})
        return Cell(", ".join(own) or "-", links=list(own.items()))

    columns: Columns = {
        "Host": lambda host: report.facts.host(host["address"]),
        "Culprit of": culprit_of,
        "Payload sent": column("sent", "payload_bytes", units.size),
        "Payload received": column("received", "payload_bytes", units.size),
        "Losses from it": column("sent", "losses"),
        "Losses to it": column("received", "losses"),
        "Time lost sending": column("sent", "time_lost_ns", units.duration),
        "Time lost receiving": column("received", "time_lost_ns", units.duration),
        "CE marks from it": column("sent", "ce_marks"),
        "CE marks to it": column("received", "ce_marks"),
        "CNPs sent": column("sent", "cnps"),
        "CNPs received": column("received", "cnps"),
        "Paused for": column("sent", "paused_ns", units.duration),
    }

    def harm(host: Mapping[str, Any]) -> tuple[bool, int]:
        return host["address"] not in blame, -host["sent"]["time_lost_ns"] - host["received"]["time_lost_ns"]

    return grid(columns, sorted(report.hosts, key=harm)).without_empty_columns()
