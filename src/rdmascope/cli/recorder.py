"""Runs a capture for any of the commands that make one: signals, the status line, and the account at the end."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from rdmascope import units
from rdmascope.capture.device import Device
from rdmascope.capture.output import Output
from rdmascope.capture.recording import Kept, Plan, Recording
from rdmascope.capture.ring import Ring
from rdmascope.decode.decoded import Decoded
from rdmascope.files.destination import Destination, Existing
from rdmascope.units import counted, printable

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1")
REDRAW_SECONDS = 0.5
PATIENCE_SECONDS = 2.0

Stage = Callable[[Iterator[Kept]], Iterator[Kept]]


def say(text: str, end: str = "\n") -> None:
    with contextlib.suppress(OSError):  # after a hang-up there is no terminal, and the file must still be finished
        os.write(2, (text + end).encode(errors="backslashreplace"))


def caution(text: str) -> None:
    say(f"rdmascope: warning: {text}")


def claimer(source: str | None, existing: Existing, *other_inputs: str | None) -> Callable[[str], Destination]:
    """For a capture from a file or a pipe, or with None from a device. Live packets hold payload and keys."""
    inputs = [path for path in (source, *other_inputs) if path is not None]
    return partial(Destination, inputs=inputs, existing=existing, private=source is None, say=caution)


class LinePrinter:
    def __init__(self, octets: bool = False) -> None:
        from rdmascope.present.lines import Lines

        self._lines, self._octets = Lines(), octets

    def print(self, kept: Kept) -> None:
        decoded, mask = kept.decoded or Decoded(kept.batch), kept.mask
        if self._octets:
            sys.stdout.buffer.write("".join(self._lines.expanded(decoded, mask, tree=False, octets=True)).encode())
        else:
            sys.stdout.buffer.write(self._lines.summaries(decoded, mask))
        sys.stdout.buffer.flush()


@dataclass
class Recorder:
    """Packets pass from the device through `stage` and `ring` to `output`, or are printed if there is none."""

    plan: Plan
    output: Output | None
    ring: Ring | None = None
    stage: Stage | None = None
    status_line: bool = True  # on a terminal
    quiet: bool = False  # only warnings are said

    def run(self, open_source: Callable[[], Device]) -> None:
        may_block = not self.output or self.output.is_pipe
        try:
            with _Signals(may_block) as signals, contextlib.closing(open_source()) as device:
                signals.attach(device)
                self._record(Recording(device, self.plan))
        finally:
            if self.output:
                self.output.release()

    def _record(self, recording: Recording) -> None:
        device, output = recording.device, self.output
        if output and device.link is not None:
            output.start(device.link)
        for warning in device.warnings:
            caution(warning)
        if device.live and not self.quiet:
            say(f"capturing on {printable(device.name)}; Ctrl-C stops")
        status = _StatusLine(recording, shown=self.status_line and bool(output or self.ring or not os.isatty(1)))
        printer = None if output else LinePrinter()
        arriving = recording.kept(status.update, for_lines=bool(printer and not self.ring))
        arriving = self.stage(arriving) if self.stage else arriving
        arriving = self.ring.hold(arriving, self.plan.decoding, for_lines=not output) if self.ring else arriving
        finished = False
        try:
            for kept in arriving:
                if output:
                    output.write(kept.packets(), kept.lost, recording.dropped is not None)
                elif printer:
                    if self.ring:  # only then do the two share a terminal
                        status.clear()
                    printer.print(kept)
            finished = True
        finally:
            status.clear()
            if output:
                forgotten = self.ring.forgotten_drops if self.ring else 0
                output.close(recording.dropped and recording.dropped - forgotten, finished, recording.ended_ns)
            if finished or (recording.read and not isinstance(sys.exception(), BrokenPipeError)):
                self._account(recording)

    def _account(self, recording: Recording) -> None:
        parts = [f"{counted(recording.read, 'packet')} read"]
        if self.plan.wanted:
            parts.append(f"{recording.matched:,} matched")
        if self.output and (paths := self.output.paths):
            ends = ["standard output" if path == "-" else printable(path) for path in (paths[0], paths[-1])]
            where = ends[0] if len(paths) == 1 else f"{len(paths):,} files, {ends[0]} to {ends[1]}"
            parts.append(f"{self.output.packets:,} written to {where}")
        if not self.quiet:
            say(f"{', '.join(parts)}; dropped: {_drops(recording.dropped)}")
            if self.plan.trigger:
                frame = recording.trigger_frame
                say(f"the trigger matched packet {frame:,}" if frame else "the trigger never matched")
        elif recording.dropped:
            caution(f"the capture dropped {counted(recording.dropped, 'packet')}")
        for warning in self._warnings(recording):
            caution(warning)

    def _warnings(self, recording: Recording) -> Iterator[str]:
        yield from recording.device.remarks()
        if self.output and (count := self.output.drops_unrecorded) > 0:
            yield f"this pcap file has no place to tell of {counted(count, 'dropped packet')}; pcapng has"
        if self.ring and recording.trigger_frame and self.ring.outran(recording.trigger_frame):
            yield "the packets after the trigger pushed it out of the ring; use a larger ring or a shorter lag"
        if recording.device.live and recording.read and not recording.saw_rdma and not self.quiet:
            yield "none of the packets was RDMA; `rdmascope devices` shows where that can be seen"


def _drops(dropped: int | None) -> str:
    return "unknown" if dropped is None else f"{dropped:,}"


class _Signals:
    """Each stop signal ends the capture in good order. A late second one breaks out of a pipe that nobody reads."""

    def __init__(self, may_block: bool) -> None:
        self._may_block = may_block
        self._device: Device | None = None
        self._first_at: float | None = None
        self._restore = contextlib.ExitStack()

    def __enter__(self) -> "_Signals":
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


class _StatusLine:
    def __init__(self, recording: Recording, shown: bool) -> None:
        self._recording = recording
        self._shown = shown and os.isatty(2) and os.environ.get("TERM") != "dumb"
        self._drawn = False
        self._last = time.monotonic(), 0, 0

    def update(self) -> None:
        then, packets, wire_bytes = self._last
        if not self._shown or (seconds := time.monotonic() - then) < REDRAW_SECONDS:
            return
        recording = self._recording
        self._last, self._drawn = (then + seconds, recording.read, recording.wire_bytes), True
        matched = f", {recording.matched:,} matched" if recording.plan.wanted else ""
        rate = f"{(recording.read - packets) / seconds:,.0f} a second"
        speed = units.speed(8 * (recording.wire_bytes - wire_bytes) / seconds)
        dropped = _drops(recording.device.dropped())
        say(f"\r{counted(recording.read, 'packet')}{matched}, {rate}, {speed}; dropped: {dropped}\x1b[K", end="")

    def clear(self) -> None:
        if self._drawn:
            self._drawn = False
            say("\r\x1b[K", end="")
