"""Where in the network loss, congestion and pauses come from, by what the flows that suffer have in common."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from rdmascope.facts.advice import PORT_ERRORS
from rdmascope.facts.finding import Confidence, Finding, Severity
from rdmascope.identify.address import Address
from rdmascope.runs.job.run import Run, RunFinding
from rdmascope.runs.job.shape import Pattern, address_order
from rdmascope.runs.job.tap import Path, Proof
from rdmascope.runs.pairs import Way
from rdmascope.units import counted
from rdmascope.wire.numbers import ROCE_PORT

BY_CHANCE = 0.001
TIMES_THE_OTHERS = 4
LEAST_LOSSES = 4
LEAST_NOTICES = 10
LEAST_SENDERS = 3
FULL = 0.7  # of a link
PORTS_NAMED = 8
_OF_LOSS = (
    "packet-loss",
    "retransmit-timeout",
    "response-loss",
    "ack-lost",
    "ecn-congestion",
    "host-loss",
    "path-loss",
)
_OF_PAUSES = ("pfc-pause", "link-pause", "pause-spreading")


def network_faults(run: Run, slow: Collection[str]) -> Iterator[RunFinding]:
    """`slow` are the hosts whose links are. What one finding explains is left out for the next."""
    losses = dict(run.losses)
    slowed = {way: proof for way, proof in run.slowed.items() if way[1] not in slow}
    for host, senders in _overloaded(run, losses, slowed).items():
        yield _incast(run, host, senders, losses, slowed)
        losses = {path: proof for path, proof in losses.items() if path[1] != host}
        slowed = {way: proof for way, proof in slowed.items() if way[1] != host}
    # Some adapters send a CNP with each NAK.
    lossy_ways = {path[:2] for path in losses}
    slowed = {way: proof for way, proof in slowed.items() if way not in lossy_ways}
    if ports := _bad_paths(run, losses):
        yield _path_loss(run, {path: losses.pop(path) for path in ports})
    while lossy := _lossy_host(run, losses):
        yield _host_loss(run, lossy, {path: losses.pop(path) for path in list(losses) if lossy in path[:2]})
    yield from _collisions(run, slowed)
    yield from _spreading(run, slow)


def _found(code: str, proofs: Iterable[Proof], headline: str, explains: dict[str, set[str]], **rest: Any) -> RunFinding:
    proofs = list(proofs)
    best = max(proofs)
    count = sum(proof.times for proof in proofs)
    finding = Finding(
        code=code, severity=Severity.WARNING, count=count, frames=best.frames, time_ns=best.time_ns or None, **rest
    )
    return RunFinding(finding=finding, file=best.file, headline=headline, explains=explains)


def _overloaded(run: Run, losses: Mapping[Path, Proof], slowed: Mapping[Way, Proof]) -> dict[str, set[str]]:
    """Receivers, with the senders that suffer."""
    lost: Counter[Way] = Counter()
    for path, proof in losses.items():
        lost[path[:2]] += proof.times
    senders = defaultdict(set)
    for source, target in (*lost, *slowed):
        senders[target].add(source)
    lost_from: Counter[str] = Counter()
    for (source, _), times in lost.items():
        lost_from[source] += times
    surplus: Counter[str] = Counter()
    for (source, target), traffic in run.traffic.items():
        surplus[target] += traffic.payload_bytes
        surplus[source] -= traffic.payload_bytes * 3 // 2
    found = {}
    for host, sources in senders.items():
        view, into = run.views.get(host), sum(lost[source, host] for source in sources)
        if len(sources) < 2 or lost_from[host] > into / 10:  # a full queue drops one way only
            continue
        if surplus[host] < 0:  # it sends about as much, as each host of an all-to-all does
            continue
        if view and view.conduct.receiving and not view.tap.is_mirror:
            rate = view.conduct.receiving
            is_full = view.conduct.senders >= 1.5 and rate.peak_bps >= FULL * _fastest_bps(run)
        else:
            is_full = len(sources) >= LEAST_SENDERS and all((source, host) in slowed for source in sources)
        notices = sum(slowed[source, host].times for source in sources if (source, host) in slowed)
        if is_full and notices + into >= LEAST_NOTICES:
            found[host] = sources
    # Where most receivers are congested, as in a busy all-to-all, none of them is the cause.
    receivers = {target for _, target in run.traffic}
    return found if len(found) <= max(1, len(receivers) // 4) else {}


def _fastest_bps(run: Run) -> int:
    rates = (rate for view in run.views.values() for rate in (view.conduct.sending, view.conduct.receiving) if rate)
    return max((rate.usual_bps for rate in rates), default=0)


def _incast(
    run: Run, address: str, senders: set[str], losses: Mapping[Path, Proof], slowed: Mapping[Way, Proof]
) -> RunFinding:
    host = run.host(address)
    lost = [proof for path, proof in losses.items() if path[1] == address]
    notices = [proof for way, proof in slowed.items() if way[1] == address]
    totals = {"loss episode": sum(p.times for p in lost), "mark or CNP": sum(p.times for p in notices)}
    harm = " and ".join(counted(n, noun, noun.replace("mark", "marks") + "s") for noun, n in totals.items() if n)
    return _found(
        "incast",
        lost or notices,
        f"{len(senders):,} senders overload {host}",
        {code: {address} for code in (*_OF_LOSS, "incast")} | dict.fromkeys(_OF_PAUSES[:2], senders),
        confidence=Confidence.PROVED if address in run.views else Confidence.LIKELY,
        summary=f"{run.listed(senders)} send to {host} at once, and together more than its link carries: {harm}.",
        advice=f"Stagger the senders or spread the receiving over more hosts. On the switch port of {host}, check the "
        "ECN thresholds, and that PFC covers this priority.",
        details={"senders": len(senders), "loss_episodes": totals["loss episode"]},
        culprit=address,
        victims=sorted(senders, key=address_order),
    )


def _bad_paths(run: Run, losses: Mapping[Path, Proof]) -> list[Path]:
    """Those that lose packets, if the other ports of the same hosts are too clean for chance."""
    ways = {path[:2] for path in losses}
    siblings = defaultdict(list)
    for path in run.packets.keys() | losses.keys():
        if path[:2] in ways:
            siblings[path[:2]].append(path)
    surprise, bad = 0.0, []
    for paths in siblings.values():
        lossy = [path for path in paths if path in losses]
        share = (1 + sum(run.packets[path] for path in lossy)) / (1 + sum(run.packets[path] for path in paths))
        # The chance that all the losses of these two hosts fall on some set of so few of their ports.
        times = sum(losses[path].times for path in lossy)
        surprise -= min(0, math.log(math.comb(len(paths), len(lossy))) + times * math.log(share))
        bad += lossy * (len(lossy) < len(paths))
    explained = sum(losses[path].times for path in bad) >= sum(proof.times for proof in losses.values()) / 2
    # Each pair of hosts adds a little surprise by chance alone.
    return sorted(bad) if explained and surprise > -math.log(BY_CHANCE) + len(siblings) / 2 else []


def _path_loss(run: Run, losses: Mapping[Path, Proof]) -> RunFinding:
    times, ways = sum(proof.times for proof in losses.values()), {path[:2] for path in losses}
    named = [f"{port} ({run.host(source)} to {run.host(target)})" for source, target, port in losses][:PORTS_NAMED]
    more = f", and {len(losses) - len(named):,} more" if len(losses) > len(named) else ""
    source, target, port = max(losses, key=losses.__getitem__)
    return _found(
        "path-loss",
        losses.values(),
        f"a link inside the fabric loses packets, on {counted(len(losses), 'flow')} that hash onto it",
        {code: {source for source, _ in ways} for code in _OF_LOSS},
        summary=f"Packets were lost {times:,} times on the UDP source ports {', '.join(named)}{more}, while other "
        "ports of the same hosts lost none. Switches choose the path by that port, so no host is at fault.",
        advice="Find the link that these flows share, by tracing each or with the switch's ECMP hash tool, and check "
        f"its FCS errors and optics. On {run.host(source)}: traceroute -U -p {ROCE_PORT} --sport={port} {target}",
        details={
            "ports": sorted({port for _, _, port in losses}),
            "paths": [dict(zip(("source", "destination", "port"), path, strict=True)) for path in losses],
            "loss_episodes": times,
        },
        victims=sorted({host for way in ways for host in way}, key=address_order),
    )


def _lossy_host(run: Run, losses: Mapping[Path, Proof]) -> str | None:
    lost: Counter[str] = Counter()
    with_peer: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (source, target, _), proof in losses.items():
        for host, peer in ((source, target), (target, source)):
            lost[host] += proof.times
            with_peer[host][peer] += proof.times
    if not lost:
        return None
    host, times = max(lost.items(), key=lambda item: (item[1], item[0]))
    own = sum(count for path, count in run.packets.items() if host in path[:2])
    others, others_lost = run.packets.total() - own, lost.total() // 2 - times
    # With one peer only, the fault may be the peer's or the path's.
    if times < LEAST_LOSSES or times - max(with_peer[host].values()) < max(1, times / 20) or not others or not own:
        return None
    share = own / (own + others)
    total = times + others_lost
    # Chernoff's bound, for so many of the losses falling on this host's share of the packets.
    surprise = times * math.log(times / total / share)
    surprise += others_lost * math.log(others_lost / total / (1 - share)) if others_lost else 0
    stands_out = times / own >= TIMES_THE_OTHERS * others_lost / others
    return host if stands_out and surprise > math.log(len(lost) / BY_CHANCE / 10) else None


def _host_loss(run: Run, address: str, losses: Mapping[Path, Proof]) -> RunFinding:
    host, times = run.host(address), sum(proof.times for proof in losses.values())
    peers = {peer for path in losses for peer in path[:2]} - {address}
    packets = sum(count for path, count in run.packets.items() if address in path[:2])
    return _found(
        "host-loss",
        losses.values(),
        f"the link of {host} loses packets: {times:,} times in {packets:,}",
        {code: {address} for code in (*_OF_LOSS, "incast")},
        summary=f"Packets to or from {host} were lost {times:,} times in {packets:,}, far more often than among the "
        f"other hosts. The loss follows this host, over {counted(len(peers), 'peer')} and "
        f"{counted(len(losses), 'flow')}.",
        advice="Look for FCS and symbol errors on its adapter and its switch port, and reseat or replace its cable. "
        f"On {host}: {'ibqueryerrors' if Address(address).is_lid else PORT_ERRORS}",
        details={"loss_episodes": times, "loss_rate": times / packets},
        culprit=address,
        victims=sorted(peers, key=address_order),
    )


def _collisions(run: Run, slowed: Mapping[Way, Proof]) -> Iterator[RunFinding]:
    senders = Counter(target for _, target in run.traffic)

    def has_room(host: str) -> bool:
        view = run.views.get(host)
        return senders[host] == 1 or bool(view and not view.tap.is_mirror and view.conduct.senders < 1.05)

    ways = {way: proof for way, proof in slowed.items() if proof.times >= LEAST_NOTICES and has_room(way[1])}
    meshed = {host for job in run.jobs if job.shape.pattern == Pattern.ALL_TO_ALL for host in job.shape.hosts}
    ways = {way: proof for way, proof in ways.items() if way[1] not in meshed}  # there, senders also meet at receivers
    if len({source for source, _ in ways}) < 2 or len({target for _, target in ways}) < 2:
        return
    named = ", ".join(f"{run.host(source)} to {run.host(target)}" for source, target in sorted(ways)[:PORTS_NAMED])
    yield _found(
        "path-collision",
        ways.values(),
        f"{len(ways):,} flows between distinct hosts slow each other on a link inside the fabric",
        {code: {source for source, _ in ways} for code in ("ecn-congestion", "path-collision")},
        confidence=Confidence.LIKELY,
        summary=f"Congestion slowed {len(ways):,} flows ({named}{', ...' * (len(ways) > PORTS_NAMED)}), although no "
        "other sender is in sight at their receivers. So the queue is on a link that they share inside the fabric.",
        advice="Spread each pair's traffic over more paths (NCCL_IB_QPS_PER_CONNECTION=4), turn on adaptive routing, "
        "or place the job's neighbours under one leaf switch.",
        details={"ports": sorted({path[2] for path in run.packets if path[:2] in ways})},
        victims=sorted({source for source, _ in ways}, key=address_order),
    )


def _spreading(run: Run, slow: Collection[str]) -> Iterator[RunFinding]:
    senders = defaultdict(set)
    for source, target in run.traffic:
        if source in run.paused:
            senders[target].add(source)
    if not senders:
        return
    hot, *rest = sorted(senders, key=lambda host: (host not in slow, -len(senders[host]), host))
    if hot not in slow and len(senders[hot]) < 2 * max((len(senders[host]) for host in rest), default=1):
        return
    ways = sorted((source, target) for target in rest for source in senders[target] if source != hot)
    if not ways:
        return
    victims, host = sorted({source for source, _ in ways}, key=address_order), run.host(hot)
    yield _found(
        "pause-spreading",
        (run.paused[victim] for victim in victims),
        f"pauses for traffic to {host} also stop {run.listed(victims)}",
        {code: {hot, *run.paused} for code in _OF_PAUSES},
        confidence=Confidence.LIKELY,
        summary=f"{host} cannot take what {run.listed(senders[hot])} send to it, so the fabric pauses them. The pauses "
        f"also stop {counted(len(ways), 'flow')} to other hosts, from {run.listed(victims)}.",
        advice=f"Look at the link and the receive path of {host}. Turn on ECN for this priority, so that only its "
        "senders slow down, before PFC acts.",
        details={"paused_hosts": sorted(run.paused, key=address_order)},
        culprit=hot,
        victims=victims,
    )
