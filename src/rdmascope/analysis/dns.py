"""Reverse DNS, for `--dns`. Nothing else in rdmascope asks for a name."""

import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

PATIENCE_SECONDS = 5
AT_ONCE = 16

_answers: dict[str, str] = {}  # empty for an address that has no name, or whose answer is late


def reverse_names(addresses: Sequence[str]) -> dict[str, str]:
    """Each name up to its first dot, as logs have it. A process asks for an address once."""
    fresh = [address for address in addresses if address not in _answers]
    _answers.update(dict.fromkeys(fresh, ""))
    waiting, deadline = iter(fresh), time.monotonic() + PATIENCE_SECONDS

    def ask() -> None:
        while time.monotonic() < deadline and (address := next(waiting, None)):
            with suppress(OSError, UnicodeError):
                _answers[address] = socket.gethostbyaddr(address)[0].partition(".")[0]

    # Daemons and not a pool: a query cannot be cancelled, and a dead server must not hold up the exit.
    askers = [threading.Thread(target=ask, daemon=True) for _ in fresh[:AT_ONCE]]
    for asker in askers:
        asker.start()
    for asker in askers:
        asker.join(max(0, deadline - time.monotonic()))
    return {address: name for address in addresses if (name := _answers[address])}
