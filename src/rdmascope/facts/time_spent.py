"""Where each flow's time went, in the form that every transport hands over."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np


class TimePart(IntEnum):
    """Reports give the names in lower case."""

    LINK = 0  # sending as fast as the port allows, alone or with the host's other connections
    SENDER = 1  # idle, with nothing to stop it
    RECEIVER = 2  # waiting for a receive buffer, a credit or a clear-to-send
    WINDOW = 3  # waiting for an ACK or a READ response
    CONGESTION = 4  # slowed by congestion control, or by a narrower or shared link
    PAUSE = 5
    RECOVERY = 6  # waiting for a timeout, or retransmitting
    UNKNOWN = 7


PARTS = tuple(part.name.lower() for part in TimePart)
FEWEST_PACKETS = 8  # with fewer, spacing says nothing


class TimeSpent(NamedTuple):
    """Of one flow. The parts are nanoseconds, and sum to the time from its first data packet to its last."""

    link: int = 0
    sender: int = 0
    receiver: int = 0
    window: int = 0
    congestion: int = 0
    pause: int = 0
    recovery: int = 0
    unknown: int = 0
    serial: int = 0
    data_packets: int = 0
    sending_bytes: int = 0  # payload, and the time that it took, of the stretches in which it had data ready
    sending_ns: int = 0
    throttled_ns: int = 0  # of `congestion`: shortly after a mark or a CNP
    crowded_ns: int = 0  # of `congestion`: while other hosts filled the receiver's port
    link_bps: int = 0  # the speed that it was measured against; 0 if unknown

    @property
    def parts(self) -> dict[str, int]:
        return dict(zip(PARTS, self, strict=False))

    @property
    def total_ns(self) -> int:
        return sum(self[: len(PARTS)])

    @property
    def limited_by(self) -> str | None:
        parts = self[: len(PARTS)]
        largest = parts.index(max(parts))
        # One timeout is evidence enough.
        return PARTS[largest] if any(parts) and (self.data_packets >= FEWEST_PACKETS or largest == _RECOVERY) else None

    @property
    def rate_bps(self) -> int | None:
        return self.sending_bytes * 8 * 10**9 // self.sending_ns if self.sending_ns and self.sending_bytes else None


_RECOVERY = TimePart.RECOVERY.value
# A transport may leave flows out. All their time is then `unknown`.
SPENT_ROW = np.dtype([(name, np.int64) for name in TimeSpent._fields])
