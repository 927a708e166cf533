"""Whom a set of timeouts points at. The host that logs one is a victim, and the peer that it names may log nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

MAX_SUSPECTS = 32

Pair = tuple[str, str]  # the host that logged, and the peer that it named; empty if unknown


class Suspicion(NamedTuple):
    host: str | None  # None if the lines single out no host
    pairs: set[Pair]
    later: set[Pair]  # of hosts that then timed out on one of its victims, which had exited


def suspicions(pairs: Collection[Pair], down: Collection[str]) -> Iterator[Suspicion]:
    """`down` has the hosts that logged their own port going down."""
    left, loggers = set(pairs), {logger for logger, _ in pairs}
    for _ in range(MAX_SUSPECTS):
        if not (host := _most_suspect(left, loggers, down)):
            break
        own = {pair for pair in left if host in pair}
        later = _following(own, left - own)
        left -= own | later
        yield Suspicion(host, own, later)
    if left:
        first = {pair for pair in left if pair[1] not in loggers} or left
        later = _following(first, left - first)
        yield Suspicion(None, left - later, later)


def _most_suspect(pairs: set[Pair], loggers: set[str], down: Collection[str]) -> str | None:
    accusers, accused = defaultdict(set), defaultdict(set)
    for logger, peer in pairs:
        if logger and peer and logger != peer:
            accusers[peer].add(logger)
            accused[logger].add(peer)
    scores = {}
    for host in {host for pair in pairs for host in pair if host}:
        weight = max(len(accusers[host]), len(accused[host]))
        if weight > 1 or host in down:
            scores[host] = host in down, host not in loggers, weight
    best = max(scores.values(), default=None)
    top = {host for host, score in scores.items() if score == best}
    # Two hosts that name each other, with as much against each, cannot be told apart.
    return min((host for host in top if host in down or not (accusers[host] | accused[host]) & top), default=None)


def _following(first: set[Pair], rest: set[Pair]) -> set[Pair]:
    by_peer = defaultdict(list)
    for pair in rest:
        by_peer[pair[1]].append(pair)
    found, failed = set(), [logger for logger, _ in first if logger]
    while failed:
        for pair in by_peer.pop(failed.pop(), ()):
            found.add(pair)
            failed += filter(None, pair[:1])
    return found
