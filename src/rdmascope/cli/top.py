"""Watch connections by rate, with resends, NAKs, CNPs and findings as they happen. Ctrl-C or q stops.

In a pipe it prints one plain screen after another.
"""

import argparse
import os
import select
import shutil
import signal
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext

from rdmascope.analysis.monitor import Look, Monitor
from rdmascope.capture.device import BUFFER_BYTES, Device, Tuning
from rdmascope.cli import DONE, options
from rdmascope.cli.decoding import add_decoding, decoding_from
from rdmascope.cli.exports import add_prometheus, publisher_for
from rdmascope.cli.judging import add_settings, settings_from
from rdmascope.cli.streams import complain
from rdmascope.errors import RdmascopeError, UntilDamage
from rdmascope.present.live import screen_lines
from rdmascope.present.terminal import Terminal
from rdmascope.wire.numbers import MAX_PACKET_BYTES

EXAMPLES = """
  rdmascope top -i mlx5_0
  rdmascope top -i eth2 -s 128 --interval 10s --duration 8h > night.log
  ssh node tcpdump -U -i eth2 -s 400 -w - | rdmascope top -r -
  rdmascope top -i mlx5_0 -s 128 --interval 15s --listen 9479 > /dev/null
"""

LOOPBACK = "127.0.0.1"
PIPE_LINES = 50
READING_SHARE = 4  # reading gets at least this many times as long as the last look took
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("-i", "--interface", metavar="DEVICE", help="eth0, mlx5_0, mlx4_0:2; see `rdmascope devices`")
    source.add_argument("-r", "--read", metavar="FILE", help="take packets from a capture; - is a pipe")
    add, duration = parser.add_argument, options.duration
    add("--interval", type=duration, default="1s", metavar="T", help="between screens (default %(default)s)")
    add("--idle", type=duration, default="60s", metavar="T", help="evict a connection after (default %(default)s)")
    add("--duration", type=duration, metavar="T", help="stop after this long")
    snaplen = options.whole_number(0, MAX_PACKET_BYTES)
    add("-s", "--snaplen", type=snaplen, metavar="BYTES", help="take so much of a device's packets")
    add("-B", "--buffer", type=options.size, metavar="SIZE", help=f"room for bursts (default {BUFFER_BYTES >> 20}M)")
    add_prometheus(parser)
    add("--listen", type=_host_and_port, metavar="[HOST:]PORT", help="serve metrics; on loopback unless HOST is given")
    options.add_force(parser)
    add_settings(parser)
    add_decoding(parser)


def _host_and_port(text: str) -> tuple[str, int]:
    host, _, port = text.strip().rpartition(":")
    if ":" in host and not host.startswith("["):
        raise argparse.ArgumentTypeError("write an IPv6 address in brackets, like [::1]:9479")
    return host.strip("[]") or LOOPBACK, options.whole_number(0, 65535)(port)


def run(args: argparse.Namespace) -> int:
    for name in ("interval", "idle", "duration", "buffer"):
        if (value := getattr(args, name)) is not None and not 0 < value < 2**62:
            raise RdmascopeError(f"--{name} {'is too large' if value else 'cannot be zero'}")
    if args.read is not None and (args.snaplen or args.buffer):
        raise RdmascopeError("--snaplen and --buffer need --interface")
    monitor = Monitor(settings_from(args), decoding_from(args), args.idle)
    with _publishing(args) as publish, closing(_open(args)) as device, _stopped_by_signals(device):
        watch = _Watch(device, monitor, publish)
        with UntilDamage(lambda: monitor.packets) as reading, _full_screen() if _is_screen() else nullcontext() as keys:
            watch.run(args.interval, args.duration, keys)
        print(*watch.screen(last=True), sep="\n")  # on the ordinary screen, where it stays
    if reading.damage:
        raise reading.damage
    return DONE


@contextmanager
def _publishing(args: argparse.Namespace) -> Iterator[Callable[[Look], None] | None]:
    if args.prometheus is None and args.listen is None:
        yield None
        return
    from rdmascope.present.metrics import look_metrics

    publisher = publisher_for(args, [args.read, args.pairs])
    with publisher.serving(*args.listen) if args.listen else nullcontext() as url:
        if url:
            complain(f"serving {url}")
        yield lambda look: publisher.publish(look_metrics(look))


def _open(args: argparse.Namespace) -> Device:
    if args.read is not None:
        from rdmascope.capture.stream import Stream

        return Stream(args.read)
    from rdmascope.capture.sources import open_device

    return open_device(args.interface, tuning=Tuning(args.snaplen or MAX_PACKET_BYTES, args.buffer or BUFFER_BYTES))


class _Watch:
    def __init__(self, device: Device, monitor: Monitor, publish: Callable[[Look], None] | None) -> None:
        self._device, self._monitor, self._publish = device, monitor, publish
        self._silence_ns = 0  # since the newest packet came; never the time that packets waited for us

    def run(self, interval_ns: int, duration_ns: int | None, keys: int | None) -> None:
        device = self._device
        started = arrived = time.monotonic_ns()
        due = started if _is_screen() and not device.stored else started + interval_ns
        if self._publish:  # zeros, from which the first episodes rise
            self._publish(self._monitor.look(0))
        while not device.ended:
            batch, now = device.poll(), time.monotonic_ns()
            if batch:
                self._monitor.feed(batch)
                arrived = now
            self._silence_ns = 0 if device.stored else now - arrived
            if _wants_to_quit(keys) or (duration_ns and now - started >= duration_ns):
                device.stop()
            if now >= due and not device.ended:
                _draw(self.screen())
                due = now + max(interval_ns, (1 + READING_SHARE) * (time.monotonic_ns() - now))

    def screen(self, *, last: bool = False) -> list[str]:
        device, monitor = self._device, self._monitor
        look = monitor.look(monitor.latest_ns + self._silence_ns if monitor.packets else 0, device.dropped(), last=last)
        if self._publish:
            self._publish(look)
        terminal, height = Terminal(), PIPE_LINES
        if _is_screen():
            columns, height = shutil.get_terminal_size()
            terminal = Terminal.of_stdout()._replace(width=max(columns - 1, 20))
        return screen_lines(look, device.name, [*device.warnings, *device.remarks()], terminal, height - last)


def _is_screen() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def _draw(lines: list[str]) -> None:
    sys.stdout.write("\x1b[H" + "\x1b[K\n".join(lines) + "\x1b[J" if _is_screen() else "\n".join(lines) + "\n\n")
    sys.stdout.flush()


def _wants_to_quit(keys: int | None) -> bool:
    return keys is not None and bool(select.select([keys], [], [], 0)[0]) and b"q" in os.read(keys, 64).lower()


@contextmanager
def _full_screen() -> Iterator[int | None]:
    """Gives the descriptor that keys come from. With a pipe for input there is none: ssh may need them."""
    with ExitStack() as undo:
        if keyboard := os.isatty(0):
            undo.callback(termios.tcsetattr, 0, termios.TCSAFLUSH, termios.tcgetattr(0))
            tty.setcbreak(0)
        undo.callback(print, "\x1b[?25h\x1b[?1049l", end="", flush=True)
        print("\x1b[?1049h\x1b[?25l", end="", flush=True)
        yield 0 if keyboard else None


@contextmanager
def _stopped_by_signals(device: Device) -> Iterator[None]:
    with ExitStack() as undo:
        for number in _STOPPING_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                undo.callback(signal.signal, number, signal.signal(number, lambda *_: device.stop()))
        yield
