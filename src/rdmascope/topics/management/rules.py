"""Management requests that went unanswered, were slow or failed, and traps."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.settings import Threshold
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.topics.management.ledger import WINDOW
from rdmascope.topics.management.places import lid_of, lid_place, path_of, place_words, with_path
from rdmascope.topics.management.tables import Outcome
from rdmascope.topics.management.tally import Example, Group, Tally
from rdmascope.topics.management.tracker import TIMEOUT, ManagementFacts
from rdmascope.topics.management.traps import KEY_TRAPS
from rdmascope.units import counted, duration, printable
from rdmascope.wire.mad.common import PERMISSIVE_LID
from rdmascope.wire.mad.names import Method

SLOW = Threshold("mad-slow.always", 100e6, "duration", "A response later than this is slow")
SLOW_FACTOR = Threshold("mad-slow.factor", 10, "factor", "So is one this many times its attribute's median...")
SLOW_FLOOR = Threshold("mad-slow.min", 10e6, "duration", "...if it is also later than this")

NAMED = 3  # cases that a summary spells out
DETAILED = 20  # ...and that `details` lists

_Names = Mapping[int, str]


def _place(place: bytes, names: _Names) -> str:
    name = None if path_of(place) else names.get(lid_of(place) or 0)
    return f"{printable(name)} ({place_words(place)})" if name else place_words(place)


def _request(example: Example, names: _Names) -> str:
    return f"{example.operation} to {_place(example.target, names)}"


def _tool_target(place: bytes) -> str | None:
    """As smpquery and perfquery take it."""
    lid, path = lid_of(place), path_of(place)
    if lid == PERMISSIVE_LID:
        return f"-D {','.join(map(str, path))}" if path else None
    return str(lid) if lid and not path else None


def _cases(texts: list[str]) -> str:
    return "; ".join(texts[:NAMED]) + ("; and others" if len(texts) > NAMED else "")


def _times(count: int) -> str:
    return f" ({count:,} times)" if count > 1 else ""


def _frames(examples: Iterable[Example]) -> list[int]:
    """Of the most severe cases, which need not be the earliest."""
    return [frame for example in examples for frame in example.frames][:FRAMES_KEPT]


def _case(group: Group) -> dict[str, Any]:
    first = group.first
    ends = {"requester": place_words(first.requester), "target": place_words(first.target)}
    return {"operation": first.operation, **ends, "count": group.count, "frames": list(first.frames)}


class _Silences:
    """What else the capture shows of requests that got no response."""

    def __init__(self, management: ManagementFacts, tally: Tally) -> None:
        self._management, self._tally = management, tally

    def _last_answer(self, place: bytes) -> int:
        return self._tally.last_answer(self._management.places.number_of(place))

    def is_real(self, group: Group) -> bool:
        """Whether more speaks for it than the lack of a packet that this capture point may never see."""
        return bool(group.first.retries) or self._tally.hears(self._management.places.number_of(group.first.requester))

    def last_hop(self, group: Group) -> bytes | None:
        """The longest start of a directed route that answered anything. For another target, itself if it did."""
        target, path = group.first.target, path_of(group.first.target)
        nearer = [with_path(target, path[:length]) for length in range(len(path) - 1, 0, -1)]
        return next(filter(self._last_answer, (target, *nearer)), None)

    def advice(self, group: Group) -> str:
        target, hop = group.first.target, self.last_hop(group)
        if hop and hop != target and (nearer := _tool_target(hop)):
            port = path_of(target)[len(path_of(hop))]
            flag, _, where = nearer.rpartition(" ")
            command = " ".join(filter(None, ("smpquery", flag, "portinfo", where, str(port))))
            return f"Check the cable on port {port} of the last hop that answered, and then the M_Key: {command}"
        flag, _, where = (_tool_target(target) or "").rpartition(" ")
        command = " ".join(filter(None, ("smpquery", flag, "nodeinfo", where)))
        return "Check the responder's link, M_Key and load" + (
            f", and whether it answers now: {command}" if where else "."
        )

    def words(self, group: Group) -> str:
        first, hop = group.first, self.last_hop(group)
        words = _request(first, self._management.names) + _times(group.count)
        words += f", sent {first.retries + 1} times" if first.retries else ""
        if hop == first.target:
            return f"{words} (it last answered in frame {self._last_answer(hop)})"
        return f"{words} (the last hop that answered is {place_words(hop)})" if hop else f"{words} (it never answered)"


def _unanswered(facts: Facts) -> Iterator[Finding]:
    tally = facts[ManagementFacts].tally
    silences = _Silences(facts[ManagementFacts], tally)
    count, groups = tally.given_up.count + tally.unanswered.count, tally.given_up.ranked() + tally.unanswered.ranked()
    groups.sort(key=silences.is_real, reverse=True)
    opening = "got no response"
    advice = silences.advice(groups[0]) if groups else ""
    if tally.given_up.count:
        severity, confidence = Severity.ERROR, Confidence.PROVED
    elif groups and silences.is_real(groups[0]):
        severity, confidence = Severity.WARNING, Confidence.LIKELY
    elif groups:
        severity, confidence = Severity.NOTE, Confidence.CANNOT_TELL
        advice = "No response to this requester was captured, so the capture may hold one direction. Capture both."
    elif tally.asked_again.count:
        severity, confidence = Severity.NOTE, Confidence.LIKELY
        count, groups = tally.asked_again.count, tally.asked_again.ranked()
        opening = "got no response until sent again with a new transaction ID"
        advice = "If it keeps happening, look for VL15Dropped and QP1Dropped along the route: ibqueryerrors"
    elif forgotten := tally.total(Outcome.FORGOTTEN):
        yield Finding(
            code="mad-unanswered",
            severity=Severity.NOTE,
            confidence=Confidence.CANNOT_TELL,
            count=forgotten,
            summary=f"{counted(forgotten, 'management request')} had no response in the next {WINDOW:,}.",
            advice="List them with `rdmascope mads --failed`, or narrow the capture to one requester.",
        )
        return
    else:
        return
    hops = [silences.last_hop(group) for group in groups[:DETAILED]]
    yield Finding(
        code="mad-unanswered",
        severity=severity,
        confidence=confidence,
        count=count,
        frames=_frames(group.first for group in groups),
        summary=f"{counted(count, 'management request')} {opening}: "
        f"{_cases([silences.words(group) for group in groups[: NAMED + 1]])}.",
        advice=advice,
        details={
            "repeated": tally.given_up.count,
            "answered_under_a_new_id": tally.asked_again.count,
            "not_followed": tally.total(Outcome.FORGOTTEN),
            "cases": [_case(g) | {"last_hop": hop and place_words(hop)} for g, hop in zip(groups, hops, strict=False)],
        },
    )


def _slow(facts: Facts) -> Iterator[Finding]:
    settings, count, examples = facts.settings, 0, []
    for kind in facts[ManagementFacts].tally.kinds.values():
        if (median := kind.median_ns) is not None:
            limit = min(settings[SLOW], max(settings[SLOW_FACTOR] * median, settings[SLOW_FLOOR]))
            if slow := [example for example in kind.slowest if example.latency_ns > limit]:
                count += max(len(slow), kind.count_over(limit))
                examples += [(example, median) for example in slow]
    if not count:
        return
    examples.sort(key=lambda pair: -pair[0].latency_ns)
    texts = [
        f"{_request(example, facts[ManagementFacts].names)} took {duration(example.latency_ns)}"
        + (f" and {counted(example.retries, 'retry', 'retries')}" if example.retries else "")
        + (f" (median {duration(median)})" if example.latency_ns > 2 * median else "")
        for example, median in examples[: NAMED + 1]
    ]
    yield Finding(
        code="mad-slow",
        severity=Severity.NOTE,
        count=count,
        frames=_frames(example for example, _ in examples),
        summary=f"{counted(count, 'management response')} {'was' if count == 1 else 'were'} slow: {_cases(texts)}.",
        advice="A retry means that a MAD was dropped. Otherwise check the load on the switch's CPU, or on the subnet "
        "manager's host: sminfo",
        details={"slowest_ns": examples[0][0].latency_ns},
    )


def _errors(facts: Facts) -> Iterator[Finding]:
    tally, names = facts[ManagementFacts].tally, facts[ManagementFacts].names
    trouble = tally.failed if tally.failed.count else tally.routine
    if not trouble.count:
        return
    groups = trouble.ranked()
    if trouble is tally.routine:
        severity, what = Severity.NOTE, "asked for something that does not exist or is not supported"
        advice = "Tools probe for attributes and records that may not exist. It matters only if one was expected."
    else:
        changes = [g for g in groups if g.first.method in (Method.SET, Method.DELETE) and g.first.status != "busy"]
        groups = changes + [group for group in groups if group not in changes]
        severity, what = Severity.ERROR if changes else Severity.WARNING, "failed"
        advice = "See what was asked with `rdmascope mads --failed --records`, and read the subnet manager's log."
    texts = [f"{_request(g.first, names)}: {g.first.status}{_times(g.count)}" for g in groups[: NAMED + 1]]
    yield Finding(
        code="mad-error",
        severity=severity,
        count=trouble.count,
        frames=_frames(group.first for group in groups),
        summary=f"{counted(trouble.count, 'management request')} {what}: {_cases(texts)}.",
        advice=advice,
        details={
            "routine": tally.routine.count,
            "cases": [_case(group) | {"status": group.first.status} for group in groups[:DETAILED]],
        },
    )


def _traps(facts: Facts) -> Iterator[Finding]:
    traps = sorted(facts[ManagementFacts].traps.groups.values(), key=lambda trap: -trap.count)
    if not traps:
        return
    count = sum(trap.count for trap in traps) + facts[ManagementFacts].traps.ungrouped
    names = facts[ManagementFacts].names
    texts = [f"{_place(lid_place(t.issuer), names)} sent {t.words}{_times(t.count)}" for t in traps[: NAMED + 1]]
    advice = []
    if any(trap.number in KEY_TRAPS for trap in traps):
        advice.append("Compare the keys of the ports named with the subnet manager's configuration.")
    if link := next((trap for trap in traps if trap.number not in KEY_TRAPS), None):
        advice.append(f"Find the port that is down or has errors, and check its cable: perfquery -a -l {link.issuer}")
    yield Finding(
        code="sm-trap",
        severity=Severity.WARNING,
        count=count,
        frames=[frame for trap in traps for frame in trap.frames[: max(FRAMES_KEPT // len(traps), 1)]][:FRAMES_KEPT],
        summary=f"{counted(count, 'trap')}: {_cases(texts)}.",
        advice=" ".join(advice),
        details={"cases": [{"trap": t.number, "issuer_lid": t.issuer, "count": t.count} for t in traps[:DETAILED]]},
    )


RULES = (
    Rule(
        code="mad-unanswered",
        title="unanswered management requests",
        meaning="A management request, trap or report got no response. If its sender repeated it, the sender saw none "
        "either, and that is an error. If it was sent once, the capture may have missed the response.",
        traps="A Send has no response. A request in the capture's last moments is not judged. One that was answered "
        "when sent again with a new transaction ID is only a note, and so is silence where no response at all was "
        "captured.",
        checks="The port and cable after the last hop that answered; the M_Key, as a port drops an SMP with the wrong "
        "one; the load on the subnet manager.",
        judge=_unanswered,
        thresholds=(TIMEOUT,),
    ),
    Rule(
        code="mad-slow",
        title="slow management responses",
        meaning="A response came late, in absolute terms or against the median for its attribute and method. The time "
        "runs from the first request, so it includes any retries.",
        traps="A large SA table takes time to build. The time ends at an RMPP transfer's first segment.",
        checks="The load on the subnet manager or the switch's CPU; VL15Dropped along the route.",
        judge=_slow,
        thresholds=(SLOW, SLOW_FACTOR, SLOW_FLOOR),
    ),
    Rule(
        code="mad-error",
        title="failed management requests",
        meaning="A response had a status other than success, or an RMPP transfer was stopped or aborted. A refused "
        "Set or Delete, such as a multicast join, is an error.",
        traps="The top bit of a directed route's status is its direction. A redirection, an unsupported method or "
        "attribute, and the SA's 'no records' are routine, and make only a note.",
        checks="The request's fields (`rdmascope mads --failed --records`), and the subnet manager's log.",
        judge=_errors,
    ),
    Rule(
        code="sm-trap",
        title="link or key traps",
        meaning="A port told the subnet manager that a link changed state or passed an error threshold (traps 128 to "
        "131), or that a packet had the wrong key (256 to 259).",
        traps="A trap repeats until it is repressed, and counts once. Trap 128 also follows a planned reboot. Traps 64 "
        "to 69, 144 and 145 are ordinary news and are not reported.",
        checks="The issuer's port counters and cables; for a key, the partition and M_Key configuration.",
        judge=_traps,
    ),
)
