"""Judging a run in this process."""

from rdmascope.facts.settings import Settings
from rdmascope.reading import Decoding
from rdmascope.runs.gathering import Gathered
from rdmascope.runs.job.report import JobReport, job_tasks
from rdmascope.runs.task import perform


def judged(*paths):
    tasks = job_tasks(list(map(str, paths)), "job", Decoding(), Settings())
    return JobReport(Gathered.of(list(map(perform, tasks)), []), Settings()).to_dict()


def faults(report):
    found = (one for one in report["findings"] if one["severity"] != "note" and one["code"] != "capture-loss")
    return [(one["code"], one["culprit"]) for one in found]
