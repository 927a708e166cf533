"""The fuzzer's targets reach into the product, so they must keep up with it."""

import os
import subprocess
import sys

from support import ROOT

FIRST_SEEDS = """
from targets import TARGETS
for name, target in TARGETS.items():
    target.run(next(iter(target.seeds())))
    print(name)
"""


def test_every_target_takes_its_first_seed():
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("src", "tests", "fuzz"))
    done = subprocess.run(
        [sys.executable, "-c", FIRST_SEEDS], capture_output=True, env=os.environ | {"PYTHONPATH": paths}
    )
    assert done.returncode == 0, done.stderr.decode()
    assert {b"files", b"job", b"anonymize"} <= set(done.stdout.split())
