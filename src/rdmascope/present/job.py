"""A run's report as text, and the tables that its page has too."""

from collections.abc import Callable, Iterator
from typing import Any

from rdmascope import units
from rdmascope.facts.finding import Severity
from rdmascope.present.run_findings import finding_lines, grouped
from rdmascope.present.sections import Section, section_lines
from rdmascope.present.terminal import Terminal
from rdmascope.runs.job.report import JobReport, described
from rdmascope.units import counted, printable

ROWS_ON_SCREEN = 8
JOBS_ON_SCREEN = 4
RING_SHOWN = 8


def mood(report: JobReport) -> str:
    if report.severity in (None, Severity.NOTE):
        return "good" if report.timed and not report.gathered.errors else "note"
    return str(report.severity)


def overview(report: JobReport) -> str:
    run = report.run
    hosts = sum(len(job.shape.hosts) for job in run.jobs)
    packets = sum(tap.capture["rdma_packets"] for tap in run.taps)
    captured = len({view.host if view.is_sure else view.tap.file for job in run.jobs for view in job.views})
    sent = units.size(sum(traffic.payload_bytes for traffic in run.traffic.values()))
    unread = f" {counted(len(errors), 'file')} could not be read in full." if (errors := report.gathered.errors) else ""
    return (
        f"{counted(len(run.taps), 'capture')} with {counted(packets, 'RDMA packet')}: {sent} among "
        f"{counted(hosts, 'host')}, {captured:,} of them captured.{unread}"
    )


def caveats(report: JobReport) -> Iterator[str]:
    if any(len(cohort) > 1 for cohort in report.run.cohorts()):
        yield "Jobs that keep the same pace may be parts of one, joined by hosts that were not captured."
    if shortened := sum(tap.is_shortened for tap in report.run.taps):
        yield f"In {counted(shortened, 'long capture')}, the hosts' timing is that of the last part."
    if any(tap.traffic and not tap.conduct and not tap.is_mirror for tap in report.run.taps):
        yield "Hosts are not timed in iWARP or sFlow, or in a capture without times."


def job_lines(report: JobReport, most: int | None) -> Iterator[str]:
    for number, job in enumerate(report.jobs[:most], 1):
        unseen = f" Not captured: {report.run.listed(job.unseen)}." if job.unseen else ""
        if not job.period_ns and job.shape.pattern == "other":
            yield f"{number}. Traffic among {report.run.listed(job.shape.hosts)}, with no repeating pattern."
            continue
        yield f"{number}. {(words := described(job))[0].upper()}{words[1:]}.{unseen}"
        for ring in job.shape.rings:
            shown = ring if most is None or len(ring) <= RING_SHOWN else [*ring[: RING_SHOWN - 2], "...", ring[-1]]
            yield f"   {' > '.join(shown)}"
    if most and len(report.jobs) > most:
        yield f"and {len(report.jobs) - most:,} more; --all lists them"


def _or_dash(value: Any, show: Callable[[Any], str]) -> str:
    return show(value) if value else "-"


def hosts_section(report: JobReport) -> Section:
    """Culprits first, and then those that were captured."""
    culprits = {one.finding.culprit for one in report.findings if one.finding.severity != Severity.NOTE}
    rows = sorted(report.hosts(), key=lambda row: (row["address"] not in culprits, row["file"] is None))
    cells = (
        (
            report.run.host(row["address"]),
            row["job"],
            _or_dash(row["sent_bytes"], units.size),
            _or_dash(row["rate_bps"], units.speed),
            _or_dash(row["iteration_ns"], units.duration),
            "not timed" if row["delay_ns"] is None else _or_dash(row["delay_ns"], units.duration),
            row["file"] or "-",
        )
        for row in rows
    )
    headings = "Host", "Job>", "Sent>", "Rate>", "Iteration>", "Late by>", "Capture"
    return Section("Hosts", headings, cells, len(rows), spare=("Capture", "Sent", "Job", "Rate"))


def text_lines(report: JobReport, terminal: Terminal, *, everything: bool = False) -> Iterator[str]:
    yield from (terminal.styled(line, mood(report)) for line in terminal.wrapped(report.verdict))
    yield from terminal.wrapped(" ".join([overview(report), *caveats(report)]))
    groups = grouped((one.to_dict() for one in report.findings), everything=everything)
    yield from finding_lines(groups, terminal, everything=everything)
    if report.jobs:
        yield from ("", terminal.styled("Jobs", "bold"))
        for line in job_lines(report, None if everything else JOBS_ON_SCREEN):
            yield from terminal.wrapped(printable(line.lstrip()), "     " if line[0] == " " else "  ")
    yield from section_lines([hosts_section(report)], terminal, None if everything else ROWS_ON_SCREEN)
    if groups and not everything:
        hint = f"More: --all shows every finding, and `rdmascope explain {groups[0][0]['code']}` explains this one."
        yield from ("", *(terminal.styled(line, "dim") for line in terminal.wrapped(hint)))
