"""What every live source has in common. A new one subclasses `Device` and gets a case in sources.py.

NumPy loads only for `poll`: straight.py does without it.
"""

import select
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from rdmascope.wire.numbers import MAX_PACKET_BYTES

if TYPE_CHECKING:
    from rdmascope.batch import Batch
    from rdmascope.formats.framer import Buffer
    from rdmascope.kernel.rows import Table

Packets = tuple["Buffer", "Table"]  # the frames are not yet numbered
_Read = TypeVar("_Read")

BUFFER_BYTES = 64 << 20
TRIGGER_LAG = 10  # packets
BATCH_BYTES = 1 << 20
WAIT_SECONDS = 0.05
DRAIN_SECONDS = 1.0


class Tuning(NamedTuple):
    snaplen: int = MAX_PACKET_BYTES
    buffer_bytes: int = BUFFER_BYTES
    promiscuous: bool = True
    slots: int | None = None  # of a verbs ring, in place of `buffer_bytes`
    jumbo: bool = False
    vendor_flags: tuple[str, ...] = ()  # for the vendor's ibdump


class Device(ABC):
    """A source of batches that never ends by itself, and so can be polled and stopped."""

    live = True  # packet times follow this host's clock
    lends = False  # `_read` gives bytes that its next call reuses
    stored = False  # the packets lie in a file, so the clock means nothing

    def __init__(self, name: str, link: int | None) -> None:
        self.name = name
        self.link = link  # None until a packet tells
        self.warnings: list[str] = []  # what the user should know before trusting the capture
        self.delivered = 0
        self.ended = False
        self._origin_ns = 0
        self._stop_wanted = False
        self._stopped_at: float | None = None
        self._resources = ExitStack()

    def batches(self) -> Iterator["Batch"]:
        """Ends after `stop`, once the packets that had already arrived are out."""
        while not self.ended:
            if batch := self.poll():
                yield batch

    def poll(self, borrow: bool = False) -> "Batch | None":
        """The packets at hand, or None after a short wait. Borrowed bytes save a copy, and last until the next poll."""
        import numpy as np

        from rdmascope.batch import Batch
        from rdmascope.decode.compact import copied

        if not (packets := self._next(self._read)):
            return None
        data, frames = packets
        if self.lends and not borrow:
            data = copied(data, frames)
        if not self.delivered:
            self._origin_ns, self.link = int(frames["time_ns"][0]), int(frames["link"][0])
        frames["number"] = np.arange(self.delivered + 1, self.delivered + 1 + len(frames))
        self.delivered += len(frames)
        return Batch(data, frames, self._origin_ns)

    def stop(self) -> None:
        """Safe from a signal handler or another thread."""
        self._stop_wanted = True

    def dropped(self) -> int | None:
        return None

    def dropped_among_delivered(self) -> int | None:
        """Without the drops that lie beyond packets still waiting in a buffer."""
        return self.dropped()

    def remarks(self) -> list[str]:
        """What went wrong while it ran, apart from counted drops."""
        return []

    def close(self) -> None:
        self.ended = True
        self._resources.close()

    def _next(self, read: Callable[[], _Read]) -> _Read:
        """What `read` gives, at once or after a short wait."""
        if self._stop_wanted and self._stopped_at is None:
            self._stopped_at = time.monotonic()
            self._stop_arrivals()
        if not (arrived := read()):
            self._wait()
            arrived = read()
        if not arrived:
            self.ended |= self._stopped_at is not None and self._drained()
        return arrived

    @abstractmethod
    def _read(self) -> Packets | None:
        """At least one packet, or None. Does not wait."""

    @abstractmethod
    def _wait(self) -> None:
        """Sleeps until packets may have come, for WAIT_SECONDS at most."""

    @abstractmethod
    def _stop_arrivals(self) -> None: ...

    def _drained(self) -> bool:
        """Asked once arrivals are stopped and a wait has brought nothing."""
        return True

    def _overdue(self, seconds: float = DRAIN_SECONDS) -> bool:
        return self._stopped_at is not None and time.monotonic() > self._stopped_at + seconds


def readable(descriptor: int) -> bool:
    """Waits for WAIT_SECONDS at most. An error on the descriptor also ends the wait."""
    waiter = select.poll()
    waiter.register(descriptor, select.POLLIN)
    return bool(waiter.poll(WAIT_SECONDS * 1000))
