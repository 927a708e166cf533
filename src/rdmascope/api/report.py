"""The public face of an analysis."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow

    from rdmascope.analysis import report
    from rdmascope.analysis.rows import ConnectionRow
    from rdmascope.facts.finding import Finding


class Report:
    """Comes from `Capture.analyze`. Attributes are named as the keys of `analyze --json`."""

    def __init__(self, judged: "report.Report") -> None:
        self.verdict: str = judged.verdict
        self.capture: dict[str, Any] = judged.capture
        self.totals: dict[str, int] = judged.totals
        self.connections: list[ConnectionRow] = judged.connections
        self.findings: list[Finding] = judged.findings
        self.hosts: list[dict[str, Any]] = judged.hosts
        self.counters: list[dict[str, Any]] = judged.counters
        self._judged = judged

    def __repr__(self) -> str:
        return f"<Report {self.verdict}>"

    def to_dict(self) -> dict[str, Any]:
        """What `analyze --json` prints."""
        return self._judged.to_dict()

    def connections_table(self) -> "pyarrow.Table":
        """A row for each connection."""
        from rdmascope.api.tables import connections_table

        return connections_table(self.connections)

    def findings_table(self) -> "pyarrow.Table":
        """A row for each finding. `connection` joins with the connections' `id`."""
        from rdmascope.api.tables import findings_table

        return findings_table(self.findings)
