"""The page of `compare`."""

from rdmascope.present.comparison import factor, mood, sections
from rdmascope.present.html.page import MAX_ROWS, render
from rdmascope.present.run_findings import command, grouped, place
from rdmascope.runs.comparison import TITLES, Comparison, title_of

CHANGES_DRAWN = 8


def comparison_page(comparison: Comparison) -> str:
    return render(
        "comparison.html.j2",
        comparison=comparison,
        mood=mood(comparison),
        groups=grouped(comparison.findings),
        title_of=title_of,
        command=command,
        place=place,
        drawn=comparison.changes[:CHANGES_DRAWN],
        titles=TITLES,
        factor=factor,
        sections=sections(comparison),
        most=MAX_ROWS,
    )
