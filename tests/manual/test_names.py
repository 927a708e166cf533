"""Pages and scripts that no other test runs name only code that exists."""

import ast
import importlib
import re
from pathlib import PurePath

import pytest

from support import ROOT

SCRIPTS = [
    path
    for folder in ("fuzz", "benchmarks", ".ci", "docs", "lab", "scripts")
    for path in ROOT.glob(f"{folder}/**/*.py")
]


def test_scripts_import_only_what_exists():
    for node in (node for script in SCRIPTS for node in ast.walk(ast.parse(script.read_text(encoding="utf-8")))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("rdmascope"):
            for alias in node.names:
                if not hasattr(importlib.import_module(node.module), alias.name):
                    importlib.import_module(f"{node.module}.{alias.name}")


@pytest.fixture(scope="module")
def tree():
    folders = ("src", "tests", "fuzz", "benchmarks", ".ci", "docs", "lab", "scripts")
    return [*ROOT.glob("*.*"), *(path for folder in folders for path in ROOT.glob(f"{folder}/**/*"))]


def test_pages_name_only_source_files_and_packages_that_exist(tree):
    endings = {PurePath(*path.parts[-depth:]).as_posix() for path in tree for depth in range(1, 6)}
    for page in ROOT.glob("docs/*.md"):
        folders = r"|[\w/]+(?=/`)" if page.stem in ("architecture", "contributing") else ""
        named = re.findall(rf"(?<=`)(?:[\w/.]+\.(?:py|pxd)(?=`){folders})", page.read_text(encoding="utf-8"))
        assert [name for name in named if name not in endings and "NAME" not in name] == [], page.name
