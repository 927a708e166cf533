"""Rules on iWARP's own faults. Its loss, timeouts and silent peers are judged with those of RoCE."""

from collections.abc import Iterator

from rdmascope.facts.cases import count_of, direction, finding_from, times, total_of
from rdmascope.facts.facts import Case, Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.settings import Threshold
from rdmascope.tally.seen import Seen
from rdmascope.topics.iwarp.wording import reword
from rdmascope.units import counted, duration, size
from rdmascope.wire.iwarp import Termination

CLOSED_TIME = Threshold("iwarp-zero-window.min", 10e6, "duration", "A window that is closed for less is only a note")
CLOSED_SHARE = Threshold("iwarp-zero-window.share", 0.05, "share", "So is one closed for less of the connection's time")

_STAG = (
    "Check the STag, offset and length that {asker} uses against the memory that {finder} registered, and its rights."
)
_ADVICE = {
    (0, 1): _STAG,
    (1, 1): _STAG,
    (1, 2, 2): "Post receives on {finder} before {asker} may send, and large enough: iWARP does not wait for one.",
    (1, 2, 5): "Post larger receive buffers on {finder}, or send shorter messages from {asker}.",
    (
        2,
        0,
        2,
    ): "Bytes changed on the way, past TCP's checksum. Look for a faulty switch, adapter or memory on the path.",
    (2, 0, 6): "Raise responder_resources on {finder}, or lower initiator_depth on {asker}.",
    (2, 0, 7): "The two adapters disagree on the ready-to-receive message. Update their drivers and firmware.",
}


def _termination_finding(facts: Facts, cases: list[Case]) -> Finding:
    first = min(cases, key=lambda case: case.evidence.frames[0])  # the other side's may only be its echo
    finder, asker = first.sender.address, first.receiver.address
    opening = f"{facts.end(first.sender)} terminated its connection with {facts.end(first.receiver)}"
    advice = f"Read the kernel log on {facts.host(finder)}."
    if first.evidence.example < 0:
        summary = f"{opening}. The snap length cut off the reason."
        return finding_from("iwarp-terminate", cases, summary, advice, severity=Severity.ERROR)
    why = Termination.of(first.evidence.example)
    advice = _ADVICE.get(why[:3]) or _ADVICE.get(why[:2], "Read the kernel log on {finder}.")
    swapped = " (It sent the layer and the type swapped, as Linux siw does.)" if why.swapped else ""
    is_local = why[:3] in ((0, 0, 0), (1, 0, 0), (2, 0, 5), (1, 2, 2))
    return finding_from(
        "iwarp-terminate",
        cases,
        f"{opening}: {why.words}. All work that was still queued on it failed.{swapped}",
        advice.format(finder=facts.host(finder), asker=facts.host(asker)),
        severity=Severity.ERROR,
        culprit=finder if is_local else asker if why.layer < 2 else None,
        layer=why.layer,
        type=why.type,
        code_=why.code,
        swapped=why.swapped,
    )


def terminate(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.TERMINATE).values():
        finding = _termination_finding(facts, cases)
        finding.details = {name.rstrip("_"): value for name, value in finding.details.items()}
        yield finding


def reset(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.RESET).values():
        sender = cases[0].sender
        yield finding_from(
            "iwarp-reset",
            cases,
            f"{facts.end(sender)} reset its connection while {size(total_of(cases))} from "
            f"{facts.end(cases[0].receiver)} were unacknowledged. The work that they belong to failed.",
            f"Look for a process that ended or crashed on {facts.host(sender.address)}, then for a firewall between.",
            confidence=Confidence.LIKELY,
            culprit=sender.address,
            unacknowledged_bytes=total_of(cases),
        )


def zero_window(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.ZERO_WINDOW).values():
        worst = max(cases, key=lambda case: case.evidence.total)
        closed_ns, flow = worst.evidence.total, worst.stream and worst.stream.backward
        life_ns = flow.last_ns - flow.first_ns if flow else 0
        matters = closed_ns >= max(facts.settings[CLOSED_TIME], facts.settings[CLOSED_SHARE] * life_ns)
        yield finding_from(
            "iwarp-zero-window",
            [worst],
            f"{facts.end(worst.receiver)} closed its TCP window {times(worst.evidence.count)}, which stopped "
            f"{facts.end(worst.sender)} for {duration(closed_ns)} in all.",
            f"{facts.host(worst.receiver.address)} takes data too slowly. Look at its load and its PCIe link.",
            severity=Severity.WARNING if matters else Severity.NOTE,
            culprit=worst.receiver.address,
            time_lost_ns=closed_ns,
        )


def unframed(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.UNFRAMED).values():
        sent = sum(case.flow.wire_bytes for case in cases if case.flow)
        yield finding_from(
            "iwarp-unframed",
            cases,
            f"No FPDU boundary was found in {size(total_of(cases))} {direction(facts, cases)}, in "
            f"{counted(count_of(cases), 'place')}. Those messages are not counted, and a Terminate would not show.",
            "If the capture is snapped, capture whole packets (-s 0) or turn off GRO and TSO there (ethtool -K).",
            severity=Severity.WARNING if 2 * total_of(cases) > sent else Severity.NOTE,
            confidence=Confidence.CANNOT_TELL,
            bytes=total_of(cases),
        )


RULES = (
    Rule(
        code="iwarp-terminate",
        title="a terminated iWARP connection",
        meaning="One side found a fault in what it received, sent a Terminate message, and closed the connection.",
        traps="The side that sends it found the fault, and seldom caused it. The WRITE or Send at fault may have "
        "completed with success. Linux siw swaps the layer and the type; `details` has them as they were meant.",
        checks="The reason that the finding names; the asynchronous events and the kernel log at both ends.",
        judge=terminate,
    ),
    Rule(
        code="iwarp-reset",
        title="a reset iWARP connection",
        meaning="One side sent a TCP reset, with no FIN before it, while data from the other was unacknowledged.",
        traps="Some adapters close an idle connection with a reset, which is not reported.",
        checks="Whether the process on that side ended; firewalls that expire connections.",
        judge=reset,
        follows=("iwarp-terminate", "cm-rejected"),
    ),
    Rule(
        code="iwarp-zero-window",
        title="a closed TCP window",
        meaning="The receiver announced a TCP window of zero. This is iWARP's counterpart of an RNR wait.",
        traps="Short closures are ordinary flow control, and are only a note.",
        checks="The receiver's CPU load (siw), PCIe link and memory bandwidth.",
        judge=zero_window,
        thresholds=(CLOSED_TIME, CLOSED_SHARE),
    ),
    Rule(
        code="iwarp-unframed",
        title="iWARP that could not be framed",
        meaning="Bytes of an iWARP stream lie in no FPDU that could be found. It is a warning if they are most of it.",
        traps="A snap length hides every FPDU header but a segment's first. The part of an FPDU at the start of the "
        "capture, or after one of its gaps, is not reported.",
        checks="The snap length; whether markers were agreed before the capture began; a damaged length field.",
        judge=unframed,
    ),
)

review = reword
