"""The file of counter snapshots that lies beside a capture."""

import os

ENDING = ".snapshots"  # after the capture's whole name
HEADING = "# rdmascope snapshot of "  # then the host, " at " and seconds since 1970


def closing_line(capture: str) -> str:
    return f"# taken with a capture of {os.path.getsize(capture)} bytes\n"


def snapshots_beside(capture: str) -> str | None:
    """Only if they were taken with this very file, and not with an earlier one of its name."""
    if not os.path.isfile(path := capture + ENDING):
        return None
    try:
        closing = closing_line(capture).encode()
        with open(path, "rb") as file:
            file.seek(-len(closing), os.SEEK_END)
            return path if file.read() == closing else None
    except OSError:
        return None
