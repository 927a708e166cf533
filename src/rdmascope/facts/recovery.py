"""What a requester went through. Questions about PSNs are answered by the transport, so no rule compares any."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple


class Request(NamedTuple):
    """One request packet, as last sent."""

    psn: int
    frame: int
    time_ns: int
    acked_ns: int
    opcode: int
    payload: int
    length: int
    address: int
    rkey: int
    span: int  # the PSNs it uses
    answered: int
    sends: int
    state: int


class Refusal(NamedTuple):
    """A fatal NAK. `opening` is the first packet of the refused message, and `invalidation` one that ended its key."""

    psn: int
    request: Request | None
    opening: Request | None
    invalidation: Request | None


class Stall(NamedTuple):
    """A time in which the connection made no progress."""

    kind: Literal["resend", "timeout", "rnr"]
    start_ns: int
    end_ns: int
    frame: int


class StallKind(IntEnum):
    RESEND = 0
    TIMEOUT = 1
    RNR = 2


@dataclass(frozen=True, slots=True)
class Stalls:
    """Stalls that become objects only when they are read."""

    packed: bytes  # the members of each as little-endian words, its kind as a `StallKind`

    def __iter__(self) -> Iterator[Stall]:
        return (
            Stall._make((StallKind(kind).name.lower(), *rest)) for kind, *rest in struct.iter_unpack("<4q", self.packed)
        )


class Stuck(NamedTuple):
    """Rewinds to one PSN with no progress between them."""

    psn: int
    request: Request | None
    frames: tuple[int, ...]
    first_ns: int
    last_ns: int
    rewinds: int
    answered_rewinds: int
    silent_rewinds: int  # the latest ones, with no response of any kind since the first of them
    follower_bytes: int | None  # the payload of a lone later packet that got through, as its NAK shows
    ongoing: bool  # there has been no progress since
    answered_since: bool  # a response came after the last rewind
    at_first_psn: bool
    advanced: bool  # it sent new PSNs before it went back, or after
    acknowledged: bool


class NotReady(NamedTuple):
    """The RNR NAKs for one PSN."""

    psn: int
    frames: tuple[int, ...]
    naks: int
    last_ns: int
    wait_ns: int
    pending: bool  # the last has drawn no resend, and the PSN no ACK
    opcode: int | None = None  # of the request


class Recovery(NamedTuple):
    """Of a requester that saw a NAK or resent."""

    stuck: Stuck | None  # the latest
    not_ready: NotReady | None  # the latest
    stalls: Iterable[Stall]  # the first few hundred
    stalls_complete: bool
    style: str | None = None  # "go-back-N" or "selective repeat", if its resends show one
    tap_missed: bool = False  # the responder had packets that the capture lacked at that time
    echoed: bool = False  # a NAK came after the ACK of its PSN, as from a second mirror that lags
    went_back_short: bool = False  # with no NAK, and not to the oldest PSN that the capture shows unacknowledged
    longest_refill: int = 0  # the most PSNs in a row that the capture holds only as resends
