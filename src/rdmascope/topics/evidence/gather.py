"""Reads the files and folders that `--with` names, and tells their kinds apart by content."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from rdmascope.errors import RdmascopeError
from rdmascope.facts.ports import Citation
from rdmascope.files.sidecar import HEADING
from rdmascope.files.streams import FilePath, name_of
from rdmascope.identify.address import Address
from rdmascope.topics.evidence import origins
from rdmascope.topics.evidence.changes import Sheet, changes, named
from rdmascope.topics.evidence.facts import EvidenceFacts
from rdmascope.topics.evidence.links import links_over_time
from rdmascope.topics.evidence.logged import MAX_QUEUE_PAIRS, Logged
from rdmascope.topics.evidence.naming import host_names, without_cut_addresses
from rdmascope.topics.evidence.origins import Origin
from rdmascope.topics.evidence.readers import counters, fabric, kernel, mpi, names, nccl, text
from rdmascope.topics.evidence.readers.names import Lines, QueuePair

MAX_FILES = 100_000
MAX_TABLE_BYTES = 64 << 20  # of one file that is no log
MAX_READINGS = 2_000_000
LONGEST_ROW = 1024  # but for `rdma`, which prints a port or a whole list on one line

KINDS = (
    "logs of NCCL, UCX, Open MPI and the kernel; hosts files; and the output of ibnetdiscover, iblinkinfo, show_gids, "
    "rdma res show qp, rdma statistic, ethtool -S, perfquery, ibqueryerrors, grep of sysfs counters and rdmascope "
    "snapshot"
)
_LOG_LINES = text.Finder(nccl.WORDS + mpi.WORDS + kernel.WORDS)
_LOG_SIGNS = nccl.SIGNS + mpi.SIGNS + kernel.SIGNS
_TABLE_SIGNS = (
    HEADING.encode(), b"counters/", b"NIC statistics:", b"_phy:", b" counters: Lid ", b"Errors for ",
    b"## Summary:", b")==>", b'"ifname"', b" lqpn ",
)  # fmt: skip
_TIME = re.compile(r"\d{10}(\.\d+)?")


def gather(paths: Iterable[FilePath], *, alone: bool = False) -> EvidenceFacts:
    """`alone` says that there is no capture. A missing path is an error, and any other trouble is in `problems`."""
    gatherer = _Gatherer()
    for file in files_in(paths):
        gatherer.read(file)
    return gatherer.facts(alone)


def files_in(paths: Iterable[FilePath]) -> list[str]:
    files: dict[str, str] = {}
    for path in (os.fspath(path) for path in paths):
        if path != "-" and not os.path.exists(path):
            raise RdmascopeError(f"{name_of(path)}: No such file or directory")
        for file in _walk(path) if os.path.isdir(path) else [path]:
            files.setdefault(os.path.realpath(file), file)
            if len(files) > MAX_FILES:
                raise RdmascopeError(f"--with reads at most {MAX_FILES:,} files; name fewer, or a smaller folder")
    return list(files.values())


def _walk(top: str) -> Iterator[str]:
    def natural(name: str) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)

    def refuse(error: OSError) -> None:
        raise RdmascopeError(f"{name_of(error.filename)}: {error.strerror}")

    for folder, folders, files in os.walk(top, onerror=refuse):
        folders[:] = sorted((name for name in folders if name[0] != "."), key=natural)
        paths = (os.path.join(folder, name) for name in sorted(files, key=natural) if name[0] != ".")
        yield from filter(os.path.isfile, paths)


class _Gatherer:
    def __init__(self) -> None:
        self._logged = Logged()
        self._nccl, self._mpi = nccl.NcclReader(self._logged), mpi.MpiReader(self._logged)
        self._origins: list[Origin] = []
        self._sheets: list[Sheet] = []
        self._readings = 0
        self._hosts: dict[Address, str] = {}
        self._fabrics: dict[str, dict[Origin, fabric.Fabric]] = defaultdict(dict)
        self._queue_pairs: list[tuple[Origin, QueuePair]] = []
        self._files: list[str] = []
        self._logs = 0
        self._unknown: list[str] = []
        self._binary: list[str] = []
        self._damaged: list[str] = []

    def read(self, file: str) -> None:
        known, is_log = len(self._origins), False
        held: list[bytes] = []
        reader, before, size = kernel.KernelReader(self._logged), 0, 0
        may_be_table = True
        try:
            for block in text.blocks(file):
                is_log = self._read_log(file, block, before, reader) or is_log or _has_any(block, _LOG_SIGNS)
                before, size = before + block.count(b"\n"), size + len(block)
                if may_be_table and len(held) == 1:  # only a long file is worth a look at its start first
                    may_be_table = _has_any(held[0], _TABLE_SIGNS) or (not is_log and _is_table(file, held[0]))
                if may_be_table and size <= MAX_TABLE_BYTES:
                    held.append(block)
        except text.NotText:
            self._binary.append(file)
            return
        except RdmascopeError as error:
            self._damaged.append(str(error))
            if not size:
                return
        table = b"".join(held) if may_be_table else b""
        if table and (not is_log or _has_any(table, _TABLE_SIGNS)):
            self._read_tables(file, table)
            if size > MAX_TABLE_BYTES and len(self._origins) > known:
                self._damaged.append(
                    f"{name_of(file)}: tables past its first {MAX_TABLE_BYTES >> 20} MiB were not read"
                )
        self._logs += is_log
        if is_log or len(self._origins) > known:
            self._files.append(file)
        elif size:  # a rank that printed nothing leaves an empty file
            self._unknown.append(file)

    def _read_log(self, file: str, block: bytes, before: int, reader: kernel.KernelReader) -> bool:
        """Whether it held a failure."""
        known = self._logged.lines
        for offset, line in _LOG_LINES.lines(block):
            citation = Citation(file, before + offset + 1)
            for read in (self._nccl.read, self._mpi.read, reader.read):
                read(line, citation)
        return self._logged.lines > known

    def _read_tables(self, file: str, table: bytes) -> None:
        numbered = enumerate(table.decode(errors="replace").replace("\xa0", " ").split("\n"), 1)
        lines = [(number, line) for number, raw in numbered if (line := raw.strip())]
        for origin, own in origins.parts(file, lines):
            self._read_part(origin, own)
            if origin.kinds:
                self._origins.append(origin)

    def _read_part(self, origin: Origin, whole: Lines) -> None:
        lines = [(number, line) for number, line in whole if len(line) <= LONGEST_ROW]
        if len(lines) == 1 and _TIME.fullmatch(lines[0][1]):
            origin.time_ns = origins.nanoseconds(lines[0][1])
            origin.kinds.add("time")
        elif len(lines) == 1 and os.path.basename(origin.file).startswith("hostname") and " " not in lines[0][1]:
            origin.host = lines[0][1].partition(".")[0]
            origin.kinds.add("host name")
        if hosts := names.hosts(lines):
            self._hosts = hosts | self._hosts
            origin.kinds.add("hosts")
        if gids := list(names.gids(lines)):
            origin.gids = gids
            origin.kinds.add("show_gids")
        for read in (fabric.ibnetdiscover, fabric.iblinkinfo):
            if (found := read(origin.file, lines)).nodes:
                self._fabrics[read.__name__][origin] = found
                origin.kinds.add(read.__name__)
        if counters.is_query_errors(lines) and not any(counters.query_errors(lines)):
            self._sheets.append(Sheet(origin, counters.QUERY_ERRORS))
            origin.kinds.add(counters.QUERY_ERRORS)
        readers = counters.sysfs, counters.ethtool, counters.perfquery, counters.query_errors
        self._add_readings(origin, chain(*(read(lines) for read in readers), self._read_rdma(origin, whole)))

    def _read_rdma(self, origin: Origin, lines: Lines) -> Iterator[counters.Reading]:
        form = " -j" * any('"ifname"' in line for _, line in lines)  # a snapshot may hold both forms
        for number, row in names.rdma_rows(lines):
            if "lqpn" in row:
                origin.kinds.add("rdma res" + form)
                if len(self._queue_pairs) >= MAX_QUEUE_PAIRS:
                    self._logged.overflowed = True
                elif pair := names.queue_pair(row):
                    self._queue_pairs.append((origin, pair))
            yield from (it._replace(tool=it.tool + form) for it in counters.statistic(number, row))

    def _add_readings(self, origin: Origin, readings: Iterable[counters.Reading]) -> None:
        latest: dict[str, Sheet] = {}
        for tool, port, name, value, line in readings:
            origin.kinds.add(tool)
            self._readings += 1
            if self._readings > MAX_READINGS:
                return
            if tool not in latest or (port, name) in latest[tool].values:  # the tool was run again
                self._sheets.append(Sheet(origin, tool))
                latest[tool] = self._sheets[-1]
            latest[tool].values[port, name] = value, line

    def facts(self, alone: bool) -> EvidenceFacts:
        self._mpi.finish()
        origins.gather_snapshots(self._origins)
        logged = without_cut_addresses(self._logged)
        fabrics = [[listed[origin] for origin in origins.in_order(list(listed))] for listed in self._fabrics.values()]
        of_fabric = {address: name for some in fabrics for one in some for address, name in one.names.items()}
        known = host_names(of_fabric | self._hosts, self._origins, logged)
        found = changes(self._sheets)
        return EvidenceFacts(
            alone=alone,
            files=self._files,
            logs=self._logs,
            names=known,
            logged=logged,
            queue_pairs=self._queue_pairs,
            counters=[named(change, known) for change in found.compared],
            listed_links=[link for some in fabrics for link in links_over_time(some)],
            problems=list(self._problems(found.single, found.mixed)),
            is_partial=bool(
                self._damaged or found.mixed or found.single or self._logged.overflowed or self._readings > MAX_READINGS
            ),
        )

    def _problems(self, single: list[str], mixed: list[str]) -> Iterator[str]:
        if self._unknown or self._binary:
            hint = " A capture goes before --with." if self._binary else ""
            yield f"{_listed(self._unknown + self._binary)}: of no known kind.{hint} These are read: {KINDS}"
        yield from self._damaged
        if single:
            yield f"{_listed(single)}: only a change in a counter counts, so give a second snapshot of the same host"
        if mixed:
            yield (
                f"{_listed(mixed)}: not compared, as they do not say which are of one host. "
                "Name them HOST.before and HOST.after, or take them with `rdmascope snapshot`"
            )
        if self._readings > MAX_READINGS:
            yield f"counters past the first {MAX_READINGS:,} readings were not compared"
        if self._logged.overflowed:
            yield "the files name more processes, QPs or distinct errors than are kept; the later ones were left out"


def _has_any(block: bytes, words: tuple[bytes, ...]) -> bool:
    return any(word in block for word in words)


def _is_table(file: str, start: bytes) -> bool:
    trial = _Gatherer()
    trial._read_tables(file, start)
    return bool(trial._origins)


def _listed(files: list[str]) -> str:
    files = list(dict.fromkeys(files))
    return ", ".join(map(name_of, files[:5])) + (f" and {len(files) - 5:,} more" if len(files) > 5 else "")
