"""Temporary files for what does not fit in memory."""

import contextlib
import tempfile
from collections.abc import Iterator

from rdmascope.errors import RdmascopeError
from rdmascope.units import printable


@contextlib.contextmanager
def naming_scratch_failures() -> Iterator[None]:
    """Around writes to a temporary file, which has no name that an error could give."""
    try:
        yield
    except OSError as error:
        folder = printable(tempfile.gettempdir())
        raise RdmascopeError(
            f"cannot write a temporary file in {folder}: {error.strerror}; set TMPDIR elsewhere"
        ) from None
