"""The public names. Import them from `rdmascope`; the modules here may change."""

from rdmascope.api.building import build_packet, write
from rdmascope.api.capture import Capture, PartialReadError, open
from rdmascope.api.evidence import analyze_evidence
from rdmascope.api.packet import Packet
from rdmascope.api.report import Report
from rdmascope.api.runs import Comparison, JobReport, compare, job

__all__ = [
    "Capture",
    "Comparison",
    "JobReport",
    "Packet",
    "PartialReadError",
    "Report",
    "analyze_evidence",
    "build_packet",
    "compare",
    "job",
    "open",
    "write",
]
