"""A comparison of two runs as text, and the tables that its page has too."""

from collections.abc import Iterator

from rdmascope.present.run_findings import finding_lines, grouped, place
from rdmascope.present.sections import Section, section_lines
from rdmascope.present.terminal import Terminal
from rdmascope.runs.comparison import TITLES, Change, Comparison, title_of
from rdmascope.units import printable

ROWS_ON_SCREEN = 10


def mood(comparison: Comparison) -> str:
    return comparison.severity or ("note" if comparison.caveats else "good")


def factor(change: Change) -> str:
    if not change.before or not change.after:
        return "new" if change.after else "gone"
    ratio = change.after / change.before
    return f"{ratio:,.1f}x" if ratio >= 2 else f"{ratio - 1:+.0%}"


def sections(comparison: Comparison) -> Iterator[Section]:
    changes, gone = comparison.changes, grouped(comparison.gone)
    ends = ([comparison.host(end) if end else "all" for end in change[:2]] for change in changes)
    rows = (
        (*hosts, TITLES[c.figure], c.shown(c.before), c.shown(c.after), factor(c))
        for hosts, c in zip(ends, changes, strict=True)
    )
    yield Section("Changes", ("From", "To", "Figure", "Before>", "After>", "Change>"), rows, len(changes))
    cells = ((some[0]["severity"], some[0]["code"], f"{title_of(some[0]['code'])} {place(some)}") for some in gone)
    yield Section("Only in the first run", ("Severity", "Code", "What"), cells, len(gone))


def text_lines(comparison: Comparison, terminal: Terminal, *, everything: bool = False) -> Iterator[str]:
    yield from (terminal.styled(line, mood(comparison)) for line in terminal.wrapped(printable(comparison.verdict)))
    runs = f"First run: {comparison.good.name}. Second run: {comparison.bad.name}."
    yield from terminal.wrapped(printable(" ".join([runs, *comparison.caveats])))
    yield from finding_lines(grouped(comparison.findings, everything=everything), terminal, everything=everything)
    yield from section_lines(sections(comparison), terminal, None if everything else ROWS_ON_SCREEN)
