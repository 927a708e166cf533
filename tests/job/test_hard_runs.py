"""Modelled runs whose captures show their fault only barely, or seem to show one that is not there."""

# ruff: noqa: C408

import pytest

from job.judging import faults, judged

CODES = {"late": "straggler", "late-steps": "straggler", "slow-link": "slow-link", "hang": "job-stalled"}

FAULTY = {
    "late before each send, with clear-to-send": dict(
        seed=149, hosts=4, iterations=20, packets=4, clear_to_send=True, compute_ns=554271, jitter=0.002, bias=0.002,
        fault="late-steps", delay_ns=40000, runs_on=True,
    ),
    "late before each send, with holes": dict(
        seed=858, hosts=6, iterations=12, packets=4, lanes=4, clear_to_send=True, compute_ns=2157231, jitter=0.005,
        bias=0.005, fault="late-steps", delay_ns=41303, holes=0.02, trimmed=True,
    ),
    "a short delay among many steps": dict(
        seed=492, hosts=16, iterations=11, packets=1, lanes=4, compute_ns=362010, jitter=0.002, bias=0.002,
        fault="late", delay_ns=61891, trimmed=True,
    ),
    "a stage whose input comes just before its send": dict(
        seed=317, pattern="pipeline", hosts=4, iterations=17, packets=1, lanes=2, compute_ns=725740, bias=0.002,
        fault="late-steps", delay_ns=745029, mirror=True, holes=0.02, trimmed=True,
    ),
    "a late first stage on a mirror": dict(
        seed=344, pattern="pipeline", hosts=6, iterations=21, lanes=4, compute_ns=1028868, jitter=0.005, fault="late",
        delay_ns=837956, mirror=True, holes=0.002, trimmed=True,
    ),
    "a hung first stage on a mirror": dict(
        seed=3222, pattern="pipeline", hosts=4, iterations=10, compute_ns=464843, bias=0.005, fault="hang",
        mirror=True, runs_on=True,
    ),
    "the only inner host of a tree": dict(
        seed=3152, pattern="tree", iterations=17, compute_ns=15057338, jitter=0.002, bias=0.002, fault="late",
        delay_ns=8321148, tapped=0.42, runs_on=True,
    ),
    "a root and two leaves": dict(
        seed=3381, pattern="tree", hosts=6, iterations=19, packets=1, compute_ns=19102164, jitter=0.005, fault="late",
        delay_ns=7464371, tapped=0.45, trimmed=True,
    ),
    "the only leaf": dict(
        seed=2462, pattern="tree", hosts=4, iterations=19, packets=16, lanes=2, compute_ns=2572722, jitter=0.005,
        bias=0.005, fault="late-steps", delay_ns=1699887, tapped=0.7, holes=0.002,
    ),
    "a slow link in a piece of two hosts": dict(
        seed=1792, pattern="pipeline", hosts=6, iterations=21, compute_ns=1451600, jitter=0.002, bias=0.005,
        fault="slow-link", tapped=0.49, holes=0.002, runs_on=True,
    ),
    "a slow link before the last stage": dict(
        seed=2821, pattern="pipeline", hosts=4, iterations=21, compute_ns=14941860, fault="slow-link", tapped=0.83,
        holes=0.02, trimmed=True,
    ),
    "a stall shorter than five iterations of a pipeline": dict(
        seed=3503, pattern="pipeline", iterations=21, packets=4, compute_ns=17535718, jitter=0.02, bias=0.002,
        fault="hang", holes=0.002, runs_on=True,
    ),
    "a hung leaf, with few hosts in mid-step": dict(
        seed=1532, pattern="tree", hosts=5, iterations=24, packets=1, lanes=2, compute_ns=4553616, bias=0.002,
        fault="hang", mirror=True, trimmed=True, runs_on=True,
    ),
    "a hang, and a hole at the end of another capture": dict(
        seed=3499, iterations=10, packets=16, lanes=2, compute_ns=17550118, jitter=0.005, fault="hang", holes=0.02,
        trimmed=True, runs_on=True,
    ),
    "a finished ring that waits as long as it computes": dict(
        seed=42, hosts=4, iterations=10, packets=4, lanes=4, compute_ns=797589, jitter=0.002, fault="late",
        delay_ns=1086342, mirror=True, runs_on=True,
    ),
    "a finished tree that waits longer than it computes": dict(
        seed=166, pattern="tree", iterations=19, packets=16, lanes=2, compute_ns=332616, jitter=0.005,
        fault="late-steps", delay_ns=628173, tapped=0.77, runs_on=True,
    ),
}  # fmt: skip
HEALTHY = {
    "a host has more turns at being late by chance": dict(
        seed=1043, pattern="all-to-all", hosts=6, iterations=15, packets=4, lanes=4, compute_ns=12847985, bias=0.002,
        fault="noise", delay_ns=3909795, runs_on=True,
    ),
    "a stage has more turns by chance": dict(
        seed=2621, pattern="pipeline", hosts=6, iterations=22, packets=1, lanes=2, compute_ns=1567642, jitter=0.02,
        bias=0.002, fault="noise", delay_ns=1463749, holes=0.002,
    ),
    "two iterations with a short pause between them": dict(
        seed=2215, pattern="tree", hosts=12, iterations=20, packets=16, lanes=4, compute_ns=14946742, jitter=0.002,
        bias=0.002, fault="noise", delay_ns=7010386, holes=0.002,
    ),
    "a hole at the end of a pipeline": dict(
        seed=2122, pattern="pipeline", hosts=16, iterations=17, packets=1, lanes=2, compute_ns=1106668, jitter=0.005,
        bias=0.005, fault="noise", delay_ns=1751814, mirror=True, holes=0.02, runs_on=True,
    ),
    "stages that seem to pass data on at once": dict(
        seed=509, pattern="pipeline", hosts=5, iterations=17, packets=4, lanes=4, compute_ns=530584, mirror=True,
        holes=0.002, runs_on=True,
    ),
    "jitter": dict(
        seed=1791, pattern="all-to-all", iterations=11, packets=4, compute_ns=13510141, jitter=0.02, bias=0.002,
        trimmed=True,
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", FAULTY)
def test_the_culprit_alone_is_named(modelled, case):
    model = modelled(**FAULTY[case])
    assert faults(judged(model.folder)) == [(CODES[model.scenario.fault], model.late)]


@pytest.mark.parametrize("case", HEALTHY)
def test_nobody_is_blamed(modelled, case):
    assert faults(judged(modelled(**HEALTHY[case]).folder)) == []


def without(model, *hosts):
    return judged(*(file for host, file in enumerate(model.files) if host not in hosts))


@pytest.mark.parametrize(
    ("pattern", "fault", "seed"),
    [("all-to-all", "late", 0), ("pipeline", "late", 1), ("pipeline", "late", 5), ("pipeline", "hang", 1)],
    ids=["all-to-all", "an inner stage", "the last stage but one", "a hung stage"],
)
def test_a_culprit_without_a_capture_is_to_be_captured_next(modelled, pattern, fault, seed):
    model = modelled(seed=seed, pattern=pattern, hosts=6, iterations=9, fault=fault, runs_on=True)
    report = without(model, model.culprit)
    assert faults(report) == [(CODES[fault], None)]
    assert report["capture_next"] == [model.late]


@pytest.mark.parametrize("fault", ["late", "hang"])
def test_the_first_stage_in_sight_is_not_blamed_for_one_before_it(modelled, fault):
    model = modelled(seed=1, pattern="pipeline", hosts=7, iterations=9, fault=fault, runs_on=True)
    assert model.culprit == 0
    report = without(model, 0, 1)
    assert faults(report) == [(CODES[fault], None)]
    assert report["capture_next"] == [model.address(1)]
