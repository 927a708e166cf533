"""A report as the comments of a pcapng file."""

from collections import defaultdict

from rdmascope.analysis.report import Report
from rdmascope.facts.finding import Finding
from rdmascope.formats.encoders import Comments
from rdmascope.units import printable

FINDINGS_IN_OVERVIEW = 50


def _words(finding: Finding) -> str:
    return printable(f"{finding.code} ({finding.severity}, {finding.confidence}): {finding.summary}")


def comments_of(report: Report) -> Comments:
    """The file's own comment also has the findings that no packet proves."""
    by_frame = defaultdict(list)
    for finding in report.findings:
        comment = f"{_words(finding)} Next: {printable(finding.advice)}"
        for frame in finding.frames:
            by_frame[frame].append(comment)
    lines = [f"rdmascope: {printable(report.verdict)}"]
    for finding in report.findings[:FINDINGS_IN_OVERVIEW]:
        lines.append(_words(finding) + (f" Frames {', '.join(map(str, finding.frames))}." if finding.frames else ""))
    if (more := len(report.findings) - FINDINGS_IN_OVERVIEW) > 0:
        lines.append(f"And {more:,} more. The display filter frame.comment shows their packets.")
    return Comments("\n".join(lines), by_frame)
