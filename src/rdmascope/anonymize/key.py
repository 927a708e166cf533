"""The key that pseudonyms are made from."""

import codecs
import os
import secrets

from rdmascope.errors import RdmascopeError
from rdmascope.files.destination import Destination
from rdmascope.units import printable

SHORTEST, LONGEST = 16, 4096  # bytes


def new_key() -> bytes:
    return secrets.token_hex(32).encode()


def key_in(path: str) -> bytes:
    """Makes the file if there is none."""
    if path in ("", "-"):
        raise RdmascopeError("--key needs the name of a file, such as site.key")
    if not os.path.exists(path):
        with Destination(path, private=True, remedy="run it again to use that key") as file:
            file.write((key := new_key()) + b"\n")
        return key
    try:
        with open(path, "rb") as stored:
            raw = stored.read(LONGEST + 1)
    except OSError as error:
        raise RdmascopeError(f"cannot read the key {printable(path)}: {error.strerror}") from None
    key = raw.removeprefix(codecs.BOM_UTF8).strip()
    if len(key) < SHORTEST or len(raw) > LONGEST:
        raise RdmascopeError(
            f"{printable(path)} is no key: one has {SHORTEST} to {LONGEST:,} bytes. Name a new file, and it is made"
        )
    return key
