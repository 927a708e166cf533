"""The findings and connections tabs: a list above, and the chosen entry in full below."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical, VerticalScroll
from textual.message import Message
from textual.widgets import Static

from rdmascope.present.browser.widgets import Rows
from rdmascope.units import printable

if TYPE_CHECKING:
    from rdmascope.analysis.report import Report
    from rdmascope.analysis.rows import ConnectionRow

SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "cyan"}


@dataclass
class Jump(Message):
    filter: str
    frame: int


class Tab(Vertical):
    def compose(self) -> ComposeResult:
        yield Static("The analysis is still running.", classes="heading")
        yield Rows("rows")
        with VerticalScroll(classes="pane"):
            yield Static(classes="full")

    def _list(self, heading: Text, lines: Sequence[Text | str]) -> None:
        self.query_one(".heading", Static).update(heading)
        rows = self.query_one(Rows)
        rows.show(len(lines), lambda position: Text.assemble(lines[position]))
        if lines:
            rows.move(0)

    def _detail(self, text: Text) -> None:
        self.query_one(".full", Static).update(text)


class Findings(Tab):
    def fill(self, report: "Report") -> None:
        self._findings = report.findings
        lines = [
            Text.assemble(
                (f"{finding.severity.upper():8}", SEVERITY_STYLES[finding.severity]),
                (f"{finding.code:22} ", "bold"),
                f"{f'#{finding.connection}' if finding.connection else '':5} {printable(finding.summary)}",
            )
            for finding in report.findings
        ]
        self._list(Text(printable(report.verdict)), lines)

    @on(Rows.Moved)
    def _show_finding(self, event: Rows.Moved) -> None:
        if not event.rows.count:
            return
        finding = self._findings[event.rows.cursor]
        parts = {
            "Confidence": finding.confidence.replace("-", " "),
            "Follows from": finding.caused_by,
            "Frames": ", ".join(map(str, finding.frames)),
            "Filter": finding.filter,
            "Next": finding.advice,
        }
        text = Text(printable(finding.summary) + "\n")
        for label, words in parts.items():
            if words:
                text.append(f"\n{label}: ", "bold").append(printable(words))
        self._detail(text)

    @on(Rows.Chosen)
    def _jump(self, event: Rows.Chosen) -> None:
        finding = self._findings[event.rows.cursor]
        if finding.filter:
            self.post_message(Jump(finding.filter, finding.frames[0] if finding.frames else 1))
        else:
            self.notify("This finding is about the whole capture.")


class Connections(Tab):
    BINDINGS: ClassVar[list[BindingType]] = [("s", "sort", "Sort")]

    _report: "Report | None" = None
    _order = 0

    def fill(self, report: "Report") -> None:
        from rdmascope.present.connections import ORDERS, table_lines

        name, key = list(ORDERS.items())[self._order % len(ORDERS)]
        self._report = report
        self._rows: list[ConnectionRow] = sorted(report.connections, key=key)
        heading, *lines = table_lines(report.facts, self._rows)
        self._heading = heading if lines else "No connections."
        self.query_one(".pane").border_title = f"sorted by {name}"
        self._list(Text(self._heading), lines)

    def on_mount(self) -> None:
        self._heading = ""
        self.watch(self.query_one(Rows), "scroll_x", self._follow, init=False)

    def _follow(self, left: float) -> None:
        self.query_one(".heading", Static).update(Text(self._heading[round(left) :]))

    def action_sort(self) -> None:
        if self._report:
            self._order += 1
            self.fill(self._report)
            self._follow(self.query_one(Rows).scroll_x)

    @on(Rows.Moved)
    def _show_connection(self, event: Rows.Moved) -> None:
        from rdmascope.present.connections import detail_lines

        if self._report and event.rows.count:
            self._detail(Text("\n".join(detail_lines(self._report.facts, self._rows[event.rows.cursor]))))

    @on(Rows.Chosen)
    def _jump(self, event: Rows.Chosen) -> None:
        row = self._rows[event.rows.cursor]
        self.post_message(Jump(row.filter, row.first_frame))
