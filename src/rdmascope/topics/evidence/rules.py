"""The findings that only logs, counters and lists of links make, and their say in those of a capture."""

from collections import defaultdict
from collections.abc import Iterator

from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.topics.evidence import words
from rdmascope.topics.evidence.facts import EvidenceFacts
from rdmascope.topics.evidence.port_rules import MINOR, link_changes, port_errors

_AFTER_MODIFY = "The QP found no path to its peer. Check NCCL_IB_GID_INDEX, and the route from that GID", "show_gids"
_AFTER_ALLOCATION = "Check the job's limit of locked memory, and for GPU memory nvidia_peermem", "ulimit -l"


def _unused(facts: Facts) -> Iterator[Finding]:
    evidence = facts[EvidenceFacts]
    if evidence.problems:
        yield Finding(
            code="evidence-unused",
            severity=Severity.NOTE,
            confidence=Confidence.CANNOT_TELL,
            count=len(evidence.problems),
            summary=f"Not used: {'. '.join(evidence.problems)}.",
            advice="Give each tool's output as it was printed. `rdmascope snapshot DIR` takes a host's counters.",
        )


def _failed_calls(facts: Facts) -> Iterator[Finding]:
    evidence, grouped = facts[EvidenceFacts], defaultdict(list)
    for call, seen in evidence.logged.calls.items():
        grouped[call.function, call.error].append((call.host, seen))
    for (function, error), found in grouped.items():
        hosts, error = [host for host, _ in found], f" ({error})" if error else ""
        what, command = _AFTER_MODIFY if function.startswith("ibv_modify") else _AFTER_ALLOCATION
        yield Finding(
            code="verbs-failed",
            severity=Severity.ERROR,
            count=sum(seen.count for _, seen in found),
            evidence=words.cited(seen.first for _, seen in found),
            summary=f"NCCL's call of {function} failed on {words.series(hosts)}{error}.",
            advice=words.advice(what, command, hosts[0]),
            details={"function": function, "hosts": hosts},
        )


def review(facts: Facts, findings: list[Finding]) -> list[Finding]:
    evidence = facts[EvidenceFacts]
    if not evidence.files:
        return findings
    from rdmascope.topics.evidence.counter_rules import review_counters
    from rdmascope.topics.evidence.failure_rules import review_failures

    if evidence.alone:
        findings = [finding for finding in findings if not finding.code.startswith("capture-")]
    findings = [*findings, *review_failures(facts, findings)]
    return [*findings, *review_counters(facts, findings)]


RULES = (
    Rule(
        code="link-changed",
        title="a link that went down or runs slowly",
        meaning="A link went down, or runs at less than the width or speed that it could. The sources are a captured "
        "sweep, `ibnetdiscover`, `iblinkinfo`, ethtool's link_down_events_phy, NCCL's log and the kernel's.",
        traps="A port that was never seen up may be empty, and is not reported; nor is a link that goes down in the "
        "first five minutes after boot. A host's link that is only slower than its peers is a note, as older adapters "
        "and split cables are slower by design. A kernel log may go back months: look at the time.",
        checks="The cable, the modules at both ends and the switch's log; `ibportstate LID PORT`; `ethtool -m`.",
        judge=link_changes,
    ),
    Rule(
        code="port-errors",
        title="rising port error counters",
        meaning="A port's error or discard counters rose between two readings: captured PortCounters, or snapshots "
        "given with --with. Receive errors blame the port's own link, and discards mean congestion or a port that is "
        "down.",
        traps="Errors that do not rise are old, and are not reported. PortXmitWait and bits that FEC corrected are no "
        "errors. A counter that fell was reset, and counts from zero. One that stays at its maximum tells nothing, and "
        "makes a note. PortRcvRemotePhysicalErrors blames an earlier link.",
        checks="The cable and both modules; the counters of the port at the other end.",
        judge=port_errors,
        thresholds=(MINOR,),
    ),
    Rule(
        code="completion-error",
        title="failed work requests",
        meaning="A log or a counter tells of a work request that failed for a cause on its own host, such as status 4, "
        "or that was flushed (status 5) after an error that the logs lack.",
        traps="Statuses 9 to 13 have the codes of their packets: nak-invalid-request, nak-remote-access, "
        "nak-remote-operation, peer-silent and rnr-exhausted. Flushes are not reported beside another error. The "
        "opcode and length that NCCL prints are undefined after an error.",
        checks="`dmesg` on that host; the registration of the buffer; the first error in the logs of all ranks.",
        judge=lambda facts: (),  # `_review` makes it, once the capture's findings are known
    ),
    Rule(
        code="verbs-failed",
        title="a failed call into libibverbs",
        meaning="NCCL logged that it could not register memory, create a QP or a CQ, or connect a QP. Nothing of that "
        "reaches the wire.",
        traps="A call that NCCL tries again, and logs as INFO, is not reported. Nor is a device that it cannot open.",
        checks="`ulimit -l` inside the job; nvidia_peermem; NCCL_IB_GID_INDEX against `show_gids`; routes.",
        judge=_failed_calls,
    ),
    Rule(
        code="evidence-unused",
        title="files that were not used",
        meaning="A file given with --with is of no known kind, is damaged, or holds counters with no second reading. "
        "The other files were used.",
        traps="A log is known by NCCL's, UCX's, Open MPI's or the kernel's own lines. Empty files are skipped.",
        checks="Whether the file is a tool's whole output; NCCL_DEBUG=INFO for ranks and addresses.",
        judge=_unused,
    ),
)
