"""Rules on connection management: attempts that were rejected, repeated or never answered."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.facts.advice import port_errors, run_on
from rdmascope.facts.cases import times
from rdmascope.facts.exchange import CmMessage, Exchange
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.rows import Ending
from rdmascope.facts.settings import Threshold
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.topics.setup import mpa
from rdmascope.units import counted, duration
from rdmascope.wire.mad.cm import Message, service_words
from rdmascope.wire.mad.rejection import (
    BY_APPLICATION,
    INVALID_SERVICE,
    SIDR_UNSUPPORTED,
    STALE_CONNECTION,
    rejection_words,
    sidr_words,
)
from rdmascope.wire.transport import timeout_ns

RETRY_GAP = Threshold("cm-retry.gap", 1_000_000, "duration", "A CM message that repeats sooner is a copy, not a retry")
USUAL_CM_TIMEOUT = 20
REFUSALS_READ = 64  # sorts of them; a summary names two
_REQUESTS = (Message.REQ, Message.SIDR_REQ)
_NO_LISTENER = "Check that the server is running, and listens on that port and address"
_REJECTION_ADVICE = {
    STALE_CONNECTION: "The peer still remembers an old connection with this QPN; one side has probably restarted.",
    BY_APPLICATION: "The server's own code refused: read its log, and the private data with dump -V.",
}


class _Trouble(NamedTuple):
    """Of one exchange."""

    summary: str
    advice: str
    messages: list[CmMessage]
    severity: Severity
    confidence: Confidence = Confidence.PROVED
    time_lost_ns: int = 0
    culprit: str | None = None


def _unsettled(facts: Facts) -> list[Exchange]:
    return list(facts.connections.exchanges_where(facts.connections.exchanges["ending"] == Ending.OPEN))


def _crossing(facts: Facts) -> Ints:
    """For each exchange, the row of the latest one the other way that began before it ended and connected; or -1."""
    connections, table = facts.connections, facts.connections.exchanges
    connected = np.flatnonzero(connections.exchange_connections)
    if not len(connected):
        return np.full(len(table), -1)
    numbers = {route: number for own in connections.transports for number, route in own.routes.items()}
    routes, which = np.unique(table["route"], return_inverse=True)
    back = np.array([numbers.get(connections.route(number).way_back, 0) for number in routes.tolist()])[which]
    places = table["route"][connected].astype(np.int64) << 33 | table["first_frame"][connected]
    order = np.argsort(places)
    found = connected[order[np.maximum(0, np.searchsorted(places[order], back << 33 | table["last_frame"]) - 1)]]
    overlap = (table["first_frame"][found] < table["last_frame"]) & (table["last_frame"][found] > table["first_frame"])
    return np.where((table["route"][found] == back) & overlap, found, -1)


def _was_crossed(facts: Facts, exchange: Exchange) -> bool:
    """Whether the peer's own request was open at the same time, and made the connection."""
    start = exchange.messages[0].frame
    row = facts.derived(_crossing)[np.searchsorted(facts.derived(_first_frames), start)]
    return bool(row >= 0) and any(reply.frame > start for reply in facts.connections.exchange(row).of(Message.REP))


def _first_frames(facts: Facts) -> Ints:
    return facts.connections.exchanges["first_frame"].copy()


def _with_refused(facts: Facts) -> tuple[list[Exchange], int]:
    """With the first few plain refusals, and the first of each sort; and how many that leaves out."""
    table = facts.connections.exchanges
    chosen = (table["ending"] == Ending.OPEN) | (table["ending"] == Ending.REFUSED) & (facts.derived(_crossing) >= 0)
    refused = np.flatnonzero((table["ending"] == Ending.REFUSED) & ~chosen)
    firsts = np.sort(np.unique(table["refusal"][refused], return_index=True)[1])
    chosen[refused[:FRAMES_KEPT]] = chosen[refused[firsts[:REFUSALS_READ]]] = True
    return list(facts.connections.exchanges_where(chosen)), int(np.count_nonzero(~chosen[refused]))


def _each_exchange(
    code: str, examine: Callable[[Facts, Exchange], _Trouble | None], *, refused: bool = False
) -> Callable[[Facts], Iterator[Finding]]:
    """Exchanges that made no connection share one finding. `refused` says whether a plain refusal is a case."""

    def judge(facts: Facts) -> Iterator[Finding]:
        grouped: dict[int | None, list[tuple[Exchange, _Trouble]]] = defaultdict(list)
        exchanges, unread = _with_refused(facts) if refused else (facts.derived(_unsettled), 0)
        for exchange in exchanges:
            if trouble := examine(facts, exchange):
                grouped[exchange.connection].append((exchange, trouble))
        for number, found in grouped.items():
            found.sort(key=lambda pair: pair[1].severity.rank)
            exchange, worst = found[0]
            if refused:
                found = [pair for pair in found if pair[1].severity == worst.severity]
            count = len(found) + (0 if number else unread)
            summaries = list(dict.fromkeys(trouble.summary for _, trouble in found))
            summary = " ".join(summaries[:2])
            if count > len(summaries[:2]):
                summary += f" In all, this happened to {counted(count, 'attempt')}."
            yield Finding(
                code=code,
                severity=worst.severity,
                confidence=worst.confidence,
                connection=number,
                count=count,
                frames=[message.frame for _, trouble in found[:FRAMES_KEPT] for message in trouble.messages],
                summary=summary,
                advice=worst.advice,
                details={"time_lost_ns": sum(trouble.time_lost_ns for _, trouble in found), "legs": _legs(exchange)},
                culprit=worst.culprit if len({trouble.culprit for _, trouble in found}) == 1 else None,
                victims=[one.route.source for one, trouble in found if trouble.severity != Severity.NOTE],
            )

    return judge


def _legs(exchange: Exchange) -> list[dict[str, object]]:
    """Each message, with the time since the one before."""
    messages = exchange.messages
    return [
        {"message": message.kind.name, "frame": message.frame, "after_ns": message.time_ns - earlier.time_ns}
        for earlier, message in pairwise([messages[0], *messages])
    ]


def _hosts(facts: Facts, exchange: Exchange, active_first: bool = True) -> tuple[str, str]:
    active, passive = facts.host(exchange.route.source), facts.host(exchange.route.destination)
    return (active, passive) if active_first else (passive, active)


def _for_service(exchange: Exchange) -> str:
    return f" for {service_words(exchange.service)}" if exchange.service else ""


def _sends(facts: Facts, exchange: Exchange, kind: Message, from_active: bool) -> list[CmMessage]:
    sends: list[CmMessage] = []
    for message in exchange.messages:
        spaced = not sends or message.time_ns - sends[-1].time_ns >= facts.settings[RETRY_GAP]
        if message.kind == kind and message.from_active == from_active and spaced:
            sends.append(message)
    return sends


def _patience_ns(exchange: Exchange, field: str) -> int:
    exponent = exchange.value(Message.REQ, field)
    extension = exchange.value(Message.MRA, "servicetimeout")
    return timeout_ns(USUAL_CM_TIMEOUT if exponent is None else exponent) + (timeout_ns(extension) if extension else 0)


def _listeners(facts: Facts, exchange: Exchange) -> str:
    return run_on(facts, exchange.route.destination, _NO_LISTENER, "rdma resource show cm_id | grep LISTEN")


def rejected(facts: Facts, exchange: Exchange) -> _Trouble | None:
    if refusals := exchange.of(Message.REJ):
        reason = exchange.value(Message.REJ, "reason")
        words = (
            "the reason is cut off"
            if reason is None
            else rejection_words(exchange.bodies[Message.REJ], exchange.service)
        )
        advice = _REJECTION_ADVICE.get(reason or 0, "Compare the REQ's fields (dump -V) with what the peer supports.")
        if reason == INVALID_SERVICE:
            advice = _listeners(facts, exchange)
        what = "reply" if refusals[0].from_active and exchange.of(Message.REP) else "connection request"
    elif status := exchange.value(Message.SIDR_REP, "status"):
        refusals, what, words = (
            exchange.of(Message.SIDR_REP),
            "UD service request",
            sidr_words(status, exchange.service),
        )
        advice = _listeners(facts, exchange) if status == SIDR_UNSUPPORTED else "Read the server's log."
    else:
        return None
    rejecter, other = _hosts(facts, exchange, refusals[0].from_active)
    summary = f"{rejecter} rejected a {what} from {other}: {words}."
    if refusals[0].from_active and not exchange.of(Message.REP):
        summary = f"{rejecter} withdrew its connection request to {other}: {words}."
    messages = exchange.of(*_REQUESTS)[:1] + refusals[:1]
    if exchange.value(Message.REJ, "reason") == BY_APPLICATION and _was_crossed(facts, exchange):
        summary = f"{rejecter} and {other} connected to each other at once. One attempt was rejected, and one was kept."
        return _Trouble(summary, "Nothing to do; libraries settle it this way.", messages, Severity.NOTE)
    culprit = None if refusals[0].from_active else exchange.route.destination
    return _Trouble(summary, advice, messages, Severity.ERROR, culprit=culprit)


def retried(facts: Facts, exchange: Exchange) -> _Trouble | None:
    if len(exchange.messages) < 2:
        return None
    for kind in (*_REQUESTS, Message.REP, Message.DREQ):
        for from_active in (True, False):
            if len(sends := _sends(facts, exchange, kind, from_active)) < 2:
                continue
            sender, receiver = _hosts(facts, exchange, from_active)
            waited_ns = sends[-1].time_ns - sends[0].time_ns
            answered = any(m.from_active != from_active and sends[0].frame < m.frame < sends[-1].frame and m.kind > kind
                           and m.kind != Message.MRA for m in exchange.messages)  # fmt: skip
            lost = f"The answer was lost between the capture point and {sender}." if answered else (
                "The first one, or its answer, was lost or slow."
            )  # fmt: skip
            what = "Check for discards, that CM packets (QP 1) have a lossless priority, and how fast the peer accepts"
            route = exchange.route.source, exchange.route.destination
            near, far = route if answered == from_active else route[::-1]
            return _Trouble(
                f"{sender} sent its {kind.name.replace('_', ' ')}{_for_service(exchange)} to {receiver} "
                f"{times(len(sends))} in {duration(waited_ns)}. {lost}",
                port_errors(facts, None, what, near, far),
                sends,
                Severity.NOTE if kind == Message.DREQ else Severity.WARNING,
                time_lost_ns=waited_ns,
            )
    return None


def unanswered(facts: Facts, exchange: Exchange) -> _Trouble | None:
    last = exchange.messages[-1]
    if last.kind == Message.REJ and last.from_active and len(exchange.messages) > 1:  # it gave up
        last = exchange.messages[-2]
    if last.kind not in (*_REQUESTS, Message.DREQ) or exchange.of(Message.DREP):
        return None
    if last.kind in _REQUESTS and exchange.of(Message.REP, Message.SIDR_REP, Message.RTU):
        return None
    sends = _sends(facts, exchange, last.kind, last.from_active)
    retries = exchange.value(Message.REQ, "maxcmretr")
    expired = facts.capture.last_ns - last.time_ns > _patience_ns(exchange, "remoteresptout")
    exhausted = retries is not None and len(sends) > retries and (expired or len(sends) > 1)
    # One send with no retry after it means that an answer came, and the tap missed it.
    if not exhausted and len(sends) < 3:
        return None
    sender, receiver = _hosts(facts, exchange, last.from_active)
    silent = exchange.route.destination if last.from_active else exchange.route.source
    what = "Check that the peer has an active RDMA port at that address, with the same "
    what += "partition key" if silent.is_lid else "RoCE version, VLAN and partition key"
    waited_ns = sends[-1].time_ns - sends[0].time_ns
    return _Trouble(
        f"{receiver} never answered the {last.kind.name.replace('_', ' ')}{_for_service(exchange)} that {sender} sent "
        f"{times(len(sends))} in {duration(waited_ns)}.",
        run_on(facts, silent, what, "rdma link show; ibv_devinfo -v | grep -E 'hca_id|GID'"),
        sends,
        Severity.NOTE if last.kind == Message.DREQ else Severity.ERROR,
        Confidence.PROVED if exhausted else Confidence.LIKELY,
        waited_ns,
        silent,
    )


def rtu_missing(facts: Facts, exchange: Exchange) -> _Trouble | None:
    if exchange.of(Message.RTU, Message.DREQ, Message.DREP) or not exchange.of(Message.REP):
        return None
    has_data = exchange.connection and facts.connections.by_id(exchange.connection).active
    if has_data or exchange.value(Message.REJ, "reason") not in (None, 4):
        return None
    replies = _sends(facts, exchange, Message.REP, from_active=False)
    if len(replies) < 2 and facts.capture.last_ns - replies[0].time_ns <= _patience_ns(exchange, "localresptout"):
        return None
    active, passive = _hosts(facts, exchange)
    return _Trouble(
        f"{passive} accepted a connection{_for_service(exchange)} and sent its REP {times(len(replies))}, but neither "
        f"an RTU nor data came from {active}.",
        f"Check that the application on {active} handles its CM events, and that the REP reaches it.",
        replies,
        Severity.WARNING if len(replies) > 1 else Severity.NOTE,
        Confidence.LIKELY if len(replies) > 1 else Confidence.CANNOT_TELL,
        replies[-1].time_ns - replies[0].time_ns,
    )


RULES = (
    Rule(
        code="cm-unanswered",
        title="a connection request with no answer",
        meaning="A REQ, SIDR REQ or DREQ was retransmitted repeatedly with no reply. For a DREQ this is only a note.",
        traps="A request with no answer and no retry is not reported: the capture missed the answer.",
        checks="Whether the request reaches the peer; the RoCE version, VLAN and priority of QP 1's packets.",
        judge=mpa.along_with(_each_exchange("cm-unanswered", unanswered), mpa.unanswered),
    ),
    Rule(
        code="cm-rejected",
        title="a rejected connection",
        meaning="A REJ, an MPA reject or a SIDR REP with an error ended an attempt to connect. Each counts once.",
        traps="Reason 28 is also how some libraries settle two attempts that cross. "
        "That is a note, if the other one connected.",
        checks="Reason 8: nothing listens on that port. 28: the server's log and the private data. 10: a restart.",
        judge=mpa.along_with(_each_exchange("cm-rejected", rejected, refused=True), mpa.rejected),
    ),
    Rule(
        code="cm-rtu-missing",
        title="a connection that never became ready",
        meaning="The passive side sent a REP, and neither an RTU nor data followed.",
        traps="Data may stand in for the RTU. If the REP is not repeated, the capture may have missed the RTU.",
        checks="The active side's application, and the path that the REP takes.",
        judge=_each_exchange("cm-rtu-missing", rtu_missing),
    ),
    Rule(
        code="cm-retry",
        title="retransmitted CM messages",
        meaning="A REQ, REP or DREQ came again with the same communication ID. Each retry costs a CM timeout, "
        "usually 4.3 s. The details give the time that each leg took.",
        traps="A new communication ID is a new attempt. DREQs that cross from both sides are not retries.",
        checks="Which leg was lost; whether QP 1's packets use a lossless priority.",
        judge=_each_exchange("cm-retry", retried),
        thresholds=(RETRY_GAP,),
        follows=("cm-unanswered", "cm-rtu-missing"),
    ),
)
