"""Results as Markdown, and their place in docs/benchmark.md: each job's table follows a comment with its name."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness import Row

PAGE = Path(__file__).resolve().parents[1] / "docs/benchmark.md"
HEADING = "| Job | rdmascope | Peer | Result | Floor |\n|---|---|---|---|---|\n"
LAST_SECTION = "## Limits\n"


def line(row: Row, scale: float) -> str:
    job = row.job if scale == 1 else f"{row.job} (at scale {scale:g})"
    floor = f"{row.floor} **missed**" if row.met is False else row.floor
    return f"| {job} | {row.ours} | {row.peer} | {row.result} | {floor} |\n"


def _subject(text: str) -> str:
    """What a line measures, whatever the size of its input."""
    return re.sub(r" \(at scale .*|(?<= )\d[\d,]*", "", text.split(" | ")[0])


def updated(page: str, job: str, about: str, lines: Sequence[str], *, whole: bool) -> str:
    """`whole` replaces the job's table. Otherwise only the rows that were measured again change."""
    mark = f"<!-- {job} -->\n"
    if mark not in page:
        page = page.replace(LAST_SECTION, f"## {job.capitalize()}\n\n{about}\n\n{mark}\n{LAST_SECTION}")
    before, _, after = page.partition(mark)
    table = re.match(r"(?:\|.*\n)*", after)[0]
    if not whole:
        lines = list({_subject(text): text for text in (*table.splitlines(keepends=True)[2:], *lines)}.values())
    return before + mark + HEADING + "".join(lines) + after.removeprefix(table)
