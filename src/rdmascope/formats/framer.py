"""What every format's reader has in common."""

from collections import Counter
from collections.abc import Generator
from enum import StrEnum

import numpy as np

from rdmascope.batch import LinkType
from rdmascope.kernel.rows import FRAME, NDArray, Table

Buffer = NDArray[np.uint8]

MAX_BATCH_PACKETS = 32_768

_LINK_TYPES = frozenset(LinkType)
_RAW_IP_ELSEWHERE = (12, 14)  # the numbers that BSD systems wrote before 101 was agreed


class Quirk(StrEnum):
    """Ways in which a readable file is not what its header says. The value is the sentence for the user."""

    CUT_OFF = "the last record is cut off; every whole packet was used"
    OLD_OPA = "an old opapacketcapture wrote it, with ERF lengths or time units that contradict the format"
    ETHERNET_AS_INFINIBAND = "Ethernet frames are labelled as InfiniBand (ibdump --erf 1), and were read as Ethernet"
    STALE_BYTES = (
        "record lengths differ from the packets' own, as when ibdump slips a slot and stores the packet before"
    )
    WIRE_BELOW_CAPTURED = "records hold more bytes than their stated wire length"
    NO_TIMES = "some packets have no time, so latencies, timeouts and repeats cannot be judged"
    WILD_TIMES = "some times lie before 1897 or after 2116, and were moved to that limit"
    UNKNOWN_LINK = "some packets have a link type that rdmascope cannot decode, and were only counted"
    IBDUMP = "ibdump wrote it, which may not collect the host's own retransmissions"
    TEXT = "it is a dump in text"

    @property
    def is_odd(self) -> bool:
        """Whether it deserves a warning."""
        return self not in (Quirk.IBDUMP, Quirk.TEXT)


class Damage(Exception):
    """The bytes at `offset`, from the start of the buffer in hand, cannot be read."""

    def __init__(self, cause: str, offset: int = 0) -> None:
        super().__init__(cause, offset)
        self.cause, self.offset = cause, offset


class Framer:
    """Finds the packets in one file's bytes."""

    def __init__(self) -> None:
        self.dropped: int | None = None
        self.ended_ns = 0  # until when the capture ran, if the file says so
        self.quirks: Counter[Quirk] = Counter()

    def take(self, buffer: Buffer, start: int) -> tuple[Table, int]:
        """Frames (not yet numbered) for some whole records from `start` on, and where the first unread byte is.

        No progress means that more bytes are needed. Damage is raised only once the packets before it are out.
        """
        raise NotImplementedError

    def drain(self, buffer: Buffer) -> Generator[tuple[Buffer, Table], None, int]:
        """Every whole record of a buffer. Returns how many bytes they took."""
        at = 0
        while True:
            frames, end = self.take(buffer, at)
            if len(frames):
                yield buffer, frames
            elif end == at:
                return at
            at = end

    def check_cut(self, rest: Buffer) -> None:
        """Raises Damage if what is left at the file's end is a record with a damaged length, and not a cut one."""


def no_frames() -> Table:
    return np.empty(0, FRAME)


def room_for_frames(byte_count: int) -> Table:
    """No format has records under 16 bytes."""
    return np.empty(min(byte_count // 16 + 1, MAX_BATCH_PACKETS), FRAME)


def known_link(number: int) -> LinkType | None:
    if number in _RAW_IP_ELSEWHERE:
        return LinkType.RAW_IP
    return LinkType(number) if number in _LINK_TYPES else None


def unknown_link(number: int, offset: int) -> Damage:
    return Damage(
        f"link type {number} cannot be decoded; rdmascope reads Ethernet (1), raw IP (101, 228, 229), "
        "Linux cooked (113, 276), ERF (197), IPoIB (242) and InfiniBand (247)",
        offset,
    )
