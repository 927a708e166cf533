"""The failures that a user can cause. Each reads as one message; anything else is a bug and propagates."""

from collections.abc import Callable
from typing import Self


class RdmascopeError(Exception):
    """Bad input or usage. The text names the cause."""


class CaptureError(RdmascopeError):
    """A capture cannot be read, or cannot be read past some byte."""


class NotACapture(CaptureError):
    """A file is of another kind, such as a log."""


class FilterError(RdmascopeError):
    """A filter does not parse. `position` is the index of the offending character in `text`."""

    def __init__(self, cause: str, text: str, position: int) -> None:
        super().__init__(cause, text, position)
        self.cause, self.text, self.position = cause, text, position

    def __str__(self) -> str:
        start = max(0, self.position - 60)
        excerpt = "".join(c if c.isprintable() else " " for c in self.text[start : start + 100])
        return f"bad filter: {self.cause}\n  {excerpt}\n  {' ' * (self.position - start)}^"


class UntilDamage:
    """Ends its block at damage to the capture, which is then `damage`. With nothing read by then, it is raised."""

    def __init__(self, has_read: Callable[[], object]) -> None:
        self.damage: CaptureError | None = None
        self._has_read = has_read

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, CaptureError) and self._has_read():
            self.damage = error
        return self.damage is not None
