"""Rules on the PCP, DSCP and SL that an exchange's packets carry."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rdmascope.facts.advice import QOS_SETTINGS, run_on
from rdmascope.facts.connection import Connection
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.settings import Threshold
from rdmascope.topics.priority import audit
from rdmascope.topics.priority.audit import Check, Difference, priority_words
from rdmascope.topics.priority.bursts import BURST_GAP
from rdmascope.topics.priority.conversations import BurstFacts, Conversation, Use, every_conversation
from rdmascope.units import counted

CONTROL_BYTES = Threshold(
    "priority-asymmetric.control-bytes", 512, "count", "No longer message is NCCL's control traffic"
)
_CM_TOS = "for d in /sys/class/infiniband/*; do sudo cma_roce_tos -d ${d##*/}; done"
_CONTROL_UNIT = 32  # NCCL's requests for data are whole multiples of this


class _Fault(NamedTuple):
    """The first exchange of a finding, with what differs in it and in the finding's other exchanges."""

    conversation: Conversation
    first: Difference
    differences: list[Difference]
    exchanges: int


def _faults(conversations: Iterable[Conversation], check: Check) -> list[_Fault]:
    """One for each connection, and one for all exchanges that have none."""
    grouped: dict[Connection | None, list[tuple[Conversation, list[Difference]]]] = defaultdict(list)
    for conversation in conversations:
        if differences := list(check(conversation)):
            grouped[conversation.connection].append((conversation, differences))
    return [
        _Fault(found[0][0], found[0][1][0], [one for _, some in found for one in some], len(found))
        for found in grouped.values()
    ]


def _packets(use: Use) -> str:
    if use.role == "cm":
        return f"CM {', '.join(use.messages) or 'packets'}"
    return "data" if use.role == "data" else "responses"


def _sent(facts: Facts, difference: Difference) -> str:
    use = difference.use
    return f"{facts.host(use.sender)} sent {_packets(use)} with {priority_words(use.priority, difference.fields)}"


def _check_qos(facts: Facts, difference: Difference, what: str) -> str:
    """Only Ethernet has such settings on the host."""
    return f"{what}." if difference.fields == ["sl"] else run_on(facts, difference.use.sender, what, QOS_SETTINGS)


def _finding(
    facts: Facts,
    code: str,
    fault: _Fault,
    summary: str,
    advice: str,
    *,
    severity: Severity = Severity.WARNING,
    likely: bool = False,
    culprit: str | None = None,
    **details: object,
) -> Finding:
    conversation, first = fault.conversation, fault.first
    if conversation.is_burst:
        summary = (
            f"In {fault.exchanges:,} of {counted(len(facts[BurstFacts].bursts), 'exchange')}, first at frame "
            f"{conversation.first_frame}: {summary} The packets end before their BTH, so exchanges were told apart by "
            "silence, and CM packets by their length."
        )
    elif fault.exchanges > 1:
        summary = f"In {fault.exchanges:,} exchanges, first at frame {conversation.first_frame}: {summary}"
    uses = [use for difference in fault.differences for use in (difference.use, difference.reference) if use]
    return Finding(
        code=code,
        severity=severity,
        confidence=Confidence.LIKELY if likely or conversation.is_burst else Confidence.PROVED,
        connection=conversation.connection.id if conversation.connection else None,
        count=fault.exchanges,
        frames=[use.frames[0] for use in uses],
        summary=summary,
        advice=advice,
        culprit=culprit,
        details={
            "seen": {name: getattr(first.use.priority, name) for name in first.fields},
            "wanted": {name: getattr(first.wanted, name) for name in first.fields},
            **details,
        },
    )


def _shifts(faults: list[_Fault]) -> dict[frozenset[str], dict[int, int]]:
    """By pair of hosts: one exchange alone says little."""
    by_hosts: dict[frozenset[str], list[Difference]] = defaultdict(list)
    for fault in faults:
        by_hosts[frozenset(fault.conversation.hosts)] += fault.differences
    return {hosts: audit.shifted_pcps(differences) for hosts, differences in by_hosts.items()}


def _shift_words(shifted: dict[int, int]) -> str:
    if not shifted:
        return ""
    listed = ", ".join(f"{right} as {wrong}" for right, wrong in shifted.items())
    doubt = "; with one value, that may be chance" if len(shifted) == 1 else ", as mlx4 drivers once did"
    return f" The wrong PCPs ({listed}) fit a one-bit shift of the SL, PPP0 taken for 0PPP{doubt}."


def _odd_one_out(fault: _Fault) -> str | None:
    """The host whose CM packets differ both from its own data and from all that its peer sends.

    The other checks blame nobody, as a switch that re-marks a host's packets fails them too.
    """
    first = fault.first
    if fault.conversation.is_burst or any(found.use.sender != first.use.sender for found in fault.differences):
        return None
    peers = [use.priority for use in fault.conversation.uses if use.sender != first.use.sender and use.role != "cnp"]
    agree = all(getattr(priority, name) == getattr(first.wanted, name) for priority in peers for name in first.fields)
    return first.use.sender if peers and agree else None


def cm_mismatch(facts: Facts) -> Iterator[Finding]:
    faults = _faults(facts.derived(audit.mixed_conversations), audit.cm_against_data)
    shifts = _shifts(faults)
    for fault in faults:
        first, shifted = fault.first, shifts[frozenset(fault.conversation.hosts)]
        assert first.reference
        what = "Compare the default ToS of RDMA-CM with the class that the application or the adapter gives data"
        advice = run_on(facts, first.use.sender, what, _CM_TOS)
        if shifted:
            advice = "Update the driver and its user-space library, or check how they encode the SL into the VLAN tag."
        elif all(found.use.messages == ("SIDR REP",) and not found.use.priority.dscp for found in fault.differences):
            advice = "Linux 6.1 sends SIDR REP with ToS 0 whatever the request used. See that this class gets through."
        elif first.fields == ["sl"]:
            advice = "Compare the SL of the path record with the one that the application gave the QP."
        yield _finding(
            facts,
            "priority-cm-mismatch",
            fault,
            f"{_sent(facts, first)}, but its {_packets(first.reference)} with "
            f"{priority_words(first.wanted, first.fields)}.{_shift_words(shifted)}",
            advice,
            culprit=_odd_one_out(fault),
            sl_shift=bool(shifted),
        )


def path_mismatch(facts: Facts) -> Iterator[Finding]:
    for fault in _faults(facts.derived(audit.mixed_conversations), audit.data_against_path):
        first, path = fault.first, fault.first.wanted
        summary = f"The REQ announced SL {path.sl}" + ("" if path.dscp is None else f" and DSCP {path.dscp}")
        summary += f", but {_sent(facts, first)}." if first.fields else "."
        if reserved := audit.is_reserved(path):
            summary += " On Ethernet SL 0 to 7 map to PCP 0 to 7, and 8 to 15 are reserved."
        elif first.fields == ["pcp"] and not first.use.priority.pcp:
            summary += " A host without a VLAN egress map may send PCP 0 whatever the SL."
        elif first.fields == ["pcp"] and first.use.priority.pcp == (path.dscp or 0) >> 3:
            summary += " That PCP is the top three ToS bits. Early kernels took the SL from them; current ones do not."
        # Where the application asked for nothing, a class that the host or a switch imposes is the usual set-up.
        imposed = not reserved and not any(getattr(f.wanted, name) for f in fault.differences for name in f.fields)
        yield _finding(
            facts,
            "priority-path-mismatch",
            fault,
            summary,
            _check_qos(facts, first, "Check the VLAN's egress map, any forced class, and the ports' trust mode"),
            severity=Severity.NOTE if imposed else Severity.WARNING,
        )


def _looks_like_nccl(facts: Facts, connection: Connection | None) -> bool:
    """Set up without CM, with bulk data one way and only small requests of NCCL's sizes the other."""
    if not connection or connection.exchange or len(connection.flows) < 2:
        return False
    light, heavy = sorted((flow.requests.sizes for flow in connection.flows), key=lambda sizes: sizes.most)
    whole_units = light.least and not (light.least % _CONTROL_UNIT or light.most % _CONTROL_UNIT)
    one_class_each = all(len({packed for _, packed in flow.priorities}) == 1 for flow in connection.flows)
    return bool(whole_units and one_class_each and light.most <= facts.settings[CONTROL_BYTES] < heavy.most)


def asymmetric(facts: Facts) -> Iterator[Finding]:
    faults = _faults(facts.derived(audit.mixed_conversations), audit.between_directions)
    shifts = _shifts(faults)
    for fault in faults:
        first, shifted = fault.first, shifts[frozenset(fault.conversation.hosts)]
        assert first.reference
        summary = f"{_sent(facts, Difference(first.reference, first.use.priority))}, but {_sent(facts, first)}."
        if only_a_tag := first.fields == ["pcp"] and first.use.priority.tagged != first.wanted.tagged:
            summary += " A mirror port or VLAN offload may have removed the tags of one direction."
        if by_design := _looks_like_nccl(facts, fault.conversation.connection):
            summary += " One side sends only small control messages, which NCCL can put in a class of their own."
        yield _finding(
            facts,
            "priority-asymmetric",
            fault,
            summary + _shift_words(shifted),
            "Compare the traffic class, SL and egress map of both hosts. If only one of the two classes is lossless, "
            "the other direction can be dropped." + ("" if first.fields == ["sl"] else f" On both: {QOS_SETTINGS}"),
            severity=Severity.NOTE if by_design else Severity.WARNING,
            likely=only_a_tag or by_design,
            sl_shift=bool(shifted),
        )


def changed(facts: Facts) -> Iterator[Finding]:
    for fault in _faults(facts.derived(audit.mixed_conversations), audit.over_time):
        first = fault.first
        assert first.reference
        mixed = ", and both went on" if first.reference.last_frame > first.use.frames[0] else ""
        yield _finding(
            facts,
            "priority-changed",
            fault,
            f"{_sent(facts, first)} from frame {first.use.frames[0]}, after "
            f"{priority_words(first.wanted, first.fields)} at first{mixed}. Packets in two queues can pass each other.",
            _check_qos(
                facts, first, "Look for a QoS change at that time, a path migration, or a policer that re-marks"
            ),
        )


def unexpected(facts: Facts) -> Iterator[Finding]:
    policy = audit.policy_of(facts.settings)
    if policy.pcp is None and policy.dscp is None:
        return
    faults = _faults(facts.derived(every_conversation), audit.against_policy(policy))
    for fault in faults:
        first = fault.first
        advice = _check_qos(facts, first, "Check the host's traffic class and egress map, and its switch port's trust")
        if (
            "dscp" in first.fields
            and policy.dscp
            and first.use.priority.dscp in {policy.dscp >> 2, policy.dscp << 2 & 63} - {0}
        ):
            advice = f"ToS and DSCP may have been mixed up: DSCP {policy.dscp} is ToS {policy.dscp << 2}."
        summary = f"{_sent(facts, first)}, where {priority_words(policy, first.fields)} was expected."
        yield _finding(facts, "priority-unexpected", fault, summary, advice)

    shown = {use.priority for conversation in facts.derived(every_conversation) for use in conversation.uses}
    hidden = [
        name
        for name, stated, visible in (
            ("PCP", policy.pcp, any(priority.tagged is not None for priority in shown)),
            ("DSCP", policy.dscp, any(priority.dscp is not None for priority in shown)),
        )
        if stated is not None and not visible
    ]
    # An acceptance test must not pass for want of anything to check.
    if hidden and facts.capture.rdma_packets and all(fault.conversation.connection for fault in faults):
        yield Finding(
            code="priority-unexpected",
            severity=Severity.WARNING,
            confidence=Confidence.CANNOT_TELL,
            summary=f"The expected {' and '.join(hidden)} could not be checked: no exchange in the capture shows any.",
            advice="Capture Ethernet frames on the physical port, not with -i any; give tcpdump's text -e or -xx.",
        )


RULES = (
    Rule(
        code="priority-cm-mismatch",
        title="CM and data in different priorities",
        meaning="A host sent an exchange's CM packets with another PCP, DSCP or SL than its data. Set-up then travels "
        "in a queue that may be lossy or blocked while the data's is not. If the wrong PCPs fit a one-bit shift of the "
        "SL (PPP0 against 0PPP), the finding says so.",
        traps="Each sender is compared with itself, without the ECN bits. No tag is not PCP 0. Where packets end "
        "before their BTH, an exchange is a burst between two hosts, and a packet of a MAD's length is taken for CM.",
        checks="default_roce_tos against the class of the data; the driver's encoding of the SL. "
        "`rdmascope priorities` shows every exchange.",
        judge=cm_mismatch,
        thresholds=(BURST_GAP,),
    ),
    Rule(
        code="priority-path-mismatch",
        title="data off its announced priority",
        meaning="Data carries another SL, PCP or DSCP than the REQ's primary path announced, or a RoCE REQ names one "
        "of the reserved SLs 8 to 15.",
        traps="Switches re-mark, and a host can force a class. If the REQ asked for 0, that is usual and only a note. "
        "Untagged data is not held against the SL. Alternate paths are not followed.",
        checks="The VLAN's egress map, a forced traffic class, and the trust mode of each port.",
        judge=path_mismatch,
        follows=("priority-cm-mismatch",),
    ),
    Rule(
        code="priority-asymmetric",
        title="directions in different priorities",
        meaning="The two directions of a connection, or its data and its responses, share no priority.",
        traps="CNPs have a class of their own by design, and trimmed packets are re-marked; neither is compared. What "
        "looks like NCCL's control traffic is only a note. A mirror may strip the tags of one direction.",
        checks="The traffic class, SL and egress map on both hosts.",
        judge=asymmetric,
        thresholds=(CONTROL_BYTES,),
        follows=("priority-cm-mismatch", "priority-path-mismatch"),
    ),
    Rule(
        code="priority-changed",
        title="a priority that changes",
        meaning="One direction of a connection used more than one priority for the same kind of packet.",
        traps="CE marks, CNPs and trimmed packets are no change. A capture that holds each packet twice is not judged.",
        checks="Changes of QoS settings, path migration, and policers that re-mark.",
        judge=changed,
    ),
    Rule(
        code="priority-unexpected",
        title="a priority against the stated policy",
        meaning="CM, data or response packets differ from --expect-pcp or --expect-dscp; or the capture does not "
        "show the field at all, so that the policy could not be checked.",
        traps="CNPs are exempt. No tag is not PCP 0. The map from DSCP to priority is not on the wire.",
        checks="Which unit was configured: ToS 106 is DSCP 26.",
        judge=unexpected,
    ),
)
