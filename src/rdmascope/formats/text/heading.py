"""What the line above a hex dump says: the time, and the link header that `tcpdump -x` leaves out of the hex."""

import re
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rdmascope.formats.framer import Damage
from rdmascope.formats.text.found import Stamp

_MAC = r"[0-9a-f]{1,2}(?::[0-9a-f]{1,2}){5}"
_STAMP = re.compile(
    r"(?:\d{1,10}\s+)?(?:(\d{4}-\d\d-\d\d)\s+)?(\d\d):(\d\d):(\d\d)[.,](\d{3,9})(?:\s|$)"
    r"|(?:\d{1,10}\s+|(?=\d{9}))(\d{1,10})[.,](\d{6,9})(?:\s|$)"
)
_FRAME = re.compile(r"Frame \d+: (?:Packet, )?(\d{1,7}) bytes on wire")
_CAPTURED = re.compile(r"Frame \d+: .{1,60}?, (\d{1,7}) bytes captured")
_UNTIMED = re.compile(rf"(?:IP6?|ARP,|MPCP,) |{_MAC} [>(]", re.I)
_EPOCH = re.compile(r"Epoch (?:Arrival )?Time: (\d{1,10})[.,](\d{1,9})")
# A line that is wrapped just before the ">" loses it as a quotation mark.
_ADDRESSES = re.compile(rf"(?<![\w:])({_MAC})(?: \(oui [^)]*\))? (?:> )?({_MAC}|Broadcast)(?: \(oui [^)]*\))?,", re.I)
_IP = re.compile(r"\bIP6? |\bIPv[46](?: \(0x[0-9a-f]{4}\))?,(?: length \d+:)?")
_COOKED = re.compile(r"\b(?:In|Out|ifindex)\b")
_LINK_LENGTH = re.compile(r"length (\d{1,7}):")
_TAG = re.compile(r"\bvlan (\d{1,4}), p ([0-7]),( DEI,| CFI,)?")
_ETHERTYPE = re.compile(r"ethertype (?:[\w.-]+ ){0,3}?\(?0x([0-9a-f]{4})\b")

_DAY_NS = 86_400 * 10**9
_MIDNIGHT_STEP_NS = _DAY_NS - 3600 * 10**9
_LATEST_NS = 2**32 * 10**9


def opens_heading(line: str, inside_one: bool) -> bool:
    """A line without a time may just as well continue a wrapped heading."""
    return bool(_STAMP.match(line) or (not inside_one and _UNTIMED.match(line)) or _FRAME.match(line))


def _mac(text: str) -> bytes:
    return bytes(int(part, 16) for part in text.split(":")) if ":" in text else b"\xff" * 6


@dataclass(frozen=True)
class Heading:
    text: str = ""

    @cached_property
    def _link_text(self) -> str:
        """After the IP header, tcpdump may go on to describe a frame inside a tunnel."""
        match = _IP.search(self.text)
        return self.text[: match.end()] if match else self.text

    @cached_property
    def addresses(self) -> bytes | None:
        """As a frame starts: the destination, then the source."""
        match = _ADDRESSES.search(self._link_text)
        return _mac(match[2]) + _mac(match[1]) if match else None

    @cached_property
    def describes_ethernet(self) -> bool:
        return bool(self.addresses or (self.ethertypes and not _COOKED.search(self._link_text)))

    @cached_property
    def ethertypes(self) -> list[int]:
        return [int(digits, 16) for digits in _ETHERTYPE.findall(self._link_text)]

    @cached_property
    def tags(self) -> list[bytes]:
        """The two bytes of priority and VLAN number, from the outermost tag in."""
        found = _TAG.findall(self._link_text)
        return [(int(pcp) << 13 | bool(drop) << 12 | int(vlan) & 0xFFF).to_bytes(2) for vlan, pcp, drop in found]

    @cached_property
    def wire(self) -> int | None:
        match = _FRAME.match(self.text) or (self.describes_ethernet and _LINK_LENGTH.search(self._link_text))
        return int(match[1]) if match else None

    @cached_property
    def captured(self) -> int | None:
        match = _CAPTURED.match(self.text)
        return int(match[1]) if match else None


def _nanoseconds(seconds: int, fraction: str) -> int:
    return seconds * 10**9 + int(fraction.ljust(9, "0"))


class Clock:
    """A time of day is put on 1 January 1970, and on the next day after each midnight."""

    def __init__(self) -> None:
        self.now_ns = 0
        self._midnight_ns = 0
        self._from_zero: bool | None = None

    def set(self, heading: Heading) -> bool:
        """False if the heading has no time; the clock then stands still."""
        stamp, epoch = _STAMP.match(heading.text), _EPOCH.search(heading.text)
        if epoch:
            now_ns = _nanoseconds(int(epoch[1]), epoch[2])
        elif stamp is None:
            return False
        elif stamp[6]:
            now_ns = _nanoseconds(int(stamp[6]), stamp[7])
        else:
            of_day_ns = _nanoseconds(3600 * int(stamp[2]) + 60 * int(stamp[3]) + int(stamp[4]), stamp[5])
            now_ns = _midnight_of(stamp[1]) + of_day_ns if stamp[1] else self._undated(of_day_ns)
        if not 0 <= now_ns < _LATEST_NS:
            raise Damage("its time is not between 1970 and 2106")
        self.now_ns = now_ns
        return True

    def set_all(self, stamp: int, stated_ns: NDArray[np.int64]) -> NDArray[np.int64] | None:
        """The times of packets that have one kind of `Stamp`. None if only `set` can tell, as at midnight."""
        if stamp == Stamp.NONE:
            return np.full(len(stated_ns), self.now_ns)
        if stamp == Stamp.OF_DAY:
            from_zero = not stated_ns[0] if self._from_zero is None else self._from_zero
            step_back_ns = -np.diff(stated_ns, prepend=self.now_ns % _DAY_NS).min()
            if step_back_ns > (0 if from_zero else _MIDNIGHT_STEP_NS) or self._midnight_ns + _DAY_NS > _LATEST_NS:
                return None
            self._from_zero, stated_ns = from_zero, self._midnight_ns + stated_ns
        self.now_ns = int(stated_ns[-1])
        return stated_ns

    def _undated(self, of_day_ns: int) -> int:
        if self._from_zero is None:
            self._from_zero = not of_day_ns
        step_back_ns = self.now_ns % _DAY_NS - of_day_ns
        if step_back_ns > _MIDNIGHT_STEP_NS:
            self._midnight_ns += _DAY_NS
        elif step_back_ns > 0 and self._from_zero:
            raise Damage("its time may be the gap since the packet before (tcpdump -ttt); dump again without -ttt")
        return self._midnight_ns + of_day_ns


def _midnight_of(day: str) -> int:
    try:
        return (date.fromisoformat(day) - date(1970, 1, 1)).days * _DAY_NS
    except ValueError:
        raise Damage(f"{day} is not a date") from None
