"""Colour and line width, for output that must not wait for Rich to load."""

import os
import sys
import textwrap
import time
from typing import NamedTuple

_CODES = {"error": "1;31", "warning": "1;33", "note": "36", "good": "1;32", "bold": "1", "dim": "2"}
WIDEST = 120


def time_of_day(time_ns: int) -> str:
    """In the local zone, as logs have it."""
    return f"{time.strftime('%H:%M:%S', time.localtime(time_ns // 10**9))}.{time_ns // 10**6 % 1000:03}"


class Terminal(NamedTuple):
    width: int = WIDEST
    colour: bool = False
    columns: int | None = None  # that a table may take; a pipe gets all of it

    @classmethod
    def of_stdout(cls) -> "Terminal":
        screen = sys.stdout.isatty()
        if not screen and not os.environ.get("COLUMNS", "").isdecimal():
            return cls()
        import shutil

        colour = screen and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        columns = max(40, shutil.get_terminal_size().columns)
        return cls(min(WIDEST, columns), colour, columns)

    def styled(self, text: str, style: str) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self.colour else text

    def wrapped(self, text: str, lead: str = "") -> list[str]:
        """Later lines start under the end of `lead`."""
        return textwrap.wrap(
            text,
            self.width,
            initial_indent=lead,
            subsequent_indent=" " * len(lead),
            break_long_words=False,
            break_on_hyphens=False,
        )


PIPE = Terminal()
