"""How often `job` names the right host in modelled runs. These are rates, so the machine does not matter."""

from collections.abc import Iterator

from blame import FAULTY, HEALTHY, UNSEEN, Result, results_of
from harness import Bench, Row

FIRST_SEED = 200_000  # the rules were tuned on lower ones
RUNS = 1100  # of which over 500 have a faulty host that is captured


def _rate(job: str, hits: list[bool], floor: str = "", met: bool | None = None) -> Row:
    return Row(job, f"{sum(hits):,} of {len(hits):,}", "", f"{sum(hits) / max(1, len(hits)):.1%}", floor, met)


def run(bench: Bench) -> Iterator[Row]:
    runs, hosts = bench.count(RUNS), max(4, bench.count(256))
    results = results_of(range(FIRST_SEED, FIRST_SEED + runs), hosts)
    yield Row("Modelled runs", f"{runs:,}, of 4 to {hosts} hosts")

    def of(kind: str) -> list[Result]:
        return [one for one in results if one.kind == kind]

    named, blamed = [one.is_named for one in of(FAULTY)], [one.is_wrong for one in of(HEALTHY)]
    yield _rate("A faulty host is captured: it alone is named", named, "98%", sum(named) >= 0.98 * len(named))
    if large := [one.is_named for one in of(FAULTY) if one.scenario.hosts >= 64]:
        yield _rate("The same, in runs of 64 hosts or more", large)
    yield _rate("A faulty host is captured: another is blamed", [one.is_wrong for one in of(FAULTY)])
    yield _rate("A healthy run: a host is blamed", blamed, "at most 1%", sum(blamed) <= 0.01 * len(blamed))
    yield _rate("A healthy run: a fault is reported, with a host or without", [one.is_alarm for one in of(HEALTHY)])
    yield _rate("The faulty host is not captured: another is blamed", [one.is_wrong for one in of(UNSEEN)])
    yield _rate("The faulty host is not captured: the fault is reported", [one.is_alarm for one in of(UNSEEN)])
    misses = [str(one.scenario.seed) for one in results if one.is_miss]
    yield Row("Seeds with a miss, a wrong host or a false alarm", ", ".join(misses) or "none")
