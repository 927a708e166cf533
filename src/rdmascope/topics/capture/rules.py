"""Rules on the capture itself. They limit what every other finding can claim."""

from collections.abc import Iterator

import numpy as np

from rdmascope import units
from rdmascope.decode.found import Ints
from rdmascope.facts.capture import Unjudged
from rdmascope.facts.cases import count_of, frames_of, total_of
from rdmascope.facts.coverage import tap_misses_packets
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.followed import Limit
from rdmascope.formats.framer import Quirk
from rdmascope.tally.seen import Seen
from rdmascope.units import counted
from rdmascope.wire.opcodes import Transport


def no_rdma(facts: Facts) -> Iterator[Finding]:
    quality = facts.capture
    if quality.rdma_packets or quality.ultra_ethernet:
        return
    summary = f"None of the {counted(quality.packets, 'packet')} is RDMA, so this capture says nothing of its health."
    advice = (
        "An RDMA adapter's traffic bypasses its network interface. Capture on a switch's mirror port, or on the "
        "RDMA device, such as mlx5_0. To list this host's: rdmascope devices"
    )
    if facts.sampling:
        advice = "Enable sFlow on the switch ports that carry RoCE, or sample for longer. iWARP samples are not read."
    elif quality.stray_udp_ports:
        port, count = quality.stray_udp_ports.most_common(1)[0]
        if 4 * count > quality.stray_udp_ports.total():
            advice = f"{counted(count, 'packet')} to UDP port {port} look like RoCE v2: try --roce-port {port}."
    elif not quality.packets:
        summary = "The capture holds no packets."
    yield Finding(
        code="capture-no-rdma",
        severity=Severity.WARNING,
        summary=summary,
        advice=advice,
    )


_UNJUDGED = {
    Unjudged.CUT: (
        "were cut before the end of their BTH, AETH or MAD header",
        "Capture again with rdmascope's default snap length, or with tcpdump's -s 400.",
    ),
    Unjudged.NO_TRANSPORT: ("have no BTH", "Look at them with `rdmascope dump -V`."),
    Unjudged.VENDOR: (
        "have opcodes that no standard defines (the first is {opcode:#04x})",
        "Only the adapter's vendor can read these; look at its error counters instead.",
    ),
    Unjudged.MRC: (
        "have the opcodes of MRC (Multipath Reliable Connection), which is not decoded",
        "For MRC, use the adapter's own counters.",
    ),
    Unjudged.RD: (
        "are RD, whose PSNs are not followed",
        "Find NAKs with dump -Y 'aeth.syndrome >= 32'.",
    ),
    Unjudged.DC_CONNECT: (
        "connect or disconnect Mellanox DC, in a layout that is not published",
        "Many of these to one target with no answer mean that it is unreachable.",
    ),
    Unjudged.ULTRA_ETHERNET: (
        "use the port or protocol number of Ultra Ethernet, which is not decoded",
        "Read Ultra Ethernet with a Wireshark that has its UET dissector.",
    ),
}


def unjudged(facts: Facts) -> Iterator[Finding]:
    quality, untracked = facts.capture, facts.untracked
    if not (count := facts.unjudged_packets):
        return
    reasons = sorted(quality.unjudged.items(), key=lambda pair: -pair[1].count)
    clauses = [f"{some.count:,} {_UNJUDGED[reason][0].format(opcode=some.example)}" for reason, some in reasons]
    clauses += [f"{some.count:,} belong to more QPs than can be followed" for some in untracked]
    total = quality.rdma_packets + quality.ultra_ethernet
    # The first lines of each packet, pasted for their priorities, are no capture that went wrong.
    excerpt = Quirk.TEXT in quality.quirks and list(quality.unjudged) == [Unjudged.CUT]
    yield Finding(
        code="capture-unjudged",
        severity=Severity.WARNING if 2 * count > total and not excerpt else Severity.NOTE,
        confidence=Confidence.CANNOT_TELL,
        count=count,
        frames=[frame for some in (*quality.unjudged.values(), *untracked) for frame in some.frames],
        summary=f"{count:,} of {counted(total, 'RDMA packet')} could not be analysed, so a fault among them would "
        f"not show: {'; '.join(clauses)}.",
        advice=" ".join(_UNJUDGED[reason][1] for reason, _ in reasons) or "Analyse the capture in parts.",
        details={reason.name.lower(): some.count for reason, some in reasons},
    )


def loss(facts: Facts) -> Iterator[Finding]:
    proved, probable = facts.cases(Seen.MISSED), facts.cases(Seen.PROBABLY_MISSED)
    cases, dropped = proved + probable, facts.capture.dropped or 0
    if not cases and not dropped:
        return
    connections = len({case.connection for case in cases})
    sentences = [f"The capture reports {counted(dropped, 'packet')} dropped."] if dropped else []
    if cases:
        why = "the peer acknowledged them with no retransmission" if proved else "the sender never retransmitted them"
        sentences.append(
            f"It lacks {counted(total_of(cases), 'packet')} of {counted(connections, 'connection')}, "
            f"in {counted(count_of(cases), 'gap')}, that the network delivered: {why}."
        )
    yield Finding(
        code="capture-loss",
        severity=Severity.WARNING,
        confidence=Confidence.LIKELY if probable and not dropped else Confidence.PROVED,
        count=count_of(cases) or 1,
        frames=frames_of(cases),
        summary=" ".join(sentences).replace("It lacks", "It lacks" if dropped else "The capture lacks"),
        advice="This is not a network fault, but the counts are too low. Capture with a larger buffer (-B) or to a "
        "faster disk. On a switch, mirror fewer ports or use a faster mirror port.",
        details={"missing_psns": total_of(cases), "connections": connections, "dropped": facts.capture.dropped},
    )


def duplicate(facts: Facts) -> Iterator[Finding]:
    if cases := facts.cases(Seen.COPY):
        doubled = {case.connection for case in cases}
        resent = any(
            connection in doubled and stream.requests.recovery for connection, stream in facts.troubled_streams
        )
        resent |= facts.derived(tap_misses_packets)  # then it may have missed their NAK
        yield Finding(
            code="capture-duplicate",
            severity=Severity.NOTE,
            confidence=Confidence.LIKELY if resent else Confidence.PROVED,
            count=count_of(cases),
            frames=frames_of(cases),
            summary=f"The capture itself duplicates packets. The counts leave out {count_of(cases):,} of them."
            + (" Some of those may be retransmissions." if resent else ""),
            advice="Mirror one direction of each port, and avoid -i any on VLANs and bonds.",
            details={"copies": count_of(cases)},
        )


def _lone_flows(facts: Facts) -> Ints:
    """The rows of those that should have a peer in the capture, and have none; in the order of their connections."""
    connections, flows = facts.connections, facts.connections.flows
    alone = np.isin(flows["connection"], np.flatnonzero(connections.summed(flows["packets"] > 0) == 1) + 1)
    reliable = np.isin(flows["transport"], (Transport.RC, Transport.XRC, Transport.DC))
    never_answered = [
        stream.forward.serial
        for _, stream in facts.troubled_streams
        if stream.forward and stream.stuck and stream.stuck.at_first_psn
    ]
    advancing = (flows["messages"] > 1) & ~np.isin(flows["serial"], never_answered)
    rows = np.flatnonzero(alone & reliable & (flows["tied"] == 0) & ((flows["responses"] > 0) | advancing))
    return rows[np.argsort(flows["connection"][rows])]


def one_way(facts: Facts) -> Iterator[Finding]:
    if len(rows := _lone_flows(facts)):
        key = facts.connections.flow(int(rows[0])).key
        yield Finding(
            code="capture-one-way",
            severity=Severity.NOTE,
            confidence=Confidence.LIKELY,
            count=len(rows),
            frames=facts.connections.flows["first_frame"][rows].tolist(),
            summary=f"Only one direction of {counted(len(rows), 'connection')} is in the capture, first from "
            f"{facts.host(key.source)} to {facts.host(key.destination)}. Their latency and NAKs cannot be judged.",
            advice="Mirror both directions, or capture the other bond member or the ECMP return path too.",
        )


def truncated(facts: Facts) -> Iterator[Finding]:
    snapped, unreadable, short = facts.capture.snapped, facts.capture.unreadable, facts.cases(Seen.SHORT)
    if not (count := snapped.count + count_of(short)):
        return
    consequence = "Their sequence numbers still count, but their ICRCs cannot be checked."
    if unreadable.count:
        consequence = f"{unreadable.count:,} end inside their transport headers, so counts and findings may miss them."
    yield Finding(
        code="capture-truncated",
        severity=Severity.NOTE,
        count=count,
        frames=unreadable.frames or [*snapped.frames, *frames_of(short)],
        summary=f"The capture kept only the start of {counted(count, 'packet')}. {consequence}",
        advice="A snap length of 128 holds every data header, and 346 a whole CM message. "
        "The default of `rdmascope capture` keeps all that the analysis needs.",
        details={"headers_cut": unreadable.count},
    )


def clock(facts: Facts) -> Iterator[Finding]:
    backwards, speed = facts.capture.backwards, facts.settings.link_speed
    sentences, frames = [], list(backwards.frames)
    if backwards.count:
        longest = units.duration(backwards.total)
        sentences.append(f"Time runs backwards at {counted(backwards.count, 'packet')}, by up to {longest}.")
    flows = facts.connections.flows
    allowed_bytes = 1.1 * (speed or 0) / 8e9 * (flows["last_ns"] - flows["first_ns"])
    beyond = (flows["packets"] >= 100) & (flows["wire_bytes"] > allowed_bytes)
    too_fast = list(facts.connections.flows_where(beyond)) if speed else []
    if too_fast and speed:
        sentences.append(f"By the time stamps, {facts.host(too_fast[0].key.source)} sends over {units.speed(speed)}.")
        frames += [flow.first_frame for flow in too_fast]
    if sentences:
        yield Finding(
            code="capture-clock",
            severity=Severity.NOTE,
            count=backwards.count + len(too_fast),
            frames=frames,
            summary=" ".join(sentences),
            advice="The time stamps were taken in software. Distrust latencies of a few microseconds.",
            details={"longest_step_back_ns": backwards.total},
        )


def file_quirk(facts: Facts) -> Iterator[Finding]:
    if quirks := [quirk for quirk in facts.capture.quirks if quirk.is_odd]:
        yield Finding(
            code="capture-file-quirk",
            severity=Severity.NOTE,
            count=len(quirks),
            summary=f"The file is not quite what its header says: {'; '.join(quirks)}.",
            advice="What could be read was used. If packets are missing at the end, stop captures with Ctrl-C.",
        )


def limit(facts: Facts) -> Iterator[Finding]:
    limits = facts.limits
    if forgotten := facts.cases(Seen.BEYOND_MEMORY):
        packets = counted(count_of(forgotten), "packet")
        limits.append(Limit(f"{packets} counted as retransmitted may have filled old gaps.", frames_of(forgotten)))
    if sentences := [limit.sentence for limit in limits]:
        yield Finding(
            code="capture-limit",
            severity=Severity.WARNING,
            confidence=Confidence.CANNOT_TELL,
            count=len(sentences),
            frames=[frame for limit in limits for frame in limit.frames],
            summary=f"The capture holds more than rdmascope keeps in memory. {' '.join(sentences)}",
            advice="Split it by host or by time with dump -Y FILTER -w OUT, and analyse each part.",
        )


RULES = (
    Rule(
        code="capture-no-rdma",
        title="no RDMA in the capture",
        meaning="No packet is InfiniBand, RoCE, iWARP or Omni-Path. That is not a clean bill of health.",
        traps="RoCE v2 on another UDP port than 4791 needs --roce-port. iWARP needs its MPA exchange or three FPDUs.",
        checks="An adapter sends RDMA past the kernel, so tcpdump on its interface sees only the TCP set-up. "
        "Capture on the RDMA device or on a mirror port; `rdmascope devices` lists what is possible.",
        judge=no_rdma,
    ),
    Rule(
        code="capture-unjudged",
        title="traffic that could not be judged",
        meaning="RDMA packets that are not analysed: cut before the end of their BTH, AETH or MAD header; in RD, MRC "
        "or a vendor's opcodes; DC connects; or Ultra Ethernet. It is a warning if they are most of the RDMA packets, "
        "unless they are a hex dump that was cut short.",
        traps="The verdict covers only the other packets. The priority audit still reads packets that are cut short.",
        checks="The snap length. For a transport that is not decoded, the adapter's own counters.",
        judge=unjudged,
    ),
    Rule(
        code="capture-loss",
        title="packets missing from the capture",
        meaning="PSNs never appear, yet the peer acknowledged them with no retransmission; or the file's own drop "
        "counter is above zero. The capture lost these packets, and the network did not.",
        traps="A drop counter of zero proves nothing: ibdump and libpcap's RDMA sniffer never report drops. "
        "A packet that bypassed the capture point looks the same.",
        checks="A larger buffer (-B), a faster disk or --ring. -s 128 also helps, but cuts CM messages and calls. "
        "A mirror port drops when the mirrored directions together exceed its speed.",
        judge=loss,
        counts_resends=True,
    ),
    Rule(
        code="capture-duplicate",
        title="packets duplicated by the capture",
        meaning="A quarter or more of a direction's packets appear again within 5 ms, with no NAK or timeout. "
        "The duplicates are left out of every count but the capture's own.",
        traps="A mirror may start to duplicate at any time. A few isolated duplicates are `packet-duplicate` instead.",
        checks="Mirror either ingress or egress of each port. `-i any` shows a packet on both a VLAN and its parent.",
        judge=duplicate,
    ),
    Rule(
        code="capture-one-way",
        title="one direction missing",
        meaning="Requests advance, or responses appear, with no packet of that connection in the other direction.",
        traps="A sender that keeps retransmitting its first PSN is `peer-silent`, not this.",
        checks="The mirror's direction, the other member of a bond, and the return path under ECMP.",
        judge=one_way,
    ),
    Rule(
        code="capture-truncated",
        title="packets cut short by the capture",
        meaning="Fewer bytes were stored than were sent. Sizes come from the length fields, so counts stay right.",
        traps="These packets are not malformed. Their ICRC is unchecked, so corruption shows only as loss.",
        checks="A snap length of 128 holds the data headers. CM messages need 322, or 346 with IPv6 and a VLAN.",
        judge=truncated,
    ),
    Rule(
        code="capture-clock",
        title="unreliable time stamps",
        meaning="Time runs backwards between frames, or one QP appears to send faster than --link-speed.",
        traps="Captures from several queues or cores are slightly out of order, which does no harm.",
        checks="Use hardware time stamps where latencies of a few microseconds matter.",
        judge=clock,
    ),
    Rule(
        code="capture-file-quirk",
        title="an irregular file",
        meaning="Record lengths or time units contradict the file's header, or its last record is cut off.",
        traps="Old versions of opapacketcapture and ibdump write such files. Every whole packet is still used.",
        checks="Which tool wrote the file, and whether it was killed, or the file copied while it was being written.",
        judge=file_quirk,
    ),
    Rule(
        code="capture-limit",
        title="more than rdmascope can follow",
        meaning="The capture passed a limit on directions, CM exchanges or open packets, so some counts are uncertain.",
        traps="The limits stand above what real captures hold; the manual lists them.",
        checks="Split the capture by host or by time, and analyse each part.",
        judge=limit,
    ),
)
