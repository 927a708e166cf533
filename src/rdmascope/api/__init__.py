"""The public names. Import them from `rdmascope`; the modules here may change."""

from rdmascope.api.building import build_packet, write
from rdmascope.api.capture import Capture, PartialReadError, open
from rdmascope.api.packet import Packet
from rdmascope.api.report import Report

__all__ = ["Capture", "Packet", "PartialReadError", "Report", "build_packet", "open", "write"]
