"""The page of `compare`."""

from rdmascope.present.comparison import factor, mood, sections
from rdmascope.present.html.page import MAX_ROWS, render
from rdmascope.present.html.run_findings import cards
from rdmascope.runs.comparison import TITLES, Comparison

CHANGES_DRAWN = 8


def comparison_page(comparison: Comparison) -> str:
    return render(
        "comparison.html.j2",
        comparison=comparison,
        mood=mood(comparison),
        cards=cards(comparison.findings, comparison.host),
        drawn=comparison.changes[:CHANGES_DRAWN],
        titles=TITLES,
        factor=factor,
        sections=sections(comparison),
        most=MAX_ROWS,
    )
