"""Colour and line width, for output that must not wait for Rich to load."""

import os
import shutil
import sys
import textwrap
from typing import NamedTuple

_CODES = {"error": "1;31", "warning": "1;33", "note": "36", "good": "1;32", "bold": "1", "dim": "2"}
WIDEST = 120


class Terminal(NamedTuple):
    width: int = WIDEST
    colour: bool = False

    @classmethod
    def of_stdout(cls) -> "Terminal":
        if not sys.stdout.isatty():
            return cls()
        colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return cls(max(40, min(WIDEST, shutil.get_terminal_size().columns)), colour)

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
