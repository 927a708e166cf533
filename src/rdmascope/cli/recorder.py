"""Runs a capture for any of the commands that make one, from the device to the output."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rdmascope.capture.device import Device
from rdmascope.capture.output import Output
from rdmascope.capture.recording import Kept, Plan, Recording
from rdmascope.capture.ring import Ring
from rdmascope.cli.live import NO_RDMA, Signals, StatusLine, caution, say, tell_end, tell_start, unrecorded_drops
from rdmascope.decode.decoded import Decoded
from rdmascope.units import printable

Stage = Callable[[Iterator[Kept]], Iterator[Kept]]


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
            with Signals(may_block) as signals, contextlib.closing(open_source()) as device:
                signals.attach(device)
                self._record(Recording(device, self.plan))
        finally:
            if self.output:
                self.output.release()

    def _record(self, recording: Recording) -> None:
        device, output = recording.device, self.output
        if output and device.link is not None:
            output.start(device.link)
        tell_start(device, self.quiet)
        is_shown = self.status_line and bool(output or self.ring or not os.isatty(1))
        status = StatusLine(recording, is_shown, (lambda: recording.matched) if self.plan.wanted else None)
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
        parts = [f"{recording.matched:,} matched"] if self.plan.wanted else []
        if self.output and (paths := self.output.paths):
            ends = ["standard output" if path == "-" else printable(path) for path in (paths[0], paths[-1])]
            where = ends[0] if len(paths) == 1 else f"{len(paths):,} files, {ends[0]} to {ends[1]}"
            parts.append(f"{self.output.packets:,} written to {where}")
        tell_end(recording.read, parts, recording.dropped, self.quiet)
        if self.plan.trigger and not self.quiet:
            frame = recording.trigger_frame
            say(f"the trigger matched packet {frame:,}" if frame else "the trigger never matched")
        for warning in self._warnings(recording):
            caution(warning)

    def _warnings(self, recording: Recording) -> Iterator[str]:
        yield from recording.device.remarks()
        if self.output and (count := self.output.drops_unrecorded) > 0:
            yield unrecorded_drops(count)
        if self.ring and recording.trigger_frame and self.ring.outran(recording.trigger_frame):
            yield "the packets after the trigger pushed it out of the ring; use a larger ring or a shorter lag"
        if recording.device.live and recording.read and not recording.saw_rdma and not self.quiet:
            yield NO_RDMA
