"""What people have in hand when they ask: a completion status, a vendor error, a reject reason, a NAK or a counter."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rdmascope.topics.evidence.counter_names import COUNTERS
from rdmascope.topics.evidence.statuses import BY_SYNDROME, STATUSES, VENDOR_ERRORS, Status
from rdmascope.wire.mad.cm import REJECT_REASONS
from rdmascope.wire.transport import AckKind, syndrome_words


class Term(NamedTuple):
    title: str
    meaning: str
    code: str = ""  # the finding that shows the same


_REJECTIONS = {
    1: "The peer could not create another QP.",
    3: "The peer ran out of memory or of another resource.",
    4: "The side that sent the REJ gave up waiting for the next CM message, or its application closed the attempt.",
    6: "The peer knows no such connection attempt: it has timed out there, or the peer has restarted.",
    8: "Nothing listens on that port or service ID at the peer's address.",
    10: "The peer still holds an old connection to the same QPN, as it does after this side has restarted.",
    12: "The GID in the request is not one of the peer's port. Check the GID index, the VLAN and the RoCE version.",
    26: "The peer does not accept the path MTU that was asked for.",
    27: "The peer allows fewer READs and atomics at once than were asked for.",
    28: "The peer's application called rdma_reject, or closed the attempt. The REJ's private data may say why.",
}
# Names of `enum ib_cm_rej_reason` that differ from our words for them.
_REJECT_NAMES = {
    "no qp": 1, "no eec": 2, "unsupported": 5, "invalid comm id": 6, "stale conn": 10, "port cm redirect": 24,
    "port redirect": 25, "insufficient resp resources": 27, "consumer defined": 28, "consumer reject": 28,
    "invalid rnr retry": 29, "duplicate local comm id": 30,
}  # fmt: skip
_CM_EVENTS = {
    "rejected": ("The peer refused the connection. The event's status is the reject reason.", "cm-rejected"),
    "unreachable": ("The peer did not answer the connection request.", "cm-unanswered"),
    "connect error": ("The connection failed while it was being set up.", "cm-rtu-missing"),
    "addr error": ("The peer's address could not be resolved: check the route, and ARP or neighbour discovery.", ""),
    "route error": ("No path to the peer was found. On InfiniBand, the subnet manager gives it.", "mad-error"),
}
_NAK_STATUSES = {1: 9, 2: 10, 3: 11, 4: 15}  # what the requester's completion then says
_COUNTED_AT = {"sender": " The sender of the requests counts it.", "receiver": " The receiver counts it.", "port": ""}


def _of_status(status: Status, title: str = "", remark: str = "") -> Term:
    own = f"status {status.number}: {status.name} ({status.words})"
    return Term(f"{title}, with {own}" if title else f"Completion {own}", status.meaning + remark, status.code)


def _status(number: int) -> Term | None:
    return _of_status(STATUSES[number]) if number in STATUSES else None


def _vendor_error(number: int) -> Term | None:
    if number not in VENDOR_ERRORS:
        return None
    remark = " Other adapters give this number other meanings."
    return _of_status(VENDOR_ERRORS[number], f"mlx5 vendor error {number} ({number:#x})", remark)


def _cqe_syndrome(number: int) -> Term | None:
    return _of_status(BY_SYNDROME[number], f"mlx5 CQE syndrome {number:#04x}") if number in BY_SYNDROME else None


def _rejection(number: int) -> Term | None:
    if number not in REJECT_REASONS:
        return None
    meaning = _REJECTIONS.get(number, "The peer refused the connection with a REJ, and gave this reason.")
    return Term(f"CM reject reason {number}: {REJECT_REASONS[number]}", meaning, "cm-rejected")


def _nak(number: int) -> Term | None:
    kind, code = divmod(number, 32)
    if kind == AckKind.RNR_NAK:
        meaning, finding = "The receiver had no receive posted, and the sender must wait that long.", "rnr-nak"
    elif kind == AckKind.NAK and code == 0:
        meaning, finding = "The receiver missed a packet, and asks for a retransmission from that PSN.", "packet-loss"
    elif kind == AckKind.NAK and code in _NAK_STATUSES:
        status = STATUSES[_NAK_STATUSES[code]]
        meaning, finding = f"{status.meaning} The requester sees completion status {status.number}.", status.code
    else:
        return None
    return Term(f"AETH syndrome {number:#04x}: {syndrome_words(number)}", meaning, finding)


def _unknown_vendor_error(number: int) -> Term:
    meaning = "Vendors publish no list of these, and this one is not known here. Look up the status printed beside it."
    return Term(f"Vendor error {number} ({number:#x})", meaning)


# The words before a number, as `_plain` leaves them, and what the number may then be.
_LABELS: dict[str, tuple[Callable[[int], Term | None], ...]] = {
    r"vend(?:or)?(?: err(?:or)?| syndrome)?": (lambda number: _vendor_error(number) or _unknown_vendor_error(number),),
    r"rej(?:ect(?:ed|ion)?)?(?: reason| status| error)?|reason": (_rejection,),
    r"aeth(?: syndrome)?|nak": (_nak,),
    r"hw synd": (),
    r"synd(?:rome)?": (_cqe_syndrome, _nak),
    r"status(?: number)?|error|wc|cqe|completion": (_status,),
}
_NUMBER = r"0x[0-9a-f]{1,8}|\d{1,9}"
_LABELLED = re.compile(rf"\b(?:{'|'.join(f'({label})' for label in _LABELS)}) ({_NUMBER})\b")


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[a-z0-9]+", text.lower()))


def _number(text: str) -> int:
    return int(text, 16 if text.startswith("0x") else 10)


def _names() -> Iterator[tuple[str, Term | None]]:
    """Each way to write a term."""
    for status in STATUSES.values():
        short = status.name.removeprefix("IBV_WC_")
        names = (status.name, f"IB_WC_{short}", short, status.words, status.words.replace("counter", "count"))
        yield from ((name, _status(status.number)) for name in names)
    yield "retry exceeded error", _status(12)  # Open MPI's words
    for words, number in ({words: number for number, words in REJECT_REASONS.items()} | _REJECT_NAMES).items():
        yield from (
            (name, _rejection(number)) for name in (words, "IB_CM_REJ_" + _plain(words).upper().replace(" ", "_"))
        )
    for event, (meaning, code) in _CM_EVENTS.items():
        name = f"RDMA_CM_EVENT_{event.upper().replace(' ', '_')}"
        yield name, Term(name, meaning, code)
    for name, counter in COUNTERS.items():
        yield name, Term(f"Counter {name}", counter.doc + _COUNTED_AT[counter.side], counter.code)


def names() -> list[str]:
    """Those of one word, for completion and for suggestions."""
    return list(dict.fromkeys(name for name, _ in _names() if " " not in name))


def look_up(text: str) -> list[Term]:
    """A bare number may be several things, the likeliest first. A line of a log may name several."""
    plain = _plain(text)
    if re.fullmatch(_NUMBER, plain):
        readings = (_status, _vendor_error, _rejection, _nak)
        found = [read(_number(plain)) for read in ((_cqe_syndrome, *readings) if "x" in plain else readings)]
    elif not (found := [term for name, term in _names() if _plain(name) == plain]):
        # Inside a line, only a name that is no everyday word.
        words = set(re.findall(r"\w+", text.lower()))
        found = [
            term
            for name, term in _names()
            if (name.lower() in words and re.search("_|[a-z][A-Z]", name))
            or (name.count(" ") > 1 and f" {_plain(name)} " in f" {plain} ")
        ]
        for match in _LABELLED.finditer(plain):
            *labels, number = match.groups()
            (reads,) = (reads for label, reads in zip(labels, _LABELS.values(), strict=True) if label)
            found += [read(_number(number)) for read in reads]
    return list(dict.fromkeys(filter(None, found)))
