"""NCCL's log, from release 2.3 on. Launchers add prefixes, so records are sought inside lines."""

import re
from collections import defaultdict

from rdmascope.facts.ports import Citation
from rdmascope.identify.address import Address
from rdmascope.topics.evidence.logged import MAX_QUEUE_PAIRS, FailedCall, Failure, Logged, Outage, Process
from rdmascope.topics.evidence.readers.names import address_in

WATCHDOG = "Watchdog caught collective operation timeout"
SIGNS = (b" NCCL INFO ", b" NCCL WARN ", WATCHDOG.encode())
WORDS = (
    b" NCCL WARN NET/IB",
    b"Got completion ",
    b"; OOB ",
    b" nranks ",
    b" localRanks ",
    b" qpn ",
    b" WARN Call to ibv_",
    WATCHDOG.encode(),
)

_HEAD = re.compile(
    r"(?<![\w-])([\w-]{1,64}):(\d{1,9}):\d{1,9} \[(-?\d{1,3})\] (?:\S+:\d+ (?:\(\w+\) )?)?NCCL (?:INFO|WARN) "
)
_TIME = re.compile(r"\[(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)[.\d]*\] $")
_SIDE_CHANNEL = re.compile(r"; OOB [^\s:]+:([^\s<]+)<")
_RANK = re.compile(r"\brank (\d{1,7}) n[rR]anks (\d{1,7}) (?:.*?localRanks (\d{1,4}) )?")
_QUEUE_PAIR = re.compile(r" qpn (\d{1,8}) mtu \d")
_GID = re.compile(r" GID -?\d+ \(([0-9A-Fa-f]{1,16})/([0-9A-Fa-f]{1,16})\)")
_LID = re.compile(r" LID (\d{1,5})\b")
_COMPLETION = re.compile(r"Got completion (?:from peer|with (?:error|status))")
_STATUS = re.compile(r"with (?:error |status=(?:\w+\()?)(\d{1,3})\)?,? op")
_PEER = re.compile(r"from peer ([^\s<]+)<")
_GIDS = re.compile(r"localGid ([0-9a-f:.]+) remoteGids? ?([0-9a-f:.]+)")
_CALL = re.compile(
    r"Call to (ibv_(?:reg_mr|modify_qp|create_qp|create_cq)\w*) failed(?: with (?:error |\d+ )?([A-Za-z ]*))?"
)
_DEVICE = re.compile(r" hca ([\w.-]+)")
_PORT_ERROR = re.compile(
    r"(?:([\w.-]{1,64}):(\d{1,3}) )?Got (?:non-fatal )?async (?:error )?event\b.{0,40}?\bport error"
)


class NcclReader:
    def __init__(self, logged: Logged) -> None:
        self._logged = logged
        self._hosts_by_pid: dict[int, set[str]] = defaultdict(set)

    def read(self, line: str, citation: Citation) -> None:
        if WATCHDOG in line:
            self._logged.watchdog = self._logged.watchdog or citation
        heads = list(_HEAD.finditer(line)) if "NCCL " in line else []
        if _COMPLETION.search(headless := line[: heads[0].start()] if heads else line):  # its start was cut off
            self._logged.add_failure(_failure(Process("", 0), headless), citation)
        hosts = [self._host(head[1], int(head[2])) for head in heads]
        starts = [head.end(1) - len(host) for head, host in zip(heads, hosts, strict=True)]
        for head, host, start, end in zip(heads, hosts, starts, [*starts[1:], len(line)], strict=False):
            process = self._logged.process(host, int(head[2]))
            if (host, process.pid) in self._logged.processes:
                self._hosts_by_pid[process.pid].add(host)
            process.shares_host |= int(head[3]) > 0
            time = _TIME.search(line[max(0, start - 40) : start])
            self._record(process, line[head.end() : end], citation, time[1] if time else "", "WARN" in head[0])

    def _host(self, word: str, pid: int) -> str:
        """A record that follows a cut one has the end of that before its host's name."""
        known = self._hosts_by_pid.get(pid, ())
        return word if word in known else max((host for host in known if word.endswith(host)), key=len, default=word)

    def _record(self, process: Process, text: str, citation: Citation, when: str, is_warning: bool) -> None:
        if _COMPLETION.search(text):
            self._logged.add_failure(_failure(process, text), citation, when)
        elif "async" in text and (port := _PORT_ERROR.search(text)):
            outage = Outage(process.host, port[1] or "", int(port[2]) if port[2] else None, "went down")
            self._logged.add_outage(outage, citation, when)
        elif is_warning and (call := _CALL.match(text)):
            self._logged.add_call(FailedCall(process.host, call[1], (call[2] or "")[:80].strip()), citation, when)
        elif side := _SIDE_CHANNEL.search(text):
            process.side_address = address_in(side[1])
        elif rank := _RANK.search(text):
            process.shares_host |= int(rank[3] or 1) > 1
            if int(rank[2]) > process.ranks:
                process.rank, process.ranks = int(rank[1]), int(rank[2])
        elif (queue := _QUEUE_PAIR.search(text)) and (address := _own_address(text)):
            key = address, int(queue[1])
            if self._logged.has_room(self._logged.queue_pairs, key, MAX_QUEUE_PAIRS):
                self._logged.queue_pairs[key] = process


def _own_address(text: str) -> Address | None:
    if gid := _GID.search(text):
        return Address.of_bytes(b"".join(int(half, 16).to_bytes(8, "little") for half in gid.groups())).unmapped
    return Address(int(lid[1])) if (lid := _LID.search(text)) else None


def _failure(process: Process, text: str) -> Failure:
    status, peer, gids, device = (pattern.search(text) for pattern in (_STATUS, _PEER, _GIDS, _DEVICE))
    return Failure(
        process.host,
        int(status[1]) if status else None,
        process.pid,
        device[1] if device else "",
        address=address_in(gids[1]) if gids else None,
        peer_side_address=address_in(peer[1]) if peer else None,
        peer_address=address_in(gids[2]) if gids else None,
    )
