"""Where test captures are, and how tests run rdmascope and the independent tools."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
CAPTURES = ROOT / "tests/captures"
LAB = CAPTURES / "lab"
CONSTRUCTED = CAPTURES / "constructed"
# Other people's captures are not ours to redistribute. Tests that read them skip where this folder is absent.
SHARED = ROOT.parent / "shared"
COMMAND = [sys.executable, "-m", "rdmascope"]


def shared(path):
    if not (SHARED / path).exists():
        pytest.skip("needs other people's captures or logs in ../shared, which are not distributed")
    return SHARED / path


def missing(what):
    """Skips on a developer's machine, and fails in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def tool(name):
    return shutil.which(name) or missing(name)


def run(*args, stdin=None, **options):
    """The real command in a process of its own. Output is bytes. Use the `cli` fixture where that is enough."""
    return subprocess.run([*COMMAND, *map(str, args)], input=stdin, capture_output=True, timeout=120, **options)


def tshark(path, *args):
    done = subprocess.run([tool("tshark"), "-n", "-r", str(path), *args], capture_output=True, text=True, check=True)
    return done.stdout


def tshark_fields(path, fields, *args):
    """A list of cells for each packet."""
    options = [word for field in fields for word in ("-e", field)]
    return [line.split("\t") for line in tshark(path, "-T", "fields", *options, *args).splitlines()]
