"""How often `job` names the right host in modelled runs, and how often it blames one in a healthy run.

Each seed draws one scenario for collectives.py. Its captures are written and read like any others.

    python benchmarks/blame.py [--runs 1000] [--first-seed 0] [--most-hosts 256]
"""

import argparse
import random
import tempfile
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from collectives import MICROBATCHES, PACKET_NS, PATTERNS, Model, Scenario
from rdmascope.facts.settings import Settings
from rdmascope.reading import Decoding
from rdmascope.runs.gathering import Gathered
from rdmascope.runs.job.report import JobReport, job_tasks
from rdmascope.runs.task import perform
from rdmascope.threads import limit_threads

HOSTS = {4: 20, 5: 10, 6: 15, 8: 22, 12: 12, 16: 12, 32: 5, 64: 2, 128: 1, 256: 1}  # with their weights
CODES = {"late": "straggler", "late-steps": "straggler", "slow-link": "slow-link", "hang": "job-stalled"}
HEALTHY, FAULTY, UNSEEN = "healthy", "faulty", "culprit not captured"


def scenario_of(seed: int, most_hosts: int = 256) -> Scenario:
    draw = random.Random(seed)
    pattern = draw.choice(PATTERNS)
    hosts = min(most_hosts, draw.choices(list(HOSTS), list(HOSTS.values()))[0])
    fault = draw.choice(["none", "none", "none", "noise", "late", "late", "late-steps", "slow-link", "hang"])
    packets = 8 if fault == "slow-link" else draw.choice([2, 4] if hosts > 32 else [1, 4, 8, 16])
    compute_ns = round(10 ** draw.uniform(5.5, 7.3))
    steps = {"ring": 2 * hosts - 2, "all-to-all": hosts - 1}.get(pattern, 1)
    iteration_ns = compute_ns + steps * (packets * PACKET_NS + 8000 * (pattern == "ring"))
    if pattern == "pipeline":
        iteration_ns = compute_ns * (hosts + MICROBATCHES - 1) / MICROBATCHES  # the delay comes with each microbatch
    # From a tenth of a healthy iteration to three times that.
    delay_ns = max(60_000, iteration_ns * 10 ** draw.uniform(-1, 0.5))
    if fault == "late-steps" and pattern == "ring":
        delay_ns = max(40_000, delay_ns / steps)
    view = draw.choice(["all", "all", "all", "some", "some", "mirror"][: 5 if hosts > 32 else 6])
    trimmed = draw.random() < 0.5
    return Scenario(
        seed=seed,
        pattern=pattern,
        hosts=hosts,
        iterations=draw.randint(8, 10 if hosts > 32 else 24),
        packets=packets,
        lanes=draw.choice([1, 1, 2, 4]) if hosts <= 32 else 1,
        compute_ns=compute_ns,
        jitter=draw.choice([0.002, 0.005, 0.01, 0.02]),
        bias=draw.choice([0, 0.002, 0.005]),
        fault=fault,
        delay_ns=round(delay_ns),
        tapped=draw.uniform(0.4, 0.9) if view == "some" else 1,
        culprit_tapped=view != "some" or draw.random() < 0.7,
        mirror=view == "mirror",
        holes=draw.choice([0, 0, 0.002, 0.02]),
        trimmed=trimmed,
        runs_on=fault == "hang" or (not trimmed and draw.random() < 0.5),
        clear_to_send=pattern == "ring" and draw.random() < 0.4,
    )


def judged(scenario: Scenario) -> tuple[JobReport, str]:
    """The report, and the host that the model gave the fault to."""
    model = Model(scenario)
    with tempfile.TemporaryDirectory() as folder:
        model.write(Path(folder))
        outcomes = [perform(task) for task in job_tasks([folder], "job", Decoding(), Settings())]
    return JobReport(Gathered.of(outcomes, []), Settings()), model.address(model.culprit)


class Result(NamedTuple):
    scenario: Scenario
    kind: str
    is_named: bool  # the right host, with the right code, and no other
    is_wrong: bool  # a host without the fault is blamed
    is_alarm: bool  # any finding of the run's own
    verdict: str

    @property
    def is_miss(self) -> bool:
        return self.is_wrong or (self.kind == FAULTY and not self.is_named) or (self.kind == HEALTHY and self.is_alarm)


def result_of(seed: int, most_hosts: int = 256) -> Result:
    scenario = scenario_of(seed, most_hosts)
    report, culprit = judged(scenario)
    faults = [one.finding for one in report.findings if one.finding.severity != "note"]
    blamed = {one.culprit for one in faults} - {None}
    kind = HEALTHY if scenario.fault not in CODES else FAULTY if scenario.culprit_tapped else UNSEEN
    is_named = blamed == {culprit} and any(one.culprit and one.code == CODES.get(scenario.fault) for one in faults)
    is_wrong = bool(blamed if kind == HEALTHY else blamed - {culprit})
    return Result(scenario, kind, is_named, is_wrong, any(one.headline for one in report.findings), report.verdict)


def results_of(seeds: Iterable[int], most_hosts: int = 256, processes: int | None = None) -> list[Result]:
    with ProcessPoolExecutor(processes, initializer=limit_threads, initargs=(1,)) as pool:  # the files are small
        return list(pool.map(partial(result_of, most_hosts=most_hosts), seeds, chunksize=4))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--most-hosts", type=int, default=256)
    parser.add_argument("--processes", type=int)
    args = parser.parse_args()
    results = results_of(range(args.first_seed, args.first_seed + args.runs), args.most_hosts, args.processes)
    counts: dict[tuple[str, str], Counter[str]] = {}
    for one in results:
        if one.is_miss:
            print(one.scenario, f"  {'WRONG HOST ' * one.is_wrong}{one.verdict}", sep="\n")
        for part in (one.scenario.pattern, one.scenario.fault, "all"):
            row = counts.setdefault((one.kind, part), Counter())
            row.update(runs=1, named=int(one.is_named), wrong=int(one.is_wrong), alarm=int(one.is_alarm))
    print("\n| Runs | Of | Count | Right host named | Another host blamed | Any finding |\n|---|---|---|---|---|---|")
    for (kind, part), row in sorted(counts.items()):
        print(f"| {kind} | {part} | {row['runs']} | {row['named']} | {row['wrong']} | {row['alarm']} |")


if __name__ == "__main__":
    main()
