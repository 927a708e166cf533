"""Counters as sysfs, `rdma statistic`, `ethtool -S`, `perfquery` and `ibqueryerrors` print them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from rdmascope.facts.ports import Port
from rdmascope.topics.evidence.readers.names import Lines

SYSFS, STATISTIC, ETHTOOL = "sysfs", "rdma statistic", "ethtool -S"
PERFQUERY, EXTENDED, QUERY_ERRORS = "perfquery", "perfquery -x", "ibqueryerrors"

_SETTINGS = {"lifespan", "ifindex", "ifname", "port", "PortSelect", "CounterSelect", "CounterSelect2"}
_SYSFS_ROW = re.compile(r"([\w.-]+)/ports/(\d{1,3})/(?:hw_)?counters/(\w+)\s*[:=\s]\s*(\d{1,20})$")
_ETHTOOL_COMMAND = re.compile(r"\bethtool\s+(?:-S|--statistics)\s+([\w.@-]+)")
_ETHTOOL_ROW = re.compile(r"([\w\[][\w\[\]:. -]*?)\s*:\s+(\d{1,20})$")
_ETHTOOL_NAME = re.compile(r"[rt]x_\w+_phy\s*:|[rt]x_prio\d_\w+\s*:|link_down_events_phy\s*:")
_PERFQUERY_HEAD = re.compile(r"# Port (extended )?counters: Lid (\d{1,5}) port (\d{1,3})\b")
_PERFQUERY_ROW = re.compile(r"(\w+):\.*\s*(\d{1,20})$")
_ERRORS_NODE = re.compile(r'Errors for (?:0x[0-9a-fA-F]+ )?"(.*)"')
_ERRORS_PORT = re.compile(r"GUID 0x([0-9a-fA-F]{1,16}) port (\d{1,3}):(.*)")
_ERRORS_VALUE = re.compile(r"\[(\w+) == (\d{1,20})\b[^\[\]]*\]")


class Reading(NamedTuple):
    tool: str
    port: Port
    name: str
    value: int
    line: int


def sysfs(lines: Lines) -> Iterator[Reading]:
    for number, line in lines:
        if "counters/" in line and (row := _SYSFS_ROW.search(line[-256:])) and row[3] not in _SETTINGS:
            yield Reading(SYSFS, Port(None, row[1], int(row[2])), row[3], int(row[4]), number)


def statistic(number: int, row: dict[str, Any]) -> Iterator[Reading]:
    """From one of `rdma_rows`. Those of `rdma link`, `rdma res` and of one QP's counters are no port's counters."""
    if type(row.get("port")) is int and not row.keys() & {"lqpn", "state", "cntn", "pd"}:
        port = Port(None, row["ifname"], row["port"])
        for name, value in row.items():
            if type(value) is int and 0 <= value < 1 << 64 and name not in _SETTINGS:
                yield Reading(STATISTIC, port, name, value, number)


def ethtool(lines: Lines) -> Iterator[Reading]:
    """Rows that `grep` has parted from their heading are known by mlx5's names."""
    port, inside = Port(), False
    for number, line in lines:
        if "ethtool" in line and (command := _ETHTOOL_COMMAND.search(line)):
            port, inside = Port(device=command[1]), True
        elif line == "NIC statistics:":
            inside = True
        elif (inside or _ETHTOOL_NAME.match(line)) and (row := _ETHTOOL_ROW.match(line)):
            yield Reading(ETHTOOL, port, row[1], int(row[2]), number)
        elif line.startswith("#"):
            inside = False


def perfquery(lines: Lines) -> Iterator[Reading]:
    tool, port = PERFQUERY, None
    for number, line in lines:
        if head := _PERFQUERY_HEAD.match(line):
            tool, port = EXTENDED if head[1] else PERFQUERY, Port(number=int(head[3]), lid=int(head[2]))
        elif line.startswith("#"):
            port = None
        elif port and (row := _PERFQUERY_ROW.match(line)) and row[1] not in _SETTINGS:
            yield Reading(tool, port, row[1], int(row[2]), number)


def query_errors(lines: Lines) -> Iterator[Reading]:
    node = None
    for number, line in lines:
        if named := _ERRORS_NODE.match(line):
            node = named[1]
        elif row := _ERRORS_PORT.match(line):
            port = Port(node, number=int(row[2]), guid=int(row[1], 16))
            for name, value in _ERRORS_VALUE.findall(row[3]):
                yield Reading(QUERY_ERRORS, port, name, int(value), number)


def is_query_errors(lines: Lines) -> bool:
    """On a clean fabric it prints only this."""
    return any(line.startswith("## Summary:") and "nodes checked" in line for _, line in lines)
