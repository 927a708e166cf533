"""Standard output and standard error, whose reader may leave early, as `head` does."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO


def silence(stream: TextIO) -> None:
    """Python would fail again when it flushes the stream at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def reader_may_leave(stream: TextIO | None = None) -> Iterator[None]:
    """Around the printing of results: a closed pipe ends that, and the command goes on to its files and its status."""
    stream = stream or sys.stdout
    try:
        yield
        stream.flush()
    except BrokenPipeError:
        silence(stream)


def complain(message: object) -> None:
    with reader_may_leave(sys.stderr):
        print(f"rdmascope: {message}", file=sys.stderr)


def warn(message: str) -> None:
    complain(f"warning: {message}")
