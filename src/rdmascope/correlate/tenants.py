"""Telling apart tenants that have the same addresses. A scope may change on the way, so shared packets link them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rdmascope.correlate.taps import FlowNumbers, SpooledCapture, sampled
from rdmascope.decode.found import Ints
from rdmascope.identify.key import scope_words

SAMPLED_PACKETS = 1 << 17
LEAST_SAMPLED_A_FLOW = 16
NEAR_TIE = 0.9


class Presence(NamedTuple):
    """Two hosts' traffic in one scope, at one tap."""

    tap: int
    hosts: int
    scope: int


Samples = dict[Presence, set[int]]  # identities


def separate_tenants(taps: Sequence[SpooledCapture], flows: FlowNumbers) -> None:
    """Gives each tenant flows and routes of its own, the same at every tap."""
    routes = flows.route_numbers()
    crowded = {hosts for tap in taps for hosts in _crowded_hosts(tap, routes)}
    if not crowded and not any(tap.has_tenant_keys for tap in taps):
        return
    presences = [_presences(number, tap, routes, crowded) for number, tap in enumerate(taps)]
    samples = _samples(taps, presences, len(flows))
    tenants = _tenants(samples)
    ways = defaultdict(set)
    for tap, of_keys in zip(taps, presences, strict=True):
        for key, presence in of_keys.items():
            if presence in tenants:
                ways[presence.hosts, tenants[presence]].add(routes[tap.flow_of_key[key]])
    counts = Counter(hosts for hosts, _ in ways)
    # A tenant that answers in another scope than it asks in looks like two, and its answers must still vouch for it.
    two_way = {hosts for (hosts, _), own in ways.items() if len(own) == 2}
    for tap, of_keys in zip(taps, presences, strict=True):
        numbers = tap.flow_of_key.copy()
        for key, presence in of_keys.items():
            if presence in tenants and counts[presence.hosts] > 1:
                flow = flows.in_tenant(int(numbers[key]), tenants[presence], own_route=presence.hosts in two_way)
                numbers[key], tap.scopes[flow] = flow, scope_words(presence.scope)
        tap.renumber(numbers)


def _crowded_hosts(tap: SpooledCapture, routes: Ints) -> list[int]:
    """The pairs of hosts that use several scopes in one direction."""
    keys, scopes = tap.scoped_keys()
    pairs = np.unique(routes[tap.flow_of_key[keys]] << 32 | scopes)
    names, counts = np.unique(pairs >> 32, return_counts=True)
    crowded: list[int] = (names[counts > 1] >> 1).tolist()
    return crowded


def _presences(number: int, tap: SpooledCapture, routes: Ints, crowded: set[int]) -> dict[int, Presence]:
    keys, scopes = tap.scoped_keys()
    rows = zip(keys.tolist(), (routes[tap.flow_of_key[keys]] >> 1).tolist(), scopes.tolist(), strict=True)
    return {key: Presence(number, hosts, scope) for key, hosts, scope in rows if hosts in crowded}


def _samples(taps: Sequence[SpooledCapture], presences: list[dict[int, Presence]], flows: int) -> Samples:
    packets = np.max([tap.flow_packets() for tap in taps], axis=0)
    shares = max(LEAST_SAMPLED_A_FLOW, SAMPLED_PACKETS // flows) / np.maximum(packets, 1)
    samples: Samples = {}
    for tap, of_keys in zip(taps, presences, strict=True):
        seen = np.zeros(len(tap.flow_of_key), np.bool_)
        for identities, keys in tap.scoped_packets():
            seen[keys] = True
            chosen = sampled(identities, shares[tap.flow_of_key[keys]])
            for identity, key in zip(identities[chosen].tolist(), keys[chosen].tolist(), strict=True):
                if key in of_keys:
                    samples.setdefault(of_keys[key], set()).add(identity)
        for key in of_keys.keys() & np.flatnonzero(seen).tolist():
            samples.setdefault(of_keys[key], set())
    return samples


def _tenants(samples: Samples) -> dict[Presence, int]:
    """A number from 1 for each. Those that are linked, directly or by way of another tap, have the same."""
    groups = {presence: [presence] for presence in sorted(samples)}
    places: defaultdict[int, defaultdict[int, list[Presence]]] = defaultdict(lambda: defaultdict(list))
    for presence in groups:
        places[presence.hosts][presence.tap].append(presence)
    for by_tap in places.values():
        for ours, theirs in combinations(by_tap.values(), 2):
            for one, other in _links(ours, theirs, samples):
                if groups[one] is not groups[other]:
                    groups[one] += groups[other]
                    groups.update(dict.fromkeys(groups[other], groups[one]))
    numbers: dict[Presence, int] = {}
    return {presence: numbers.setdefault(group[0], len(numbers) + 1) for presence, group in groups.items()}


def _links(ours: list[Presence], theirs: list[Presence], samples: Samples) -> Iterator[tuple[Presence, Presence]]:
    """Between two taps. Tenants may send equal packets, so the pair that shares the most claims them first."""
    holders = defaultdict(list)
    for other in theirs:
        for identity in samples[other]:
            holders[identity].append(other)
    shared = defaultdict(list)
    for one in ours:
        for identity in samples[one]:
            for other in holders.get(identity, ()):
                shared[one, other].append(identity)
    weights = {
        (one, other): len(some) / NEAR_TIE ** (one.scope == other.scope) for (one, other), some in shared.items()
    }
    claimed: defaultdict[Presence, set[int]] = defaultdict(set)
    tie_from: dict[Presence, float] = {}
    for (one, other), weight in sorted(weights.items(), key=lambda pair: (-pair[1], pair[0])):
        free = set(shared[one, other]) - claimed[one] - claimed[other]
        # Where the packets cannot decide, the tenants stay together: a wrong guess would invent losses.
        tied = all(weight >= tie_from.get(end, 0) for end in (one, other))
        if tied or 2 * len(free) > len(shared[one, other]):
            yield one, other
            for end in (one, other):
                claimed[end] |= free
                tie_from.setdefault(end, np.inf if one.scope == other.scope else NEAR_TIE * weight)
    # A tenant may have lost all its packets, in both directions.
    alone = {other.scope: other for other in theirs if other not in tie_from}
    yield from ((one, alone[one.scope]) for one in ours if one not in tie_from and one.scope in alone)
