"""Capture, decode and diagnose RDMA traffic. `rdmascope.open` is the way in."""

from rdmascope.errors import CaptureError, FilterError, RdmascopeError

# Every command imports this package first, so NumPy (and even `typing`) waits until a name below is used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from rdmascope.api import (
        Capture,
        Comparison,
        JobReport,
        Packet,
        PartialReadError,
        Report,
        analyze_evidence,
        build_packet,
        compare,
        job,
        open,
        write,
    )

__version__ = "0.1.0"
__all__ = [
    "Capture",
    "CaptureError",
    "Comparison",
    "FilterError",
    "JobReport",
    "Packet",
    "PartialReadError",
    "RdmascopeError",
    "Report",
    "analyze_evidence",
    "build_packet",
    "compare",
    "job",
    "open",
    "write",
]

if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from rdmascope import api

        return getattr(api, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
