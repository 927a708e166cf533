"""Ports whose error counters rose, and links that went down or run slowly, from MADs and files alike."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Severity
from rdmascope.facts.ports import ALL_PORTS, CounterChange, Link, Port
from rdmascope.facts.settings import Threshold
from rdmascope.topics.evidence import words
from rdmascope.topics.evidence.counter_names import DISCARDS, EARLIER_LINK, LINK_DOWNS, Meaning
from rdmascope.topics.evidence.facts import EvidenceFacts
from rdmascope.topics.evidence.links import below_peers
from rdmascope.units import counted, duration, printable

MINOR = Threshold("port-errors.minor", 10, "count", "Fewer symbol errors or dropped MADs than this are only a note")

_OUTAGE = "Check the cable, both modules and the switch's log"

_Counted = list[tuple[CounterChange, Meaning]]


def _by_port(facts: Facts, code: str) -> dict[Port, _Counted]:
    ports = defaultdict(list)
    for topic in facts.topics:
        for change in topic.counter_changes():
            if (change.change or change.saturated) and (meaning := words.meaning_of(change)) and meaning.code == code:
                name = change.port.node or facts[EvidenceFacts].names.get(str(change.port.lid))
                ports[change.port._replace(node=name)].append((change, meaning))
    singled_out = {port._replace(number=ALL_PORTS) for port in ports if port.number != ALL_PORTS}
    return {port: found for port, found in ports.items() if port not in singled_out}


def port_errors(facts: Facts) -> Iterator[Finding]:
    stuck = []
    for port, found in _by_port(facts, "port-errors").items():
        if risen := [pair for pair in found if pair[0].change]:
            yield _risen(facts, port, sorted(risen, key=lambda pair: -pair[0].change))
        else:
            stuck += [change for change, _ in found]
    if stuck:
        texts = [f"{change.name} of {change.port.words}" for change in stuck]
        yield Finding(
            code="port-errors",
            severity=Severity.NOTE,
            confidence=Confidence.CANNOT_TELL,
            count=len(stuck),
            frames=stuck[0].frames,
            evidence=words.cited(line for change in stuck for line in change.citations),
            summary=f"{counted(len(stuck), 'error counter is', 'error counters are')} saturated, so new errors would "
            f"not show: {words.series(texts)}.",
            advice=_reset_advice(stuck[0].port),
        )


def _reset_advice(port: Port) -> str:
    what = "Reset the counters, and read them again after a while"
    if port.lid or port.guid is not None:
        return words.advice(what, f"perfquery -R {words.fabric_port(port)}")
    return words.advice(what, f"perfquery -R -C {words.argument(port.device)} -P {port.number}", port.node)


def _error_advice(facts: Facts, port: Port, risen: _Counted) -> str:
    names, meanings = [change.name.lower() for change, _ in risen], {meaning for _, meaning in risen}
    of_ethtool, interface = risen[0][0].of_ethtool, words.argument(port.device or "INTERFACE")
    if meanings == {EARLIER_LINK}:
        return "The damage was done on an earlier link. Find the port with receive errors: ibqueryerrors"
    if meanings <= {DISCARDS, EARLIER_LINK} and of_ethtool:
        what = "The adapter ran out of buffers. Check that PFC covers RDMA's priority"
        return words.advice(what, f"mlnx_qos -i {interface}", port.node)
    if meanings <= {DISCARDS, EARLIER_LINK}:
        return words.link_advice("The port was congested or down. Check its state, and the host behind it", port)
    if "rx_oversize_pkts_phy" in names:
        return words.advice("Compare this port's MTU with its peers'", f"ip link show {interface}", port.node)
    if all(re.search("constraint|relay|dropped", name) for name in names):
        return "The link itself is sound. Check the subnet manager's partitions, routes and load."
    peer = _far_end(facts, port)
    what = f"Check both modules, and reseat or replace the cable{f' to {peer.words}' if peer else ''}"
    return words.link_advice(what, port, of_ethtool=of_ethtool)


def _risen(facts: Facts, port: Port, risen: _Counted) -> Finding:
    first, meanings = risen[0][0], {meaning for _, meaning in risen}
    is_minor = all(meaning.minor and change.change < facts.settings[MINOR] for change, meaning in risen)
    fell = any(change.fell and change.citations for change, _ in risen)
    span = f" in {duration(first.end_ns - first.start_ns)}" if first.start_ns and first.end_ns else ""
    summary = f"{port.words} counted {words.series([words.amount(*pair) for pair in risen], 4)}{span}."
    return Finding(
        code="port-errors",
        severity=Severity.NOTE if is_minor else Severity.WARNING,
        confidence=Confidence.LIKELY if fell else Confidence.PROVED,
        count=sum(change.change for change, _ in risen),
        frames=[frame for change, _ in risen for frame in change.frames],
        evidence=words.cited(line for change, _ in risen for line in change.citations),
        time_ns=first.start_ns,
        culprit=None if meanings == {EARLIER_LINK} else words.culprit_of(port, first.addresses),
        summary=words.capitalised(summary) + (f" {words.FELL}" if fell else ""),
        advice=_error_advice(facts, port, risen),
        details=port.to_dict() | {"counters": {change.name: change.change for change, _ in risen}},
    )


def _cables(facts: Facts) -> dict[tuple[int | None, int | None], Port]:
    pairs = (ends for topic in facts.topics for link in topic.links() for ends in (link.ends, link.ends[::-1]))
    return {(node, near.number): far for near, far in pairs for node in (near.lid, near.guid) if node}


def _far_end(facts: Facts, port: Port) -> Port | None:
    return facts.derived(_cables).get((port.lid or port.guid, port.number))


def link_changes(facts: Facts) -> Iterator[Finding]:
    told = set()
    for finding in (found for topic in facts.topics for found in _changed_links(topic.links())):
        ends = frozenset((end["lid"] or end["guid"], end["port"]) for end in finding.details["ends"])
        if ends not in told:  # a sweep and two tools may all list it
            told.add(ends)
            yield finding
    for port, found in _by_port(facts, "link-changed").items():
        change = found[0][0]
        yield Finding(
            code="link-changed",
            severity=Severity.WARNING,
            confidence=Confidence.LIKELY if change.fell else Confidence.PROVED,
            count=change.change,
            evidence=change.citations,
            time_ns=change.start_ns,
            culprit=words.culprit_of(port, change.addresses),
            summary=words.capitalised(f"{port.words} counted {words.amount(change, LINK_DOWNS)}.")
            + (f" {words.FELL}" if change.fell else ""),
            advice=words.link_advice(_OUTAGE, port, of_ethtool=True),
            details={"ends": [port.to_dict()]},
        )
    yield from _logged_outages(facts[EvidenceFacts])


def _changed_links(links: Sequence[Link]) -> Iterator[Finding]:
    for link in links:
        if link.went_down:
            yield _of_link(link, "went down", "Unless that was planned, check the cable and both ports")
        elif link.could_be:
            yield _of_link(link, f"runs at {link.rate}, and could run at {printable(link.could_be)}")
    for link, usual in below_peers(links):
        finding = _of_link(link, f"runs at {link.rate}, while most of its kind run at {usual}")
        # Older adapters and split cables are slower by design.
        is_odd = link.between_switches or link.lanes == 1
        finding.severity, finding.confidence = Severity.WARNING if is_odd else Severity.NOTE, Confidence.LIKELY
        yield finding


def _of_link(link: Link, what: str, remedy: str = "Reseat or replace the cable, and check both ports") -> Finding:
    one, other = link.ends
    return Finding(
        code="link-changed",
        severity=Severity.WARNING,
        frames=link.frames,
        evidence=link.citations,
        summary=f"The link between {one.words} and {other.words} {what}.",
        advice=words.link_advice(remedy, other if other.lid and not one.lid else one),
        details={
            "ends": [one.to_dict(), other.to_dict()],
            "down": link.went_down,
            "rate": link.rate if link.lanes else None,
        },
    )


def _logged_outages(evidence: EvidenceFacts) -> Iterator[Finding]:
    addresses: dict[str, list[str]] = defaultdict(list)
    for failure in evidence.logged.failures:
        addresses[failure.host] += filter(None, [failure.address])
    for address, name in evidence.names.items():
        addresses[name] = addresses[name] or [address]
    for outage, seen in evidence.logged.outages.items():
        port = Port(outage.host or None, outage.device, outage.number)
        when = f", first at {seen.when}" if seen.when and seen.count > 1 else f" at {seen.when}" if seen.when else ""
        yield Finding(
            code="link-changed",
            severity=Severity.WARNING if outage.is_sure else Severity.NOTE,
            confidence=Confidence.PROVED if outage.is_sure else Confidence.CANNOT_TELL,
            count=seen.count,
            evidence=[seen.first],
            culprit=words.culprit_of(port, addresses[outage.host] if outage.host else ()),
            summary=f"A log says that {port.words} {printable(outage.what)}{when}."
            + ("" if outage.is_sure else " A host logs the same when it starts."),
            advice=words.link_advice(_OUTAGE, port),
            details={"ends": [port.to_dict()], "down": outage.what == "went down"},
        )
