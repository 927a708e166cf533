"""The failed completions that UCX and Open MPI's openib log."""

import re

from rdmascope.facts.ports import Citation
from rdmascope.identify.address import Address
from rdmascope.topics.evidence.logged import MAX_FAILURES, Failure, Logged
from rdmascope.topics.evidence.readers.names import address_in
from rdmascope.topics.evidence.statuses import BY_SYNDROME, STATUSES

SIGNS = (b" UCX  ", b"btl_openib", b"ib_mlx5_log.c", b"rc_verbs_iface.c", b"(synd 0x")
WORDS = (b"(synd 0x", b" wqe[", b" completion with error: ", b" error polling ")

_WHO = re.compile(r"\[([\w.-]{1,253}): ?(\d{1,9}) *:")
_SYNDROME = re.compile(r"\(synd 0x([0-9a-f]{1,2}) vend ")
_DEVICE = re.compile(r" on ([\w.-]{1,64}):\d")
_QUEUE_PAIR = re.compile(r" QP 0x([0-9a-f]{1,6}) wqe\[")
_VERBS = re.compile(r" completion with error: ([^\[]*)(?:\[qpn 0x([0-9a-f]{1,6}) )?")
_PEER_QPN = re.compile(r"\brqpn 0x([0-9a-f]{1,6})[ \]]")
_PEER_GID = re.compile(r"\bdgid[ =]([0-9a-f:.]+)[ \]]")
_PEER_LID = re.compile(r"\b[rd]lid[ =](\d{1,5})[ \]]")
_OPENIB = re.compile(
    r"from ([\w.-]{1,253}) (?:to: ([\w.-]{1,253}) )?error polling .{0,8}CQ with status .{0,60}?status number (\d{1,3}) "
)


class MpiReader:
    def __init__(self, logged: Logged) -> None:
        self._logged = logged
        self._begun: dict[tuple[str, int | None], tuple[Failure, Citation]] = {}  # UCX names the ends on a later line
        self._last: tuple[str, int | None] = ("", None)

    def read(self, line: str, citation: Citation) -> None:
        if "error polling" in line and (found := _OPENIB.search(line)):
            peer = "" if found[2] in (None, "unknown") else _short(found[2])
            self._logged.add_failure(Failure(_short(found[1]), int(found[3]), peer_host=peer), citation)
        elif "(synd 0x" in line and (found := _SYNDROME.search(line)):
            status, who = BY_SYNDROME.get(int(found[1], 16)), _who(line)
            device = named[1] if (named := _DEVICE.search(line)) else ""
            self._end(who, "")
            if self._logged.has_room(self._begun, who, MAX_FAILURES):
                self._begun[who] = Failure(who[0], status.number if status else None, who[1], device), citation
            self._last = who
            if " wqe[" in line:  # up to UCX 1.5, all is on one line
                self._end(who, line)
        elif " wqe[" in line:
            self._end(who if (who := _who(line))[0] else self._last, line)
        elif "completion with error" in line and (found := _VERBS.search(line)):
            words, (host, pid) = found[1].strip().lower(), _who(line)
            number = next((status.number for status in STATUSES.values() if status.words.lower() == words), None)
            failure = Failure(host, number, pid, qpn=int(found[2], 16) if found[2] else None)
            self._logged.add_failure(_with_peer(failure, line), citation)

    def finish(self) -> None:
        for who in list(self._begun):
            self._end(who, "")

    def _end(self, who: tuple[str, int | None], line: str) -> None:
        if begun := self._begun.pop(who, None):
            failure, citation = begun
            if queue := _QUEUE_PAIR.search(line):
                failure = failure._replace(qpn=int(queue[1], 16))
            self._logged.add_failure(_with_peer(failure, line), citation)


def _short(host: str) -> str:
    """As NCCL has it."""
    return host if address_in(host) else host.partition(".")[0]


def _who(line: str) -> tuple[str, int | None]:
    """The last, as a launcher's prefix may look the same."""
    found = _WHO.findall(line)
    return (_short(found[-1][0]), int(found[-1][1])) if found else ("", None)


def _with_peer(failure: Failure, line: str) -> Failure:
    qpn, gid, lid = (pattern.search(line) for pattern in (_PEER_QPN, _PEER_GID, _PEER_LID))
    is_roce = "rmac" in line  # there the LID's field holds a UDP port
    address = Address(int(lid[1])) if lid and int(lid[1]) and not is_roce else address_in(gid[1]) if gid else None
    return failure._replace(peer_address=address, peer_qpn=int(qpn[1], 16) if qpn else None)
