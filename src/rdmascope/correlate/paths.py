"""From captures to a `Correlation`: compare every two taps, put them in order along each route, and judge."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import combinations

import numpy as np

from rdmascope.batch import Mask
from rdmascope.correlate.alignment import align
from rdmascope.correlate.comparison import Comparison
from rdmascope.correlate.evidence import (
    LossVerdicts,
    answered_in_vain,
    lost_at_the_opening,
    retried_at_the_opening,
    weigh,
)
from rdmascope.correlate.ranges import weigh_segments
from rdmascope.correlate.result import ClockDifference, Correlation, TapSummary, Unshared
from rdmascope.correlate.segments import Leg
from rdmascope.correlate.taps import FlowNumbers, SpooledCapture
from rdmascope.correlate.tenants import separate_tenants
from rdmascope.decode.found import Ints
from rdmascope.errors import RdmascopeError
from rdmascope.files.source import FileSource
from rdmascope.kernel.rows import Table
from rdmascope.reading import Decoding
from rdmascope.scratch import naming_scratch_failures
from rdmascope.units import printable


def correlate(sources: Sequence[FileSource], decoding: Decoding) -> Correlation:
    flows = FlowNumbers()
    with naming_scratch_failures(), ExitStack() as spools:
        # By name, so that not even a tie depends on the order of the arguments.
        ordered = sorted(sources, key=lambda source: str(source.paths[0]))
        taps = [
            SpooledCapture(source, decoding, flows, spools.enter_context(tempfile.TemporaryFile()))
            for source in ordered
        ]
        separate_tenants(taps, flows)
        comparisons = [
            Comparison(first, second, alignment, flows)
            for first, second in combinations(taps, 2)
            if (alignment := align(first, second))
        ]
        _refuse_strangers(taps, comparisons)
        by_route = defaultdict(list)
        for comparison in comparisons:
            for leg in _legs(comparison):
                by_route[leg.route].append(leg)
    legs = [leg for every in by_route.values() for leg in _consecutive(every)]
    missed = _missed(legs)
    reports = [leg.report(flows, bool(missed[leg.downstream] or leg.downstream.dropped)) for leg in legs]
    return Correlation(
        [TapSummary(t.name, t.packets, t.rdma_packets, t.dropped, missed[t], t.damage is None) for t in taps],
        list(_clocks(comparisons)),
        sorted((segment for segment, _ in reports), key=lambda one: (-one.lost, not one.eventful, -one.matched)),
        sorted(packet for _, lost in reports for packet in lost),
        list(_unshared(taps, flows)),
        next((tap.damage for tap in taps if tap.damage), None),
    )


def _refuse_strangers(taps: list[SpooledCapture], comparisons: list[Comparison]) -> None:
    for tap in sorted(taps, key=lambda tap: tap.rdma_packets > 0):
        if not any(tap in comparison.taps for comparison in comparisons):
            others = " or ".join(printable(other.name) for other in taps if other is not tap)
            cause = (
                "were they taken at the same time, on one path?"
                if tap.rdma_packets
                else "it holds no whole BTH, and no iWARP; sFlow samples cannot be matched"
            )
            raise tap.damage or RdmascopeError(f"{printable(tap.name)} has no traffic in common with {others}: {cause}")


def _by_route(routes: Ints) -> defaultdict[int, Ints]:
    order = np.argsort(routes, kind="stable")
    names, starts = np.unique(routes[order], return_index=True)
    return defaultdict(lambda: order[:0], zip(names.tolist(), np.split(order, starts[1:]), strict=False))


def _weighed(comparison: Comparison, side: int, onward: Mask) -> tuple[Table, LossVerdicts, Mask]:
    """The packets that the next tap lacks, the verdicts, and which of them passed before its first packet."""
    routes, upstream, first_shared = comparison.routes, comparison.taps[side], comparison.first_shared[side]
    early, later = (rows[onward[rows["flow"]]] for rows in (comparison.early[side], comparison.singles[side].rows))
    missing, count = np.concatenate([early, later]), len(early)
    verdicts = weigh(missing, upstream, routes)
    weigh_segments(missing, verdicts, upstream, comparison.tcp_backs)
    kept = np.ones(len(missing), np.bool_)
    kept[:count] = lost_at_the_opening(early, verdicts.take(slice(count)), first_shared, routes)
    kept[:count] |= retried_at_the_opening(early, upstream, first_shared, routes)
    answers = comparison.singles[1 - side].rows
    if (times := comparison.on_clock_of(side, answers["time"])) is not None:
        verdicts.arrived[answered_in_vain(missing, verdicts, answers, times, routes)] = True
    return missing[kept], verdicts.take(kept), np.flatnonzero(kept) < count


def _legs(comparison: Comparison) -> Iterator[Leg]:
    routes, timed = comparison.routes, _by_route(comparison.timed["route"])
    for side, way in enumerate((1, -1)):
        onward = comparison.ways[routes] == way  # by flow
        missing, evidence, early = _weighed(comparison, side, onward)
        # A QP that the next tap never saw took another path, unless its sender had to repeat every packet.
        elsewhere = np.bincount(missing["flow"][~evidence.repeated], minlength=len(routes)).astype(np.bool_)
        counted = np.flatnonzero((comparison.shared | ~elsewhere)[missing["flow"]])
        extra = comparison.singles[1 - side]
        extra = extra.take((onward & comparison.shared)[extra.rows["flow"]])
        gone, come = _by_route(routes[missing["flow"][counted]]), _by_route(routes[extra.rows["flow"]])
        for route in sorted({*gone, *np.flatnonzero((comparison.ways == way) & (comparison.matched > 0)).tolist()}):
            own, added, repeated = counted[gone[route]], extra.rows[come[route]], extra.repeated[come[route]]
            verdicts = evidence.lost[own], evidence.arrived[own], early[own]
            seen = added[repeated], added[~repeated], comparison.timed[timed[route]]
            yield Leg(comparison, route, missing[own], *verdicts, *seen)


def _consecutive(legs: list[Leg]) -> Iterator[Leg]:
    """Of one route's legs, those with no tap in between. A packet that a tap further on saw did arrive."""
    between = {(leg.upstream, leg.downstream): leg for leg in legs}
    taps = {tap for pair in between for tap in pair}
    for (start, end), leg in between.items():
        if any((start, tap) in between and (tap, end) in between for tap in taps):
            continue
        for tap in taps:
            if (onward := between.get((end, tap))) and (start, tap) in between:
                seen_later = np.concatenate([onward.missed_upstream["identity"], onward.duplicates["identity"]])
                also_missing = np.isin(leg.missing["frame"], between[start, tap].missing["frame"])
                leg.arrived = leg.arrived | np.isin(leg.missing["identity"], seen_later) & ~also_missing
        yield leg


def _missed(legs: list[Leg]) -> Counter[SpooledCapture]:
    """A tap in the middle is shown up from both sides, and each packet counts once."""
    identities = defaultdict(list)
    for leg in legs:
        identities[leg.downstream].append(leg.missing["identity"][leg.arrived])
        identities[leg.upstream].append(leg.missed_upstream["identity"])
    return Counter({tap: len(np.unique(np.concatenate(parts))) for tap, parts in identities.items()})


def _clocks(comparisons: list[Comparison]) -> Iterator[ClockDifference]:
    for comparison in comparisons:
        if (clock := comparison.clock) is not None:
            first, second = comparison.taps
            offset = second.origin_ns - first.origin_ns + round(clock.offset)
            yield ClockDifference(second.name, first.name, offset, clock.drift and round(clock.drift * 1e6, 3))


def _unshared(taps: list[SpooledCapture], flows: FlowNumbers) -> Iterator[Unshared]:
    packets, routes = np.stack([tap.flow_packets() for tap in taps]), flows.route_numbers()
    for flow in np.flatnonzero(np.count_nonzero(packets, axis=0) == 1).tolist():
        tap = taps[packets[:, flow].argmax()]
        _, source, destination = flows.routes[routes[flow]]
        yield Unshared(
            tap.name, source, destination, flows.qpns[flow], int(packets[:, flow].sum()), tap.scopes.get(flow)
        )
