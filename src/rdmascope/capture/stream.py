"""A capture file, a pipe or the vendor's ibdump, in the place of a device."""

import contextlib
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading

import numpy as np

from rdmascope.batch import Batch, LinkType
from rdmascope.capture.device import WAIT_SECONDS, Device, Packets, Tuning
from rdmascope.errors import CaptureError
from rdmascope.files.source import SMALL_CHUNK_BYTES, FileSource
from rdmascope.units import printable

VENDOR_EXIT_SECONDS = 10.0
VENDOR_SLOT_BYTES = 8192  # at an MTU of 4,096
NO_VENDOR_TOOL = (
    "native InfiniBand on ConnectX-4 and later needs a firmware command that verbs lack. rdmascope runs the vendor's "
    "ibdump for that, and none is on the PATH. With NVIDIA's OFED repository: sudo apt install ibdump (or dnf)"
)
_STARTED_BY_US = "RDMASCOPE_RUNS_IBDUMP"


class Stream(Device):
    """Reads in a thread, so that signals and clocks work while a pipe is silent."""

    live = False

    def __init__(self, path: str) -> None:
        super().__init__("standard input" if path == "-" else printable(path), None)
        self._source = FileSource([path], SMALL_CHUNK_BYTES)
        self.stored = os.path.isfile("/dev/stdin" if path == "-" else path)
        self._dropped: int | None = None
        # Each message carries the drops known by then. None in place of a batch is the end.
        self._messages: queue.Queue[tuple[Batch | BaseException | None, int | None]] = queue.Queue(3)
        self._held: list[tuple[Batch | BaseException | None, int | None]] = []
        self._reader = threading.Thread(target=self._produce, name="stream", daemon=True)

    def dropped(self) -> int | None:
        return self._dropped

    def remarks(self) -> list[str]:
        return self._source.warnings() if self._reader.ident and not self._reader.is_alive() else []

    def _produce(self) -> None:
        last: BaseException | None = None
        try:
            for batch in self._source.batches():
                if not self._send(batch):
                    return
        except BaseException as error:
            last = error
        self._send(last)

    def _send(self, item: Batch | BaseException | None) -> bool:
        while not self.ended:
            with contextlib.suppress(queue.Full):
                self._messages.put((item, self._source.dropped()), timeout=WAIT_SECONDS)
                return True
        return False

    def _read(self) -> Packets | None:
        if not self._held:
            return None
        item, self._dropped = self._held.pop()
        if isinstance(item, Batch):
            self.ended = self._gives_up()
            return item.data, item.frames
        self.ended = True
        self._reader.join()
        self._finish(item)
        return None

    def _finish(self, failure: BaseException | None) -> None:
        if failure:
            raise failure

    def _gives_up(self) -> bool:
        """A pipe's writer may have more on its way, which would be lost; the rest of a file is not."""
        return self._overdue(0) if self.stored else self._overdue()

    def _wait(self) -> None:
        if not self._reader.ident:
            self._reader.start()
        with contextlib.suppress(queue.Empty):
            self._held.append(self._messages.get(timeout=WAIT_SECONDS))

    def _stop_arrivals(self) -> None:
        """The writer is not ours to stop."""

    def _drained(self) -> bool:
        return self._overdue(4 * WAIT_SECONDS)


def vendor_ibdump() -> str | None:
    """The first `ibdump` on the path that is not rdmascope under that name."""
    if _STARTED_BY_US in os.environ:  # a script of that name called us back
        return None
    ourselves = os.path.realpath(sys.argv[0])
    for folder in os.get_exec_path():
        found = shutil.which("ibdump", path=folder)
        if found and (real := os.path.realpath(found)) != ourselves and os.path.basename(real) != "rdmascope":
            return found
    return None


class VendorIbdump(Stream):
    live = True

    def __init__(self, device: str, port: int, tuning: Tuning) -> None:
        if not (program := vendor_ibdump()):
            raise CaptureError(f"cannot capture on {device}:{port}: {NO_VENDOR_TOOL}")
        self._messages_file = tempfile.TemporaryFile()  # noqa: SIM115  # closed with the device
        burst_bits = (tuning.slots or max(1, tuning.buffer_bytes // VENDOR_SLOT_BYTES)).bit_length() - 1
        self._process = subprocess.Popen(
            [program, "-d", device, "-i", str(port), f"--max-burst={burst_bits}", *tuning.vendor_flags, "-w", "-"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._messages_file,
            env=os.environ | {_STARTED_BY_US: "1"},
            start_new_session=True,  # so that Ctrl-C reaches it once, through us
        )
        assert self._process.stdout
        super().__init__(f"/dev/fd/{self._process.stdout.fileno()}")
        self.name, self.link, self._snaplen = f"{device}:{port}", LinkType.INFINIBAND, tuning.snaplen
        self.warnings.append("the vendor's ibdump may not collect this host's own retransmissions and multicast")
        self._resources.enter_context(self._messages_file)
        self._resources.callback(self._end_process)

    def _read(self) -> Packets | None:
        if packets := super()._read():
            packets[1]["captured"] = np.minimum(packets[1]["captured"], self._snaplen)
        return packets

    def _finish(self, failure: BaseException | None) -> None:
        self._end_process()
        if self._stopped_at is None and (self._process.returncode or failure):
            self._messages_file.seek(0)
            said = " ".join(self._messages_file.read().decode(errors="replace").split())[-400:]
            cause = printable(said) or failure or "no message"
            raise CaptureError(f"the vendor's ibdump ended with status {self._process.returncode}: {cause}")

    def _gives_up(self) -> bool:
        return self._overdue(VENDOR_EXIT_SECONDS)

    def _drained(self) -> bool:
        return self._gives_up()

    def _stop_arrivals(self) -> None:
        self._process.send_signal(signal.SIGINT)

    def _end_process(self) -> None:
        """It must be given time to detach the sniffer, which outlives a killed process."""
        assert self._process.stdout
        self._process.stdout.close()
        if self._stopped_at is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(2 * WAIT_SECONDS)
            self._stop_arrivals()
        try:
            self._process.wait(VENDOR_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
