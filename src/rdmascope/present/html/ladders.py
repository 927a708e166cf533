"""The CM exchanges that failed or had the wrong priority, message by message."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rdmascope import units
from rdmascope.facts.exchange import CmMessage, Exchange
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Finding
from rdmascope.present.html.page import priority_words
from rdmascope.topics.priority import TOPIC as PRIORITY
from rdmascope.topics.priority import audit
from rdmascope.topics.priority import conversations as priorities
from rdmascope.topics.setup import TOPIC as SETUP
from rdmascope.wire.mad.cm import Message, service_words
from rdmascope.wire.mad.rejection import rejection_words, sidr_words

CODES = SETUP.codes | PRIORITY.codes
_REQUESTS = (Message.REQ, Message.SIDR_REQ)
_ANSWERS = (Message.REP, Message.SIDR_REP, Message.REJ)
_ROLES = {"data": "Requests", "response": "Responses"}


class Rung(NamedTuple):
    frame: int
    time: str  # since the exchange began
    rightwards: bool
    label: str
    marks: str
    fault: str


class Ladder(NamedTuple):
    id: str
    connection: int | None
    hosts: tuple[str, str]
    service: str
    rungs: list[Rung]
    ending: str
    findings: Sequence[Finding]


def _refusal(exchange: Exchange, kind: Message) -> str:
    if kind == Message.REJ:
        known = exchange.value(kind, "reason") is not None
        return rejection_words(exchange.bodies[kind], exchange.service) if known else "rejected"
    status = exchange.value(kind, "status") if kind == Message.SIDR_REP else None
    return sidr_words(status, exchange.service) if status else ""


def _fault(exchange: Exchange, message: CmMessage) -> str:
    first = next(seen for seen in exchange.of(message.kind) if seen.from_active == message.from_active)
    return _refusal(exchange, message.kind) or ("" if first is message else "retransmitted")


def _ending(exchange: Exchange) -> str:
    if exchange.of(*_REQUESTS) and not exchange.of(*_ANSWERS):
        return "No answer in the capture"
    return "No RTU in the capture" if exchange.of(Message.REP) and not exchange.of(Message.RTU, Message.REJ) else ""


def ladder(facts: Facts, exchange: Exchange, findings: Sequence[Finding]) -> Ladder:
    start = exchange.messages[0]
    connection = facts.connections.by_id(exchange.connection) if exchange.connection else None
    conversation = priorities.of_connection(connection) if connection else priorities.of_exchange(exchange)
    causes = {finding.code for finding in findings if not finding.caused_by}
    checks = [check for code, check in audit.checks(facts.settings).items() if code in causes]
    odd = [difference.use for check in checks for difference in check(conversation)]
    odd_frames = {frame for use in odd for frame in use.frames}
    rungs = [
        Rung(
            message.frame,
            f"+{units.duration(message.time_ns - start.time_ns)}" if message is not start else "0",
            message.from_active,
            message.kind.name.replace("_", " "),
            priority_words(message.priority),
            _fault(exchange, message) or "priority differs" * (message.frame in odd_frames),
        )
        for message in exchange.messages
    ]
    rungs += [
        Rung(
            use.frames[0],
            "",
            use.sender == exchange.route.source,
            f"{_ROLES[use.role]} ({use.packets:,})",
            priority_words(use.priority),
            "priority differs" * (use in odd),
        )
        for use in conversation.of("data", "response")
    ]
    return Ladder(
        f"exchange-{start.frame}",
        exchange.connection,
        (facts.host(exchange.route.source), facts.host(exchange.route.destination)),
        service_words(exchange.service) if exchange.service else "",
        sorted(rungs),
        _ending(exchange),
        findings,
    )


def troubled_exchanges(facts: Facts, findings: Sequence[Finding]) -> Iterator[tuple[Exchange, list[Finding]]]:
    """Attempts that made no connection share a finding, which names the frames of only the first few."""
    concerned: dict[int | None, list[Finding]] = {}
    for finding in findings:
        if finding.code in CODES:
            concerned.setdefault(finding.connection, []).append(finding)
    for exchange in map(facts.connections.exchange, range(len(facts.connections.exchanges))) if concerned else ():
        frames = {message.frame for message in exchange.messages}
        own = concerned.get(exchange.connection, []) if exchange.connection else []
        own = own + [finding for finding in concerned.get(None, []) if frames.intersection(finding.frames)]
        failed = _ending(exchange) or any(_refusal(exchange, message.kind) for message in exchange.messages)
        if own or (failed and None in concerned):
            yield exchange, own
