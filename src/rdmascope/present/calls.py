"""Calls, and their figures by operation, as text and as JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from rdmascope import units
from rdmascope.topics.calls.calls import Columns
from rdmascope.topics.calls.summary import PERCENTILES

_LINE = "%8s %8s %12s  %-25s %-20s %8s %9s  %s\n"
HEADING = _LINE % ("Request", "Reply", "Time", "Server/QP", "Operation", "Bytes", "Latency", "Status and details")
_NO_REPLY = {
    "unanswered": "no reply",
    "reply-not-captured": "reply not captured",
    "one-way": "replies not captured",
    "untracked": "too many calls open to match",
}
_SHOWN = (
    "request_frame", "response_frame", "time_ns", "server", "qpn", "operation", "bytes", "latency_ns", "status",
    "state",
)  # fmt: skip
_DETAILS = ("protocol", "id", "namespace", "lba", "blocks", "offset", "rdma_reads", "rdma_writes", "damaged")

_duration = lru_cache(65_536)(units.duration)


def _details(
    protocol: str, identifier: int, namespace: int | None, lba: int | None, blocks: int | None, offset: int | None,
    reads: int, writes: int, damaged: bool,
) -> str:  # fmt: skip
    if protocol == "nvme":
        text = f"cid={identifier:#06x} nsid={namespace}" if namespace else f"cid={identifier:#06x}"
        text += "" if lba is None else f" lba={lba} blocks={blocks}"
    elif protocol == "smb-direct":
        text = f"mid={identifier}" if offset is None else f"mid={identifier} offset={offset}"
    else:
        text = f"xid={identifier:#010x}" if offset is None else f"xid={identifier:#010x} offset={offset}"
    if reads:
        text += f" READs={reads}"
    if writes:
        text += f" WRITEs={writes}"
    return f"{text} [bad ICRC]" if damaged else text


def call_lines(page: Columns, origin_ns: int) -> str:
    shown = zip(*(page[name] for name in _SHOWN), map(_details, *(page[name] for name in _DETAILS)), strict=True)
    return "".join([
        _LINE % (
            request, reply or "-", f"{(time_ns - origin_ns) / 1e9:.6f}", f"{server}/{qpn}", operation,
            "?" if size is None else size, "-" if latency is None else _duration(latency),
            f"{status or _NO_REPLY.get(state, 'status not captured')}  {details}",
        )
        for request, reply, time_ns, server, qpn, operation, size, latency, status, state, details in shown
    ])  # fmt: skip


def operation_lines(operations: Sequence[dict[str, Any]]) -> str:
    counts, times = ("calls", "failed", "unanswered"), (*(f"p{percent}" for percent in PERCENTILES), "max")
    rows = [["Protocol", "Operation", *map(str.title, counts), "Bytes", *times]]
    rows += [
        [
            figures["protocol"],
            figures["operation"],
            *(f"{figures[name]:,}" for name in counts),
            units.size(figures["bytes"]),
            *(units.duration(figures[f"{name}_ns"]) if figures["answered"] else "-" for name in times),
        ]
        for figures in operations
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join(
        "  ".join(cell.ljust(widths[at]) if at < 2 else cell.rjust(widths[at]) for at, cell in enumerate(row)) + "\n"
        for row in rows
    )


def _json_lines(page: Columns) -> list[str]:
    """Encodes a column at a time, which is several times faster than a dictionary for each call."""
    members, columns = [], []
    for name, values in page.items():
        if name != "request_frame" and values[0] == values[-1] and values.count(values[0]) == len(values):
            members.append(f'"{name}": {json.dumps(values[0])}'.replace("%", "%%"))
            continue
        members.append(f'"{name}": %s')
        plain = type(values[0]) is int and None not in values
        columns.append(values if plain else json.dumps(values, separators=("\n", ":"))[1:-1].split("\n"))
    line = "\n{" + ", ".join(members) + "}"
    return [line % row for row in zip(*columns, strict=True)]


def json_pieces(pages: Iterable[Columns], rest: dict[str, Any]) -> Iterator[str]:
    """One object: `calls`, a line each, and then the keys of `rest`."""
    yield '{"schema": 1, "calls": ['
    for number, page in enumerate(pages):
        yield "," * (number > 0) + ",".join(_json_lines(page))
    yield f"\n], {json.dumps(rest)[1:]}\n"
