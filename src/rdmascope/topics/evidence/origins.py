"""Which host a piece of text is from and when, as most tools print neither."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from rdmascope.files.sidecar import HEADING
from rdmascope.topics.evidence.readers.counters import ETHTOOL
from rdmascope.topics.evidence.readers.names import Gid, Lines

BEFORE, AFTER = 0, 1

_HEADING = re.compile(rf"{HEADING}(\S+) at (\d{{1,10}}(?:\.\d+)?)\b")
_PDSH_LINE = re.compile(r"(\w[\w.-]*):(?: +([^\d\s].*)| +(\d+\s.*)|)$")
_MARK = re.compile(r"(?<![a-z])(?:(before|pre|start|begin|old)|after|post|end|stop|new)(?![a-z])", re.IGNORECASE)


@dataclass(eq=False)
class Origin:
    """A file, or one host's part of one."""

    file: str
    host: str | None = None
    time_ns: int | None = None
    kinds: set[str] = field(default_factory=set)
    gids: list[Gid] = field(default_factory=list)
    snapshot: str = ""  # a path that it shares with the other files that were taken with it
    is_loose: bool = False  # its folder has several files of its kind


def parts(file: str, lines: Lines) -> Iterator[tuple[Origin, Lines]]:
    """Splits at our own headings, or by the `host: ` that pdsh and clush put before every line."""
    starts = [(at, found) for at, (_, line) in enumerate(lines) if (found := _HEADING.match(line))]
    if starts:
        for (at, found), end in zip(starts, [*(at for at, _ in starts[1:]), len(lines)], strict=True):
            yield Origin(file, found[1], nanoseconds(found[2])), lines[at + 1 : end]
        return
    by_host = defaultdict(list)
    for number, line in lines:
        if row := _PDSH_LINE.match(line):
            by_host[row[1]].append((number, row[2] or row[3] or ""))
    if 10 * sum(map(len, by_host.values())) >= 9 * len(lines):  # the rest: hosts that could not be reached
        yield from ((Origin(file, host), own) for host, own in by_host.items())
    else:
        yield Origin(file), lines


def nanoseconds(seconds: str) -> int:
    whole, _, fraction = seconds.partition(".")
    return int(whole + fraction[:9].ljust(9, "0"))


def mark(path: str) -> tuple[str, int, str] | None:
    """What precedes a word such as `before` or `after` in the last parts of a path, which it is, and what follows."""
    tail = len(path) - len(os.sep.join(path.split(os.sep)[-3:]))
    found = [*_MARK.finditer(path, tail)]
    return (path[: found[-1].start()], BEFORE if found[-1][1] else AFTER, path[found[-1].end() :]) if found else None


def gather_snapshots(origins: Sequence[Origin]) -> None:
    """The files of one folder are one snapshot, and share its host, time and addresses, unless two are of a kind."""
    groups = defaultdict(list)
    for origin in origins:
        origin.snapshot = path = os.path.abspath(origin.file)
        if not (origin.host and origin.time_ns):
            folder, name = os.path.split(path)
            marked = mark(name)
            snapshot = path.removesuffix(marked[2]) if marked else folder
            groups[snapshot, None if "host name" in origin.kinds else origin.host].append(origin)
    for (snapshot, _), group in groups.items():
        kinds = Counter(kind for origin in group for kind in origin.kinds)
        if mark(snapshot) or kinds["time"]:
            del kinds[ETHTOOL]  # one for each interface
        is_one = max(kinds.values(), default=0) <= 1
        times = [origin.time_ns for origin in group if origin.time_ns]
        host = next((origin.host for origin in group if origin.host), None)
        for origin in group:
            origin.is_loose = not is_one
            if is_one:
                origin.snapshot, origin.host, origin.time_ns = snapshot, host, times[0] if times else None
        if is_one:
            _share_gids(group)
    by_host = defaultdict(list)
    for origin in origins:
        by_host[origin.host].append(origin)
    for host, group in by_host.items():
        if host:
            _share_gids(group)


def _share_gids(group: Iterable[Origin]) -> None:
    gids = list(dict.fromkeys(gid for origin in group for gid in origin.gids))
    for origin in group:
        origin.gids = gids


def in_order(origins: Sequence[Origin]) -> list[Origin]:
    """By time if all have one, else by `before` and `after` if all are named so, else as given."""
    if all(origin.time_ns for origin in origins):
        return sorted(origins, key=lambda origin: origin.time_ns or 0)
    phases = {origin: marked[1] for origin in origins if (marked := mark(origin.snapshot))}
    return sorted(origins, key=phases.__getitem__) if len(phases) == len(origins) else list(origins)


def by_host(origins: Sequence[Origin]) -> dict[str, list[Origin]]:
    """Those that name no host are of one, called "", unless paths such as a.before, a.after and b.before part them."""
    groups: dict[str, list[Origin]] = defaultdict(list)
    marks = {origin: marked for origin in origins if not origin.host and (marked := mark(origin.snapshot))}
    labels = {(marked[0], marked[2]) for marked in marks.values()}
    snapshots = Counter(phase for phase, _ in {(marked[1], origin.snapshot) for origin, marked in marks.items()})
    is_parted = len(labels) > 1 and max(snapshots.values()) > 1 and (len(snapshots) > 1 or _are_named_so(marks))
    longest_first = sorted(labels, key=lambda label: -len(label[0] + label[1]))
    for origin in origins:
        label = ("", "")
        if is_parted and origin in marks:
            label = marks[origin][0], marks[origin][2]
        elif is_parted and not origin.host:  # a.during
            fits = (it for it in longest_first if origin.snapshot.startswith(it[0]) and origin.snapshot.endswith(it[1]))
            label = next(fits, (origin.snapshot, ""))
        groups[origin.host or "".join(label)].append(origin)
    return groups


def _are_named_so(marks: dict[Origin, tuple[str, int, str]]) -> bool:
    """a.before and b.before are of two hosts. Two files in a folder that happens to be called `new` need not be."""
    return all(os.sep not in marked[2] for marked in marks.values())
