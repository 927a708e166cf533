"""Host names for addresses, from all files together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from rdmascope.identify.address import Address
from rdmascope.topics.evidence.logged import Failure, Logged, Sightings
from rdmascope.topics.evidence.origins import Origin


def without_cut_addresses(logged: Logged) -> Logged:
    """A line that was cut inside 192.0.2.101 ends in a good address, 192.0.2.1. Other lines of that peer show it."""
    told = defaultdict(set)
    for failure in logged.failures:
        if failure.peer_side_address and failure.peer_address:
            told[failure.peer_side_address].add(failure.peer_address)
    failures: dict[Failure, Sightings] = {}
    for failure, seen in logged.failures.items():
        if failure.peer_side_address and (address := failure.peer_address) and not failure.device:
            longer = (other for other in told[failure.peer_side_address] if other.startswith(address))
            failure = failure._replace(peer_address=max(longer, key=len))
        failures.setdefault(failure, replace(seen, count=0)).count += seen.count
    return replace(logged, failures=failures)


def host_names(listed: Mapping[Address, str], origins: Sequence[Origin], logged: Logged) -> dict[str, str]:
    """What a host calls itself comes before what a list calls one of its ports, such as gpu3-ib0."""
    names = {str(address): name for address, name in listed.items()}
    for origin in origins:
        if name := next((names[gid.address] for gid in origin.gids if gid.address in names), None):
            for gid in origin.gids:
                names.setdefault(gid.address, name)
    names |= _undisputed(_own_addresses(origins, logged))
    peers = (
        (failure.peer_address, names[failure.peer_side_address])
        for failure in logged.failures
        if failure.peer_address and failure.peer_side_address and failure.peer_side_address in names
    )
    return _undisputed(peers) | names


def _own_addresses(origins: Sequence[Origin], logged: Logged) -> Iterator[tuple[Address, str]]:
    yield from ((gid.address, origin.host) for origin in origins if origin.host for gid in origin.gids)
    yield from ((it.side_address, it.host) for it in logged.processes.values() if it.side_address)
    yield from ((address, process.host) for (address, _), process in logged.queue_pairs.items())
    yield from ((failure.address, failure.host) for failure in logged.failures if failure.address and failure.host)


def _undisputed(claims: Iterator[tuple[Address, str]]) -> dict[str, str]:
    """Containers on different hosts may all have the same private address."""
    hosts = defaultdict(set)
    for address, host in claims:
        hosts[address].add(host)
    return {address: some.pop() for address, some in hosts.items() if len(some) == 1}
