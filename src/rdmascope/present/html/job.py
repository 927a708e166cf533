"""The page of `job`: the hosts against time, and the traffic between them."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from rdmascope import units
from rdmascope.present.html.page import MAX_ROWS, Columns, figure, grid, render
from rdmascope.present.html.run_findings import cards
from rdmascope.present.job import caveats, hosts_section, job_lines, mood, overview
from rdmascope.runs.job.clocks import offsets_of
from rdmascope.runs.job.report import JobReport, described
from rdmascope.runs.job.run import Job, View

WIDTH = 1000  # of the time axis
ITERATIONS_DRAWN = 4
MOST_LANES = 64
MOST_JOBS = 6
MATRIX_SIDE = 64


class Lane(NamedTuple):
    host: str
    is_culprit: bool
    note: str
    sending: str  # an SVG path
    late: list[tuple[float, float]]  # each x and width


class Timeline(NamedTuple):
    title: str
    lanes: list[Lane]
    ticks: list[tuple[float, str]]
    left_out: int


class Matrix(NamedTuple):
    labels: list[tuple[str, bool]]  # each with whether it is a culprit's
    cells: list[tuple[int, int, float, bool, str]]  # row, column, shade, whether packets were resent, and a tip
    each: int  # hosts in a row


def _culprits(report: JobReport) -> set[str]:
    return {one.finding.culprit for one in report.findings if one.finding.culprit and one.finding.severity != "note"}


def _in_order(job: Job) -> list[str]:
    """Along the data's way, where there is one."""
    shape = job.shape
    if shape.rings:
        return shape.rings[0]
    order = [min(shape.hosts, key=lambda host: len(shape.sources[host]))]
    placed = set(order)
    for host in order:
        following = sorted(shape.targets[host] - placed, key=shape.hosts.index)
        order += following
        placed.update(following)
    return order + [host for host in shape.hosts if host not in placed]


def _timeline(report: JobReport, job: Job, number: int) -> Timeline | None:
    culprits, places = _culprits(report), {host: at for at, host in enumerate(_in_order(job))}
    views = sorted((view for view in job.views if view.conduct.drawn.size), key=lambda view: places[view.host])
    if not views:
        return None
    centre = next((at for at, view in enumerate(views) if view.host in culprits), 0)
    main = views[centre]
    offsets = offsets_of([main.tap, *(tap for tap in report.run.taps if tap is not main.tap)])
    own = [one for one in report.findings if one.finding.culprit == main.host and one.headline]
    first_ns, last_ns = int(main.conduct.drawn[0, 0]), int(main.conduct.drawn[1, -1])
    span_ns = ITERATIONS_DRAWN * job.period_ns if job.period_ns else max(1, last_ns - first_ns)
    if any(one.finding.code == "job-stalled" for one in own):
        start_ns = last_ns - span_ns // 2
    else:
        late = [sends[len(sends) // 2] for one in own if (sends := one.late_sends)]
        centre_ns = late[0] if late else (first_ns + last_ns) // 2
        start_ns = max(first_ns - span_ns // 50, min(centre_ns - span_ns // 2, last_ns - span_ns))

    def lane(view: View) -> Lane:
        offset = offsets.get(view.tap.file, first_ns - int(view.conduct.drawn[0, 0]))
        starts, ends = (view.conduct.drawn + (offset - start_ns)) * (WIDTH / span_ns)
        shown = (ends >= 0) & (starts <= WIDTH)
        starts, ends = starts[shown].clip(0), ends[shown].clip(max=WIDTH)
        path = "".join(f"M{x:.1f} 0h{w:.1f}" for x, w in zip(starts, np.maximum(ends - starts, 0.6), strict=True))
        late = []
        for one in report.findings:
            if one.finding.culprit == view.host and one.headline:
                spans = [(sent_ns - one.finding.details["delay_ns"], sent_ns) for sent_ns in one.late_sends]
                if one.finding.code == "job-stalled" and one.finding.time_ns:
                    spans = [(one.finding.time_ns, one.finding.time_ns + view.conduct.quiet_ns)]
                edges = ((np.array(spans, np.int64) + (offset - start_ns)) * (WIDTH / span_ns)).clip(0, WIDTH)
                late += [(round(left, 1), round(right - left, 1)) for left, right in edges.tolist() if right > left]
        note = "" if view.tap.file in offsets else "own clock"
        return Lane(report.run.host(view.host), view.host in culprits, note, path, late)

    low = max(0, min(centre - MOST_LANES // 2, len(views) - MOST_LANES))
    lanes = [lane(view) for view in views[low : low + MOST_LANES]]
    step_ns = min(s * 10**p for p in range(19) for s in (1, 2, 5) if 10 * s * 10**p >= span_ns)
    ticks = [(round(at * WIDTH / span_ns, 1), units.duration(at) if at else "0") for at in range(0, span_ns, step_ns)]
    return Timeline(f"Job {number}: {described(job)}", lanes, ticks, len(views) - len(lanes))


def _matrix(report: JobReport) -> Matrix:
    hosts, culprits = [host for job in report.jobs for host in _in_order(job)], _culprits(report)
    each = max(1, -(-len(hosts) // MATRIX_SIDE))
    places = {host: at // each for at, host in enumerate(hosts)}
    blocks = [hosts[at : at + each] for at in range(0, len(hosts), each)]
    labels = [
        (report.run.host(next((h for h in block if h in culprits), block[0])), not culprits.isdisjoint(block))
        for block in blocks
    ]
    sent: Counter[tuple[int, int]] = Counter()
    resent: Counter[tuple[int, int]] = Counter()
    for (source, target), traffic in report.run.traffic.items():
        if source != target:
            sent[places[source], places[target]] += traffic.payload_bytes
            resent[places[source], places[target]] += traffic.retransmitted_packets
    most = max(1, *sent.values(), 1)
    cells = [
        (
            row,
            column,
            round(0.15 + 0.85 * size / most, 2),
            bool(resent[row, column]),
            f"{labels[row][0]} to {labels[column][0]}: {units.size(size)}, {resent[row, column]:,} retransmitted",
        )
        for (row, column), size in sent.items()
    ]
    return Matrix(labels, cells, each)


def job_page(report: JobReport) -> str:
    culprits = _culprits(report)
    numbered = sorted(enumerate(report.jobs, 1), key=lambda pair: not culprits.intersection(pair[1].shape.hosts))
    pairs = sorted(report.run.traffic.items(), key=lambda p: (not culprits.intersection(p[0]), -p[1].payload_bytes))
    columns: Columns = {
        "From": lambda pair: report.run.host(pair[0][0]),
        "To": lambda pair: report.run.host(pair[0][1]),
        "Bytes": lambda pair: figure(pair[1].payload_bytes, units.size),
        "Goodput": lambda pair: figure(pair[1].goodput_bps, units.speed),
        "ACK latency": lambda pair: figure(pair[1].ack_latency_ns, units.duration),
        "Retransmitted": lambda pair: figure(pair[1].retransmitted_packets),
        "RNR NAKs": lambda pair: figure(pair[1].rnr_naks),
        "CNPs": lambda pair: figure(pair[1].cnps),
    }
    return render(
        "job.html.j2",
        verdict=report.verdict,
        mood=mood(report),
        overview=[overview(report), *caveats(report), *report.gathered.errors],
        cards=cards((one.to_dict() for one in report.findings), report.run.host),
        jobs=list(job_lines(report, None))[:MAX_ROWS],
        timelines=[drawn for number, job in numbered[:MOST_JOBS] if (drawn := _timeline(report, job, number))],
        width=WIDTH,
        matrix=_matrix(report),
        hosts=hosts_section(report),
        pairs=grid(columns, pairs),
        most=MAX_ROWS,
    )
