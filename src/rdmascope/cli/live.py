"""What every running capture needs: signals, messages, the status line, and the account at the end."""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from functools import partial
from typing import Protocol

from rdmascope import units
from rdmascope.capture.device import Device
from rdmascope.files.destination import Destination, Existing
from rdmascope.units import counted, printable

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1")
REDRAW_SECONDS = 0.5
PATIENCE_SECONDS = 2.0
NO_RDMA = "none of the packets was RDMA; `rdmascope devices` shows where that can be seen"


class Progress(Protocol):
    @property
    def device(self) -> Device: ...

    @property
    def read(self) -> int: ...

    @property
    def wire_bytes(self) -> int: ...


def say(text: str, end: str = "\n") -> None:
    with contextlib.suppress(OSError):  # after a hang-up there is no terminal, and the file must still be finished
        os.write(2, (text + end).encode(errors="backslashreplace"))


def caution(text: str) -> None:
    say(f"rdmascope: warning: {text}")


def claimer(source: str | None, existing: Existing, *other_inputs: str | None) -> Callable[[str], Destination]:
    """For a capture from a file or a pipe, or with None from a device. Live packets hold payload and keys."""
    inputs = [path for path in (source, *other_inputs) if path is not None]
    return partial(Destination, inputs=inputs, existing=existing, private=source is None, say=caution)


def tell_start(device: Device, quiet: bool) -> None:
    for warning in device.warnings:
        caution(warning)
    if device.live and not quiet:
        say(f"capturing on {printable(device.name)}; Ctrl-C stops")


def tell_end(read: int, fates: list[str], dropped: int | None, quiet: bool) -> None:
    if not quiet:
        say(f"{', '.join([counted(read, 'packet') + ' read', *fates])}; dropped: {_drops(dropped)}")
    elif dropped:
        caution(f"the capture dropped {counted(dropped, 'packet')}")


def unrecorded_drops(count: int) -> str:
    return f"this pcap file has no place to tell of {counted(count, 'dropped packet')}; pcapng has"


def _drops(dropped: int | None) -> str:
    return "unknown" if dropped is None else f"{dropped:,}"


class Signals:
    """Each stop signal ends the capture in good order. A late second one breaks out of a pipe that nobody reads."""

    def __init__(self, may_block: bool) -> None:
        self._may_block = may_block
        self._device: Device | None = None
        self._first_at: float | None = None
        self._restore = contextlib.ExitStack()

    def __enter__(self) -> "Signals":
        for number in (getattr(signal, name) for name in STOP_SIGNALS if hasattr(signal, name)):
            if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves it
                self._restore.callback(signal.signal, number, signal.signal(number, self._handle))
        return self

    def __exit__(self, *_: object) -> None:
        self._restore.close()

    def attach(self, device: Device) -> None:
        self._device = device
        if self._first_at is not None:
            device.stop()

    def _handle(self, *_: object) -> None:
        if self._first_at is None:
            self._first_at = time.monotonic()
        elif self._may_block and time.monotonic() > self._first_at + PATIENCE_SECONDS:
            raise KeyboardInterrupt
        if self._device:
            self._device.stop()


class StatusLine:
    def __init__(self, recording: Progress, shown: bool, matched: Callable[[], int] | None = None) -> None:
        self._recording, self._matched = recording, matched
        self._shown = shown and os.isatty(2) and os.environ.get("TERM") != "dumb"
        self._drawn = False
        self._last = time.monotonic(), 0, 0

    def update(self) -> None:
        then, packets, wire_bytes = self._last
        if not self._shown or (seconds := time.monotonic() - then) < REDRAW_SECONDS:
            return
        recording = self._recording
        self._last, self._drawn = (then + seconds, recording.read, recording.wire_bytes), True
        matched = f", {self._matched():,} matched" if self._matched else ""
        rate = f"{(recording.read - packets) / seconds:,.0f} a second"
        speed = units.speed(8 * (recording.wire_bytes - wire_bytes) / seconds)
        dropped = _drops(recording.device.dropped())
        say(f"\r{counted(recording.read, 'packet')}{matched}, {rate}, {speed}; dropped: {dropped}\x1b[K", end="")

    def clear(self) -> None:
        if self._drawn:
            self._drawn = False
            say("\r\x1b[K", end="")
