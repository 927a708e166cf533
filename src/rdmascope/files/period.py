"""The part of a capture between two times."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

import numpy as np

from rdmascope import units
from rdmascope.batch import Batch
from rdmascope.errors import RdmascopeError

SECOND = 10**9
_EPOCH = re.compile(r"@?(\d{10})(?:\.(\d*))?")
_CLOCK = re.compile(
    r"(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d?):(\d\d(?::\d\d)?)(?:(?<=:\d\d:\d\d)[.,](\d+))? ?(Z|UTC|[+-][\d:]+)?"
)


class Moment(NamedTuple):
    """So many nanoseconds after a time of day, after 1970, or else after the capture's first packet."""

    after_ns: int
    clock: time | None = None
    is_absolute: bool = False

    def in_capture(self, origin_ns: int) -> int:
        if self.clock is None:
            return self.after_ns + (0 if self.is_absolute else origin_ns)
        # The first such time from an hour before the capture on: it may run past midnight, or start a little late.
        earliest = origin_ns // SECOND - 3600
        day = datetime.fromtimestamp(earliest, self.clock.tzinfo).date()
        candidates = (_seconds(day + timedelta(days), self.clock) for days in range(3))
        return next(second for second in candidates if second >= earliest) * SECOND + self.after_ns


def _seconds(day: date, clock: time) -> int:
    return round(datetime.combine(day, clock).timestamp())


def _nanoseconds(fraction: str | None) -> int:
    return int((fraction or "").ljust(9, "0")[:9])


def parse_moment(text: str) -> Moment:
    text = text.strip()
    try:
        if epoch := _EPOCH.fullmatch(text):
            return Moment(int(epoch[1]) * SECOND + _nanoseconds(epoch[2]), is_absolute=True)
        if not (match := _CLOCK.fullmatch(text)):
            return Moment(units.parse_duration(text))
        day, hour, rest, fraction, zone = match.groups("")
        clock = time.fromisoformat(f"{hour:0>2}:{rest}{zone.replace('UTC', 'Z')}")
        if day:
            return Moment(_seconds(date.fromisoformat(day), clock) * SECOND + _nanoseconds(fraction), is_absolute=True)
        return Moment(_nanoseconds(fraction), clock)
    except (RdmascopeError, ValueError, OverflowError):
        forms = "2.5s, 14:03:07.25, '2026-03-01 14:03:07Z' or 1772373787.25"
        raise RdmascopeError(f"cannot read {text!r} as a time: write it like {forms}") from None


def _clock_text(time_ns: int) -> str:
    return datetime.fromtimestamp(time_ns / SECOND).astimezone().strftime("%Y-%m-%d %H:%M:%S.%f %Z")


def within(batches: Iterable[Batch], since: Moment | None, until: Moment | None) -> Iterator[Batch]:
    """From the first packet at or after `since`, up to the first after `until`.

    It is one unbroken run even where time stamps go backwards, as a hole would pass for loss.
    """
    started, count, origin_ns, last_ns = False, 0, None, None
    for batch in batches:
        times, origin_ns, first = batch.frames["time_ns"], batch.origin_ns, 0
        if not started:
            if not len(late := np.flatnonzero(times >= since.in_capture(origin_ns)) if since else [0]):
                last_ns = int(times[-1])
                continue
            started, first, last_ns = True, int(late[0]), None
        past = np.flatnonzero(times[first:] > until.in_capture(origin_ns)) if until else np.empty(0, np.intp)
        frames = batch.frames[first : first + past[0]] if len(past) else batch.frames[first:]
        if len(frames):
            count += len(frames)
            yield Batch(batch.data, frames, origin_ns)
        if len(past):
            break
    if not count and origin_ns is not None:
        end = "" if last_ns is None else f", and ends {units.duration(last_ns - origin_ns)} later"
        raise RdmascopeError(f"no packet is in that time range: the capture starts at {_clock_text(origin_ns)}{end}")
