"""Which process and rank is behind each end of a captured connection."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rdmascope.facts.connections import Connections
from rdmascope.facts.ports import Owner
from rdmascope.identify.address import Address
from rdmascope.identify.key import QUEUE_MASK, End
from rdmascope.topics.evidence.logged import Logged, Process
from rdmascope.topics.evidence.origins import Origin
from rdmascope.topics.evidence.readers.names import QueuePair

_Listed = Sequence[tuple[Origin, QueuePair]]


def owners(connections: Connections, names: Mapping[str, str], logged: Logged, listed: _Listed) -> dict[End, Owner]:
    """Addresses are unmapped. An end without a QPN stands for every QP of its address."""
    by_host = defaultdict(list)
    for process in logged.processes.values():
        by_host[process.host].append(process)
    found = {
        End(Address(address), None): _owner(processes[0])
        for address, host in names.items()
        if len(processes := by_host.get(host, [])) == 1 and not processes[0].shares_host
    }
    found |= {End(*key): _owner(process) for key, process in logged.queue_pairs.items()}
    for end, origin, pair in _captured(connections, listed):
        host = origin.host or names.get(end.address)
        ranked = logged.processes.get((host or "", pair.pid or 0))
        known = found.get(end) or (found.get(End(end.address, None)) if pair.pid else None) or Owner()
        process_words = f"{pair.command} pid {pair.pid}" if pair.pid else pair.command
        is_same = known.process == f"pid {pair.pid}"
        found[end] = Owner(host, process_words or None, ranked.rank if ranked else known.rank if is_same else None)
    return found


def _owner(process: Process) -> Owner:
    return Owner(process.host, f"pid {process.pid}", process.rank)


def _captured(connections: Connections, listed: _Listed) -> Iterator[tuple[End, Origin, QueuePair]]:
    """`rdma res` prints no address, so a QP is found by both QPNs, and only if just one end of the capture fits."""
    if not listed:
        return
    ends = defaultdict(set)
    named = np.isin(connections.flows["queue"] & QUEUE_MASK, [qpn for _, pair in listed for qpn in pair[:2]])
    for connection in connections.with_flows(named):
        for end, other in (connection.ends, connection.ends[::-1]):
            ends[end.qpn, other.qpn].add(End(end.address.unmapped, end.qpn))
    for origin, pair in listed:
        own = {gid.address for gid in origin.gids}
        fitting = [end for end in ends.get((pair.qpn, pair.peer_qpn), ()) if not own or end.address in own | _lids(end)]
        if len(fitting) == 1:
            yield fitting[0], origin, pair


def _lids(end: End) -> set[Address]:
    """A table of GIDs cannot rule out a LID."""
    return {end.address} if end.address.is_lid else set()
