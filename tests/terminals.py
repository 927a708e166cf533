"""A command on a pseudo-terminal of its own."""

import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time

ESCAPES = re.compile(r"\x1b(?:\[[0-9;?<>=$ ]*[A-Za-z]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
PATIENCE_SECONDS = 60


class Session:
    def __init__(self, process, descriptor):
        self.process, self._descriptor, self.raw = process, descriptor, b""

    @property
    def text(self):
        """All that it wrote, without escape sequences."""
        return ESCAPES.sub("", self.raw.decode(errors="replace"))

    def _read(self):
        if not select.select([self._descriptor], [], [], PATIENCE_SECONDS)[0]:
            raise TimeoutError(self.text[-2000:])
        try:
            self.raw += (more := os.read(self._descriptor, 1 << 16))
        except OSError:  # how Linux tells that the other side closed
            return False
        return bool(more)

    def expect(self, text):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while text not in self.text:
            if not self._read() or time.monotonic() > deadline:
                raise AssertionError(f"{text!r} never came: {self.text[-2000:]}")

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def drain(self):
        while self._read():
            pass

    def finish(self):
        self.drain()
        return self.process.wait()


@contextlib.contextmanager
def on_terminal(command, *, stdin=None, columns=80, lines=24, **variables):
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))
    inherited = {name: value for name, value in os.environ.items() if name not in ("NO_COLOR", "COLUMNS", "LINES")}
    process = subprocess.Popen(
        [str(word) for word in command],
        stdin=theirs if stdin is None else stdin,
        stdout=theirs,
        stderr=theirs,
        env=inherited | {"TERM": "xterm-256color"} | variables,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0),
    )
    os.close(theirs)
    with process:
        try:
            yield Session(process, ours)
        finally:
            process.kill()
            os.close(ours)
