"""Compiled and uncompiled kernels agree."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import rdmascope
from support import ROOT

PACKAGE = Path(rdmascope.__file__).parent
KERNELS = sorted(path for path in PACKAGE.rglob("*.py") if "\nimport cython\n" in path.read_text(encoding="utf-8"))


def test_every_kernel_is_compiled():
    names = (".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in KERNELS)
    assert {Path(import_module(name).__file__).suffix for name in names} == {".so"}


def test_every_kernel_gives_the_same_results_uncompiled(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(PACKAGE.parent), str(ROOT / "tests")])}
    results = {}
    for kernels in ("source", "compiled"):
        (tmp_path / kernels).mkdir()
        command = [sys.executable, Path(__file__).with_name("kernel_work.py"), kernels, tmp_path / kernels]
        done = subprocess.run(command, capture_output=True, env=environment, timeout=600)
        assert done.returncode == 0, done.stderr.decode()
        results[kernels] = done.stderr.splitlines() + done.stdout.splitlines()
    assert [pair for pair in zip(*results.values(), strict=False) if pair[0] != pair[1]][:2] == []
    assert len(results["source"]) == len(results["compiled"]) > 1000
    entered = (tmp_path / "source/entered").read_text().splitlines()
    assert [path for path in KERNELS if str(path) not in entered] == [], "give kernel_work.py work for these"
