"""Hosts files, `show_gids` and `rdma res show qp`."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from rdmascope.identify.address import Address

Lines = Sequence[tuple[int, str]]  # each with its number

_HOST_NAME = re.compile(r"(?=.*[^\W\d])\w[\w.-]{0,252}")
_GID_ROW = re.compile(r"(\w[\w.-]*)\s+(\d{1,3})\s+\d{1,4}\s+((?:[0-9a-fA-F]{4}:){7}[0-9a-fA-F]{4})\b(.*)")
_LINK_ROW = re.compile(r"(?:link|dev) ([\w.-]+)(?:/(\d{1,3}|-))? +(.*)")


class Gid(NamedTuple):
    device: str
    port: int
    address: Address
    interface: str


class QueuePair(NamedTuple):
    qpn: int
    peer_qpn: int
    pid: int | None
    command: str


@lru_cache(1 << 14)
def address_in(text: str) -> Address | None:
    """An IP address or a GID, and an IPv4 address for a GID that holds one."""
    with contextlib.suppress(ValueError):
        if "." in text or ":" in text:
            return Address.parse(text.partition("%")[0]).unmapped
    return None


def hosts(lines: Lines) -> dict[Address, str]:
    """Empty unless most lines are entries, as a log may have a line that looks like one."""
    rows = [words for _, line in lines if (words := line.partition("#")[0].split())]
    entries = [
        (address, words[1])
        for words in rows
        if len(words) > 1 and (address := address_in(words[0])) and all(map(_HOST_NAME.fullmatch, words[1:]))
    ]
    return dict(reversed(entries)) if 2 * len(entries) >= len(rows) else {}  # the first entry wins, as in the resolver


def gids(lines: Lines) -> Iterator[Gid]:
    for _, line in lines:
        if (row := _GID_ROW.match(line)) and (address := address_in(row[3])) and int(row[3][-19:].replace(":", ""), 16):
            last = row[4].split()[-1:]
            yield Gid(row[1], int(row[2]), address, "" if last in ([], ["v1"], ["v2"]) else last[0])


def rdma_rows(lines: Lines) -> Iterator[tuple[int, dict[str, Any]]]:
    """What iproute2's `rdma` printed, with or without -j or -p, in the form that -j gives it."""
    yield from _json_rows(lines)
    number, row = 0, None
    for at, line in lines:
        if found := _LINK_ROW.match(line):
            if row:
                yield number, row
            port = int(found[2]) if found[2] and found[2].isdigit() else None
            number, row = at, {"ifname": found[1], "port": port} | _pairs(found[3])
        elif row and len(words := line.split()) == 2 and words[0].isidentifier() and words[1].isdecimal():
            row |= _pairs(line)
        elif row:
            yield number, row
            row = None
    if row:
        yield number, row


def _pairs(text: str) -> dict[str, Any]:
    text, _, command = text.partition(" comm ")
    words = text.split()
    values = (int(word) if word.isdecimal() and len(word) <= 20 else word for word in words[1::2])
    return dict(zip(words[::2], values, strict=False)) | ({"comm": command.strip()} if command else {})


def _json_rows(lines: Lines) -> Iterator[tuple[int, dict[str, Any]]]:
    text, end = "\n".join(line for _, line in lines), 0
    before = counted_to = 0
    for start in (found.start() for found in re.finditer(r'(?m)^\[\s*\{\s*"', text if '"ifname"' in text else "")):
        if start < end:
            continue
        try:
            rows, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            return
        before, counted_to = before + text.count("\n", counted_to, start), start
        yield from ((lines[before][0], row) for row in rows if type(row) is dict and type(row.get("ifname")) is str)


def queue_pair(row: dict[str, Any]) -> QueuePair | None:
    """Only a connected one can be found in a capture."""
    qpn, peer_qpn, pid = (value if type(value := row.get(key)) is int else None for key in ("lqpn", "rqpn", "pid"))
    return QueuePair(qpn, peer_qpn, pid or None, str(row.get("comm", "")).strip("[]")) if qpn and peer_qpn else None
