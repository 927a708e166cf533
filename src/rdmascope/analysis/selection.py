"""From the packets that match a filter to the whole connections that they belong to.

Judging the matches alone would take every packet that the filter cut away for a lost one. An sFlow sample does not tell
which flow answers it, so it brings all the samples between its two hosts.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rdmascope.analysis.one_pass import Analysis
from rdmascope.batch import Mask
from rdmascope.connections.numbering import numbered
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.decode.sflow.samples import samples_in
from rdmascope.facts.connections import Connections
from rdmascope.facts.facts import Facts
from rdmascope.facts.rows import SERIALS_EACH
from rdmascope.facts.sampling import ROUTE, SamplingFacts, Sighted, grouped, route_of
from rdmascope.facts.settings import Settings
from rdmascope.facts.timing import accounts
from rdmascope.filter.evaluate import Filter
from rdmascope.identify.address import Address
from rdmascope.identify.key import NAMES_SOURCE, QUEUE_MASK, Route
from rdmascope.kernel.rows import Table
from rdmascope.transports.sflow.flows import with_tallies

Words = NDArray[np.uint64]

CM_CLASS = 7
_ODD = 0x9E3779B97F4A7C15
# The last that a packet has is the one that names its flow.
_SOURCES = ("ipv6.src", "grh.sgid", "ip.src", "lrh.slid")
_DESTINATIONS = ("ipv6.dst", "grh.dgid", "ip.dst", "lrh.dlid")


@dataclass(frozen=True)
class Selection:
    """A key is a hash of source, destination and QPN or TCP ports. Two that collide are only kept together."""

    matches: int
    connections: int
    of_connections: int
    kept_keys: Words
    other_keys: Words  # of the flows that are left out
    cm_frames: Ints
    has_management: bool
    # From the whole capture: the time accounts of the chosen flows, in the order of those flows' first frames.
    spent: Table
    first_frames: Ints
    link_bps: Sequence[int]  # for each transport
    host_pairs: Words  # whose sFlow samples stay

    def with_chosen_samples(self, facts: Facts) -> Facts:
        """One datagram holds the samples of many hosts, so the others are taken out after the pass."""
        if not (before := facts.sampling):
            return facts
        kept = _kept_tallies(before, self.host_pairs)
        transports = [
            with_tallies(own, kept, number * SERIALS_EACH) if own.sampling else own
            for number, own in enumerate(facts.connections.transports)
        ]
        after = next(own.sampling for own in transports if own.sampling)
        capture = replace(facts.capture, rdma_packets=0) if before.stands_alone else facts.capture
        return replace(facts, capture=after.counted_in(capture), connections=numbered(transports))

    def with_whole_accounts(self, facts: Facts) -> Facts:
        """A flow that shared its port with ones that were left out would seem to have been idle while they sent."""
        found = facts.connections
        flows = found.flows[_among(found.flows["first_frame"], self.first_frames) & (found.flows["packets"] > 0)]
        spent = self.spent[self.first_frames.searchsorted(flows["first_frame"])]
        spent["serial"] = flows["serial"]
        transports = [
            replace(own, spent=spent[spent["serial"] // SERIALS_EACH == number], link_bps=link_bps)
            for number, (own, link_bps) in enumerate(zip(found.transports, self.link_bps, strict=True))
        ]
        return replace(facts, connections=replace(found, transports=transports))

    def keeps(self, decoded: Decoded) -> Mask:
        """What is neither RDMA nor part of a flow stays, as pause frames do: it may explain the rest."""
        keys, (is_cm, is_management) = _packet_keys(decoded), _mads(decoded)
        kept: Mask = _among(keys, self.kept_keys) | ~(decoded.is_rdma | _among(keys, self.other_keys))
        kept[is_management] = self.has_management
        kept[is_cm] = _among(decoded.batch.frames["number"][is_cm], self.cm_frames)
        return kept


def select(batches: Iterable[Decoded], wanted: Filter, settings: Settings) -> Selection:
    """Follows the whole capture, as only that tells which flows and CM messages make one connection."""
    analysis, matches, has_management = Analysis(settings), 0, False
    keys, cm_frames = np.empty(0, np.uint64), [np.empty(0, np.int64)]
    host_pairs = keys
    for decoded in batches:
        analysis.feed(decoded)
        if samples := samples_in(decoded):
            matched = wanted.select(samples.packets.take(np.flatnonzero(samples.packets.is_rdma)))
            matches, host_pairs = matches + len(matched), np.union1d(host_pairs, _packet_pairs(matched))
            decoded = decoded.take(np.setdiff1d(np.arange(len(decoded)), samples.datagrams))
        if len(matched := wanted.select(decoded)):
            host_pairs = np.union1d(host_pairs, _packet_pairs(matched))
            is_cm, is_management = _mads(matched)
            matches += len(matched)
            has_management |= bool(is_management.any())
            keys = np.union1d(keys, _packet_keys(matched)[~(is_cm | is_management)])
            cm_frames.append(matched.batch.frames["number"][is_cm].astype(np.int64))

    facts = analysis.finish().facts
    found = facts.connections
    exchanges, frames = _cm_messages(found)
    owners, flow_keys = found.exchange_connections, _flow_keys(found)
    chosen_exchanges = np.isin(np.arange(len(owners)), exchanges[np.isin(frames, np.concatenate(cm_frames))])
    ids, chosen = found.flows["connection"], np.zeros(len(found) + 1, np.bool_)
    chosen[owners[chosen_exchanges]] = True
    while True:  # a key may serve several connections, as UD's and a reused QPN's do
        chosen[ids[np.isin(flow_keys, keys)]], chosen[0] = True, False
        if len(wider := np.union1d(keys, flow_keys[chosen[ids]])) == len(keys):
            break
        keys = wider
    if facts.samples:
        pairs = _route_pairs([found.route(number) for number in found.flows["route"].tolist()])
        chosen[ids[_among(pairs, host_pairs)]], chosen[0] = True, False
    kept_frames = np.unique(frames[(chosen_exchanges | chosen[owners])[exchanges]])
    spent, rows = accounts(facts)
    places = np.flatnonzero(chosen[ids[rows]])
    places = places[np.argsort(found.flows["first_frame"][rows[places]])]
    return Selection(
        matches=matches,
        connections=int(chosen.sum()),
        of_connections=len(found),
        kept_keys=keys,
        other_keys=np.setdiff1d(flow_keys, keys),
        cm_frames=kept_frames,
        has_management=has_management,
        spent=spent[places],
        first_frames=found.flows["first_frame"][rows[places]],
        link_bps=[own.link_bps for own in found.transports],
        host_pairs=host_pairs,
    )


def _kept_tallies(sampling: SamplingFacts, host_pairs: Words) -> Mask:
    firsts, groups = grouped(sampling.rows, ROUTE)
    pairs = _route_pairs([route_of(row) for row in sampling.rows[firsts]])
    kept: Mask = _among(pairs, host_pairs)[groups] | (sampling.rows["what"] == Sighted.SOURCE)
    return kept


def _among(values: Words | Ints, ordered: Words | Ints) -> Mask:
    """Unlike `np.isin`, this does not sort them anew for each batch."""
    alike = values.astype(ordered.dtype, copy=False)
    return ordered.searchsorted(alike, "right") > ordered.searchsorted(alike)


def _mads(decoded: Decoded) -> tuple[Mask, Mask]:
    """Those of the CM, and all others."""
    classes = decoded.column("mad.mgmtclass")
    is_cm = classes.any_per_packet(classes.values == CM_CLASS, len(decoded))
    return is_cm, classes.any_per_packet(classes.valid, len(decoded)) & ~is_cm


def _cm_messages(found: Connections) -> tuple[Ints, Ints]:
    """For each, the row of its exchange, and its frame."""
    pairs = [(row, sent.frame) for row in range(len(found.exchanges)) for sent in found.exchange(row).messages]
    rows, frames = np.array(pairs, np.int64).reshape(-1, 2).T
    return rows, frames


def _mixed(one: Words, other: Words) -> Words:
    return (one ^ one >> np.uint64(29)) * np.uint64(_ODD) + other


def _pairs(one: Words, other: Words) -> Words:
    return _mixed(np.minimum(one, other), np.maximum(one, other))


def _packet_pairs(decoded: Decoded) -> Words:
    return _pairs(_words(decoded, _SOURCES), _words(decoded, _DESTINATIONS))


def _route_pairs(routes: Sequence[Route]) -> Words:
    return _pairs(_address_words(it.source for it in routes), _address_words(it.destination for it in routes))


def _packet_keys(decoded: Decoded) -> Words:
    ports = (
        _words(decoded, ["tcp.dstport"]) | _words(decoded, ["tcp.srcport"]) << np.uint64(24) | np.uint64(NAMES_SOURCE)
    )
    queues = np.where(decoded.layers["bth"] >= 0, _words(decoded, ["bth.destqp"]), ports)
    return _mixed(_mixed(_words(decoded, _SOURCES), _words(decoded, _DESTINATIONS)), queues)


def _words(decoded: Decoded, fields: Iterable[str]) -> Words:
    words = np.zeros(len(decoded), np.uint64)
    for column in map(decoded.column, fields):
        values = column.values[column.valid]
        if column.lengths is not None:
            halves = decoded.batch.data[values.astype(np.intp)[:, None] + np.arange(16)].view(">u8").astype(np.uint64)
            values = _mixed(halves[:, 0], halves[:, 1])
        words[column.valid if column.rows is None else column.rows[column.valid]] = values
    return words


def _address_words(addresses: Iterable[Address]) -> Words:
    halves = np.array([divmod(address.number, 2**64) for address in addresses], np.uint64).reshape(-1, 2)
    return _mixed(halves[:, 0], halves[:, 1])


def _flow_keys(found: Connections) -> Words:
    numbers, which = np.unique(found.flows["route"], return_inverse=True)
    routes = [found.route(number) for number in numbers.tolist()]
    sources = _address_words(route.source for route in routes)
    destinations = _address_words(route.destination for route in routes)
    over_tcp = np.array([own.dialect.queue == "tcp.dstport" for own in found.transports])
    words = found.flows["queue"]
    queues = np.where(over_tcp[found.flows["serial"] // SERIALS_EACH], words, words & QUEUE_MASK)
    return _mixed(_mixed(sources, destinations)[which], queues.astype(np.uint64))
