"""Who works with whom, and in which pattern."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from rdmascope.identify.address import Address
from rdmascope.runs.pairs import Traffic, Way

BULK_SHARE = 0.05  # of the busiest way of its hosts; less is taken for control messages, such as clear-to-send
FULL_MESH = 0.9
MOST_RINGS = 8


class Pattern(StrEnum):
    RING = "ring"
    TREE = "tree"
    ALL_TO_ALL = "all-to-all"
    PIPELINE = "pipeline"
    OTHER = "other"


class Shape(NamedTuple):
    hosts: list[str]
    pattern: Pattern
    rings: list[list[str]]
    targets: dict[str, set[str]]  # for each host, those that it sends bulk data to
    sources: dict[str, set[str]]
    is_open_chain: bool  # one that goes out of sight, as a part of a ring does

    def peers(self, host: str) -> set[str]:
        return self.targets[host] | self.sources[host]


def address_order(host: str) -> tuple[int, str]:
    return Address(host).number, host


def shapes_of(traffic: Mapping[Way, Traffic], seen: Collection[str]) -> Iterator[Shape]:
    """`seen` are the hosts whose whole traffic some capture shows."""
    neighbours = defaultdict(set)
    busiest: defaultdict[str, int] = defaultdict(int)
    for way, one in traffic.items():
        if way[0] != way[1]:
            for host, peer in (way, way[::-1]):
                neighbours[host].add(peer)
                busiest[host] = max(busiest[host], one.payload_bytes)
    targets: dict[str, set[str]] = {host: set() for host in neighbours}
    sources: dict[str, set[str]] = {host: set() for host in neighbours}
    for (source, target), one in traffic.items():
        if source != target and one.payload_bytes >= BULK_SHARE * min(busiest[source], busiest[target]):
            targets[source].add(target)
            sources[target].add(source)
    placed: set[str] = set()
    for start in sorted(neighbours, key=address_order):
        if start not in placed:
            hosts = [start]
            placed.add(start)
            for host in hosts:
                hosts += neighbours[host] - placed
                placed |= neighbours[host]
            yield _classified(Shape(sorted(hosts, key=address_order), Pattern.OTHER, [], targets, sources, False), seen)


def _classified(shape: Shape, seen: Collection[str]) -> Shape:
    hosts, targets, sources = shape.hosts, shape.targets, shape.sources
    if len(hosts) < 3:
        return shape
    degrees = [len(shape.peers(host)) for host in hosts]
    watched = [host for host in hosts if host in seen] or hosts
    both_ways = all(targets[host] == sources[host] for host in hosts)
    if all(min(len(targets[host]), len(sources[host])) >= FULL_MESH * (len(hosts) - 1) for host in watched):
        # With one host in sight, a star is all that shows.
        return shape._replace(pattern=Pattern.ALL_TO_ALL) if len(watched) > 1 else shape
    if rings := _rings(shape):
        return shape._replace(pattern=Pattern.RING, rings=rings)
    if sum(degrees) != 2 * (len(hosts) - 1):
        return shape
    if max(degrees) > 2:
        # Clients of one server form a star, and need not wait for each other.
        return shape._replace(pattern=Pattern.TREE) if both_ways and max(degrees) < len(hosts) - 1 else shape
    one_way = all(len(targets[host]) <= 1 and len(sources[host]) <= 1 for host in hosts)
    if all(host in seen for host, degree in zip(hosts, degrees, strict=True) if degree == 1):
        return shape._replace(pattern=Pattern.PIPELINE) if one_way or both_ways else shape
    return shape._replace(is_open_chain=one_way)


def _rings(shape: Shape) -> list[list[str]]:
    """Rings through all hosts that together use every way once. The search gives up where they are too tangled."""
    count = len(shape.targets[shape.hosts[0]])
    if count > MOST_RINGS or any({len(shape.targets[h]), len(shape.sources[h])} != {count} for h in shape.hosts):
        return []
    left = {host: sorted(shape.targets[host], key=address_order) for host in shape.hosts}
    rings = []
    for _ in range(count):
        if not (ring := _ring(left, shape.hosts[0])):
            return []
        rings.append(ring)
        for host, following in zip(ring, [*ring[1:], ring[0]], strict=True):
            left[host].remove(following)
    return rings


def _ring(targets: Mapping[str, list[str]], start: str) -> list[str]:
    path, choices = {start: None}, [iter(targets[start])]
    for _ in range(50 * len(targets)):
        following = next(choices[-1], None)
        if following == start and len(path) == len(targets):
            return list(path)
        if following is None:
            path.popitem()
            choices.pop()
            if not choices:
                break
        elif following not in path:
            path[following] = None
            choices.append(iter(targets[following]))
    return []
