"""Transport counters: each confirms or contradicts the capture, or else makes a finding of its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Severity
from rdmascope.facts.ports import CounterChange
from rdmascope.identify.key import End
from rdmascope.tally.seen import Seen
from rdmascope.topics.evidence import counter_names as names
from rdmascope.topics.evidence import words
from rdmascope.topics.evidence.counter_names import Meaning
from rdmascope.topics.evidence.facts import EvidenceFacts
from rdmascope.units import duration

PAUSED_SHARE = 0.01  # of the time between two snapshots; lossless networks pause a little all day

_NAKS = (Seen.LOST_BEFORE_TAP, Seen.LOST_AFTER_TAP, Seen.LOST_SOMEWHERE, Seen.DAMAGE_NAKED, Seen.LATE_NAKED)
_TIMEOUTS = (Seen.TIMEOUT, Seen.SPURIOUS_TIMEOUT, Seen.ACK_LOST)
# What a capture counts one for one with the adapter.
_SEEN = {
    names.SEQUENCE_NAKS: _NAKS,
    names.TIMEOUTS: _TIMEOUTS,
    names.RETRIES: _TIMEOUTS,
    names.RNR_RECEIVED: (Seen.RNR,),
    names.RNR_SENT: (Seen.RNR,),
    names.REMOTE_ACCESS: (Seen.REMOTE_ACCESS,),
    names.INVALID_REQUEST: (Seen.INVALID_REQUEST,),
}
_STALLS = ("peer-silent", "mtu-blackhole", "roce-address-mismatch", "retransmit-livelock")
_FAILURES = ("peer-silent", "rnr-exhausted", "nak-remote-access", "nak-invalid-request", "nak-remote-operation")
# Other findings of a capture in which the same events show.
ALSO = {
    "packet-loss": ("reordering", "icrc-bad", "retransmit-livelock"),
    "retransmit-timeout": (*_STALLS, "ack-lost", "retransmit-spurious", "response-loss"),
    "packet-duplicate": ("ack-lost", "retransmit-spurious", "retransmit-timeout", "packet-loss", "response-loss"),
    "rnr-nak": ("rnr-exhausted",),
    "peer-silent": _STALLS,
    "completion-error": _FAILURES,
}
_ADVICE = {
    "packet-loss": "Look for discards and CRC errors on the switch ports and at the peers.",
    "retransmit-timeout": "Look for discards, CRC errors and long pauses along the path.",
    "peer-silent": "Find the peer in the application's log, and check that its process runs and its link is up.",
    "rnr-nak": "Have the receiving application post receives earlier, or more of them.",
    "rnr-exhausted": "Have the peer post receives before this host may send, or set rnr_retry to 7 (unlimited).",
    "pfc-pause": "Find the host that sends pauses, where tx_prio*_pause rises in `ethtool -S`.",
    "pfc-storm": "The host stopped taking packets. Look for PCIe errors or a hang in its `dmesg`.",
}

_Counted = tuple[CounterChange, Meaning]


def review_counters(facts: Facts, captured: Sequence[Finding]) -> Iterator[Finding]:
    """Adds to the capture's findings what the counters say of them, and yields the faults that the capture lacks."""
    evidence, capture = facts[EvidenceFacts], _Capture(facts, captured)
    missing = defaultdict(list)
    for change, meaning in _transport_counters(evidence.counters):
        if not change.change:
            capture.contradict(change, meaning)
        elif not capture.confirm(change, meaning):
            missing[meaning.code].append((change, meaning))
    for code, found in missing.items():
        yield _own_finding(evidence, code, sorted(found, key=lambda pair: -pair[0].change))


def _transport_counters(changes: Sequence[CounterChange]) -> Iterator[_Counted]:
    naks = {change.port: change.change for change in changes if change.name == "rcvd_seq_err"}
    for change in changes:
        if (meaning := words.meaning_of(change)) and meaning.code not in ("", "port-errors", "link-changed"):
            if meaning is names.RETRIES:
                change = replace(change, change=max(0, change.change - naks.get(change.port, 0)))
            yield change, meaning


class _Capture:
    def __init__(self, facts: Facts, findings: Sequence[Finding]) -> None:
        self._facts, self._remarks = facts, defaultdict[int, int](int)
        # The worst of each code: overall under None, and for each address.
        self._worst: dict[tuple[str, str | None], Finding] = {}
        self._has_lids = False
        for finding in sorted(findings, key=_harm):
            ends = facts.connections.by_id(finding.connection).ends if finding.connection else ()
            self._has_lids |= any(end.address.is_lid for end in ends)
            for address in (None, *(end.address.unmapped for end in ends)) if ends else (None, ""):
                self._worst[finding.code, address] = finding

    def _finding(self, change: CounterChange, codes: Sequence[str]) -> Finding | None:
        addresses = [*change.addresses, ""] if change.addresses and not self._has_lids else [None]
        found = (self._worst.get((code, address)) for code in codes for address in addresses)
        return min(filter(None, found), key=lambda finding: finding.severity.rank, default=None)

    def _shown(self, change: CounterChange, meaning: Meaning) -> int:
        def is_own(end: End) -> bool:
            return not change.addresses or self._has_lids or end.address.unmapped in change.addresses

        cases = self._facts.cases(*_SEEN.get(meaning, ()))
        return sum(it.evidence.count for it in cases if is_own(it.sender if meaning.side == "sender" else it.receiver))

    def _remark(self, finding: Finding, change: CounterChange, text: str) -> None:
        self._remarks[id(finding)] += 1
        if self._remarks[id(finding)] <= words.NAMED:
            finding.summary += f" {words.capitalised(text)}"
        finding.evidence = words.cited([*finding.evidence, *change.citations])

    def confirm(self, change: CounterChange, meaning: Meaning) -> bool:
        finding = self._finding(change, (meaning.code, *ALSO.get(meaning.code, ())))
        if not finding or finding.severity.rank > _severity(change, meaning).rank:
            return False
        shown, text = self._shown(change, meaning), f"{change.port.words} counted {words.amount(change, meaning)}"
        if shown == change.change:
            text += f", and the capture shows {({1: 'it', 2: 'both'}).get(shown, 'them all')}"
        elif 0 < shown < change.change:
            text += f", and the capture shows only {shown:,}: the rest were at other times or on other connections"
        elif shown:
            text += f", fewer than the {shown:,} in the capture"
        if meaning.code == finding.code and meaning.code in _FAILURES and not change.fell:
            finding.confidence = Confidence.PROVED
        self._remark(finding, change, f"{text}.")
        return True

    def contradict(self, change: CounterChange, meaning: Meaning) -> None:
        """Only the counters of a known address can: others may be of a host that is not in the capture."""
        is_comparable = change.addresses and not self._has_lids and meaning in (names.SEQUENCE_NAKS, names.RNR_RECEIVED)
        if is_comparable and (finding := self._finding(change, [meaning.code])) and self._shown(change, meaning):
            text = (
                f"But {change.port.words} counted no {meaning.noun} ({change.name}): either the NAKs never reached it, "
            )
            self._remark(finding, change, text + "or the snapshots are of another time.")


def _harm(finding: Finding) -> tuple[int, int, int, int]:
    """The greatest is the one that a report shows."""
    return -finding.severity.rank, finding.details.get("time_lost_ns") or 0, finding.count, -(finding.connection or 0)


def _severity(change: CounterChange, meaning: Meaning) -> Severity:
    return Severity.ERROR if meaning.code in _FAILURES else Severity.NOTE if meaning.minor else Severity.WARNING


def _paused_ns(evidence: EvidenceFacts, found: Sequence[_Counted]) -> int:
    """The longest time that one of them was paused, if that is much of the time between its snapshots."""
    twins = {(change.port, f"{change.name}_duration") for change, _ in found}
    times = (
        (1000 * change.change, change.end_ns - change.start_ns)
        for change in evidence.counters
        if (change.port, change.name) in twins and change.start_ns and change.end_ns
    )
    return max((paused for paused, span in times if paused > PAUSED_SHARE * span), default=0)


def _own_finding(evidence: EvidenceFacts, code: str, found: Sequence[_Counted]) -> Finding:
    first, meaning = found[0]
    severity = min((_severity(*pair) for pair in found), key=lambda severity: severity.rank)
    fell = any(change.fell for change, _ in found)
    texts = [f"{change.port.words} counted {words.amount(change, its)}" for change, its in found]
    summary = f"{words.capitalised(words.series(texts))}."
    if code.endswith("-pause") and (paused_ns := _paused_ns(evidence, found)):
        severity, summary = Severity.WARNING, f"{summary} The pauses lasted {duration(paused_ns)}."
    if not evidence.alone:
        summary += " The capture shows none of that: it was at another time, or on other connections."
    advice = _ADVICE.get(code, meaning.doc)
    if first.port.device:
        command = f"rdmascope capture -i {words.argument(first.port.device)} -w run.pcapng --duration 30s"
        when = "" if evidence.alone else " while it counts"
        advice = words.advice(
            f"{advice} A capture of that port{when} would name the connection", command, first.port.node
        )
    slow = {
        words.culprit_of(change.port, change.addresses)
        for change, its in found
        if its in (names.RNR_SENT, names.PAUSE_STORMS)
    }
    return Finding(
        code=code,
        severity=severity,
        confidence=Confidence.LIKELY if fell else Confidence.PROVED,
        # Both ends of a connection count the same loss.
        count=max(
            sum(change.change for change, its in found if its.side == side) for side in {it.side for _, it in found}
        ),
        evidence=words.cited(line for change, _ in found for line in change.citations),
        time_ns=first.start_ns,
        culprit=slow.pop() if len(slow) == 1 else None,
        victims=[who for it, its in found if its.side == "sender" and (who := words.culprit_of(it.port, it.addresses))],
        summary=summary + (f" {words.FELL}" if fell else ""),
        advice=advice,
        details={
            "counters": [it.port.to_dict() | {"name": it.name, "change": it.change} for it, _ in found[: words.CITED]]
        },
    )
