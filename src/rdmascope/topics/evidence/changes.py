"""From readings of counters to their changes."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from rdmascope.facts.ports import Citation, CounterChange, Port
from rdmascope.topics.evidence import origins
from rdmascope.topics.evidence.counter_names import ceiling
from rdmascope.topics.evidence.origins import Origin
from rdmascope.topics.evidence.readers.counters import ETHTOOL, EXTENDED, PERFQUERY, QUERY_ERRORS, STATISTIC, SYSFS

_OF_THE_FABRIC = (PERFQUERY, EXTENDED, QUERY_ERRORS)  # the same from whichever host they are run
_WRAP = 1 << 32

_Key = tuple[Port, str]


@dataclass(eq=False)
class Sheet:
    """What one run of a tool printed: each counter's value and line."""

    origin: Origin
    tool: str
    values: dict[_Key, tuple[int, int]] = field(default_factory=dict)


@dataclass
class Changes:
    compared: list[CounterChange] = field(default_factory=list)  # also those that did not move
    single: list[str] = field(default_factory=list)  # files whose counters were read only once
    mixed: list[str] = field(default_factory=list)  # files that may be of several hosts


def changes(sheets: Sequence[Sheet]) -> Changes:
    found = Changes()
    families: dict[str, dict[Origin, list[Sheet]]] = defaultdict(lambda: defaultdict(list))
    for sheet in sheets:
        families[SYSFS if sheet.tool.startswith(STATISTIC) else sheet.tool][sheet.origin].append(sheet)
    for tool, by_origin in families.items():
        groups = {"": list(by_origin)} if tool in _OF_THE_FABRIC else origins.by_host(list(by_origin))
        for label, group in groups.items():
            host = None if tool in _OF_THE_FABRIC else group[0].host or _label_words(label) or None
            series = [sheet for origin in origins.in_order(group) for sheet in by_origin[origin]]
            compared, files = list(_compare(series, host)), [origin.file for origin in group]
            if not label and tool not in _OF_THE_FABRIC and _may_be_mixed(group, compared):
                found.mixed += files
            elif compared or (tool == QUERY_ERRORS and len(series) > 1):
                found.compared += compared
            else:
                found.single += files
    # perfquery prints some counters with and without -x, and only the wider ones never stop.
    widest = {(change.port, change.name): change for change in sorted(found.compared, key=lambda it: not it.saturated)}
    found.compared = list(widest.values())
    return found


def _label_words(label: str) -> str:
    return os.path.basename(label.rstrip("/._- ")).removesuffix(".txt").strip("._- ")


def _may_be_mixed(group: Sequence[Origin], compared: Sequence[CounterChange]) -> bool:
    """Files that name no host: a/1 a/2 b/1 b/2 look just like 1/a 1/b 2/a 2/b."""
    folders = Counter(os.path.dirname(origin.snapshot) for origin in group if origin.is_loose)
    many = len({origin.snapshot for origin in group}) > 2
    return sum(count > 1 for count in folders.values()) > 1 or (many and any(change.fell for change in compared))


def _compare(series: Sequence[Sheet], host: str | None) -> Iterator[CounterChange]:
    shared = Counter(origin.snapshot for origin in {sheet.origin for sheet in series})
    last: dict[_Key, tuple[int, int, Sheet]] = {}
    found: dict[_Key, CounterChange] = {}
    for at, sheet in enumerate(series):
        origin, values = sheet.origin, sheet.values
        if sheet.tool == ETHTOOL and shared[origin.snapshot] > 1:  # it does not print its interface
            device = os.path.splitext(os.path.abspath(origin.file).removeprefix(origin.snapshot))[0].strip("/._- ")
            values = {(port._replace(device=port.device or device), name): it for (port, name), it in values.items()}
        if sheet.tool == QUERY_ERRORS and at:  # it leaves out what is zero
            last = dict.fromkeys(values, (0, 0, series[at - 1])) | last
        for key, (value, line) in values.items():
            if earlier := last.get(key):
                was, was_line, before = earlier
                if before.tool != sheet.tool and before.origin.snapshot == origin.snapshot:
                    continue  # the same counter at the same time, from another tool
                if key not in found:
                    found[key] = _begin(key, host, before, was_line)
                _advance(found[key], was, value, sheet, line)
            last[key] = value, line, sheet
    yield from found.values()


def _begin(key: _Key, host: str | None, sheet: Sheet, line: int) -> CounterChange:
    (port, name), origin = key, sheet.origin
    own = [gid for gid in origin.gids if port.device == gid.interface or port[1:3] == (gid.device, gid.port)]
    return CounterChange(
        port._replace(node=port.node or host),
        name,
        of_ethtool=sheet.tool == ETHTOOL,
        addresses=list(dict.fromkeys(gid.address for gid in own)) if port.device else (),
        start_ns=origin.time_ns,
        citations=[Citation(origin.file, line)] if line else [],
    )


def _advance(change: CounterChange, was: int, value: int, sheet: Sheet, line: int) -> None:
    highest = ceiling(change.name) if sheet.tool != EXTENDED else None
    if value >= was:
        change.change += value - was
    elif not highest and sheet.tool.startswith((SYSFS, STATISTIC)) and _has_wrapped(was, value):
        change.change += value + _WRAP - was  # mlx5's queue counters have 32 bits
    else:
        change.change, change.fell = change.change + value, True
    change.saturated, change.end_ns = value == highest, sheet.origin.time_ns
    if value != was or len(change.citations) < 2:
        change.citations = [*change.citations[:1], Citation(sheet.origin.file, line)]


def _has_wrapped(was: int, value: int) -> bool:
    return _WRAP * 3 // 4 < was < _WRAP and value < _WRAP // 4


def named(change: CounterChange, names: dict[str, str]) -> CounterChange:
    """With the name that other files give to its LID or address."""
    addresses = [str(change.port.lid)] if change.port.lid else change.addresses
    name = next((names[address] for address in addresses if address in names), None)
    return replace(change, port=change.port._replace(node=name)) if name and not change.port.node else change
