"""Errors that an Omni-Path adapter flagged on packets that it received."""

from collections.abc import Iterator

from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Finding, Rule, Severity
from rdmascope.topics.omni_path.tracker import ReceiveErrors
from rdmascope.units import counted

_CHECKS = (
    "For ICRC, length and bad-packet marks, read the port's error counters (opareport -o errors) and check "
    "the cable. For ECC and parity, suspect the adapter. For TID, KDETH and flow errors, look for loss before them."
)


def _receive_errors(facts: Facts) -> Iterator[Finding]:
    found = facts[ReceiveErrors]
    if not found.flagged:
        return
    errors = dict(sorted(found.errors.items(), key=lambda pair: (-pair[1].count, pair[0])))
    kinds = ", ".join(f"{words} ({error.count:,})" for words, error in errors.items())
    yield Finding(
        code="opa-receive-error",
        severity=Severity.WARNING,
        count=found.flagged,
        frames=[frame for error in errors.values() for frame in error.frames],
        summary=f"The adapter flagged {found.flagged:,} of {counted(found.received, 'received packet')}: {kinds}.",
        advice="Check the cable for ICRC and length errors, and the adapter for ECC and parity errors. TID, KDETH and "
        "flow errors follow from loss. To read the ports' error counters: opareport -o errors",
        filter="opa.snc.rhf.errors != 0",
        details={"received": found.received, "errors": {words: error.count for words, error in errors.items()}},
    )


RULES = (
    Rule(
        code="opa-receive-error",
        title="Omni-Path receive errors",
        meaning="The adapter set an error bit in a received packet's flags (RHF), so the packet was not used.",
        traps="Omni-Path ICRCs are not checked, as a capture holds packets without them; the adapter's own verdict "
        "stands in. Outbound packets, and files of ERF type 29, have no such flags.",
        checks=_CHECKS,
        judge=_receive_errors,
    ),
)
