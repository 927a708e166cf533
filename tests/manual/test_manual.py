"""The manual's commands run, print what it shows, and its links and generated pages are current."""

import os
import re
import runpy
import shlex
import subprocess

import pytest

from support import COMMAND, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A shell block, and the excerpt of its output if one follows at once.
EXAMPLE = re.compile(r"^```sh\n([^`]*)```\n(?:\n```text\n([^`]*)```)?", re.MULTILINE)


def examples(page):
    for script, excerpt in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        if lines := [line for line in script.replace("\\\n", "").splitlines() if line.startswith("rdmascope")]:
            yield lines, excerpt


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_the_commands_run_and_print_what_is_shown(page, tmp_path):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    define = f'set -o pipefail; rdmascope() {{ {shlex.join(COMMAND)} "$@"; }}; '
    # Importing readline exports COLUMNS, which would wrap the output.
    env = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    for lines, excerpt in examples(page):
        printed = ""
        for line in lines:
            done = subprocess.run(
                ["bash", "-c", define + line], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120
            )
            assert done.returncode in ((0, 1) if "--fail-on" in line else (0,)), (line, done.stderr)
            printed += done.stdout
        assert [line for line in excerpt.splitlines() if line.strip(" .") and line.rstrip(" .") not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


def test_the_references_are_what_the_code_generates():
    for name, lines in runpy.run_path(os.fspath(ROOT / "docs/generate.py"))["PAGES"].items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8").splitlines() == list(lines()), "run docs/generate.py"
