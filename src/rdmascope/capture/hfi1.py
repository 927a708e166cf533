"""An Omni-Path port, through the capture device of the vendor's hfi1 driver. Each read gives one packet."""

import ctypes
import errno
import os
import re
import struct
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rdmascope.batch import LinkType
from rdmascope.capture.device import BATCH_BYTES, WAIT_SECONDS, Device, Packets, Tuning, readable
from rdmascope.errors import CaptureError
from rdmascope.kernel.rows import FRAME
from rdmascope.wire.opa import Direction

RECORD_BYTES = 16_384  # a shorter read loses the packet
SET_FILTER = 0x1B84
NO_DEVICE = (
    "Omni-Path capture needs /dev/hfi1_diagpkt0 or its like, which only the vendor's hfi1 driver has. Install that "
    "from the Cornelis OPX software, then: sudo modprobe -r hfi1 && sudo modprobe hfi1"
)

_DEVICE_FILE = re.compile(r"hfi1_diagpkt\d[\d_]*|ipath_capture_\d+_\d+")
_DEBUG_TOOL_HEADER = bytes([1, Direction.DEBUG_TOOL]).ljust(16, b"\0")


@dataclass(frozen=True)
class DriverFilter:
    opcode: int
    value: bytes  # in host order


def is_device_file(path: str) -> bool:
    return bool(_DEVICE_FILE.fullmatch(os.path.basename(path)))


def full_path(name: str) -> str:
    return name if os.sep in name else f"/dev/{name}"


def device_files() -> list[str]:
    return sorted(str(path) for path in Path("/dev").iterdir() if is_device_file(path.name))


class Hfi1(Device):
    """`debug_tool` devices give no capture header, so one is made. None tells them by their name."""

    def __init__(self, path: str, tuning: Tuning, debug_tool: bool | None = None) -> None:
        super().__init__(path, LinkType.OPA_SNC)
        debug_tool = "ipath_capture" in os.path.basename(path) if debug_tool is None else debug_tool
        self._prefix = _DEBUG_TOOL_HEADER if debug_tool else b""
        self._snaplen = tuning.snaplen
        self._oversized = 0
        self._failure: OSError | None = None
        self._abandoned = False
        try:
            # Opened for writing too, the driver would take inbound packets away from the host.
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            causes = {
                errno.ENOENT: NO_DEVICE,
                errno.EBUSY: f"another program is capturing; find it with: sudo fuser -v {path}",
                errno.EACCES: "only root may open it; run the command with sudo",
            }
            raise CaptureError(f"cannot capture on {path}: {causes.get(error.errno or 0, error.strerror)}") from None
        self._resources.callback(os.close, self._descriptor)

    def narrow(self, rule: DriverFilter) -> None:
        """Lets the driver discard packets early. The caller still filters, so a refusal only costs time."""
        import fcntl

        value = ctypes.create_string_buffer(rule.value)
        command = struct.pack("iiP", rule.opcode, len(rule.value), ctypes.addressof(value))
        try:
            fcntl.ioctl(self._descriptor, SET_FILTER, command)
        except OSError as error:
            self.warnings.append(f"the driver refused its filter ({error.strerror}), so rdmascope filters alone")

    def remarks(self) -> list[str]:
        remarks = [f"packets lost for being over {RECORD_BYTES:,} bytes: {self._oversized:,}"] * bool(self._oversized)
        return remarks + ["the driver still held packets when the capture stopped"] * self._abandoned

    def _read(self) -> Packets | None:
        if self._failure:
            raise CaptureError(f"{self.name}: {self._failure.strerror}")
        if self._overdue():
            self.ended = self._abandoned = True
        data, ends, times = np.empty(BATCH_BYTES, np.uint8), [0], []
        view, skip = data.data, len(self._prefix)
        until_ns = time.time_ns() + int(WAIT_SECONDS * 1e9)
        while not self.ended and (at := ends[-1] + skip) + RECORD_BYTES <= BATCH_BYTES:
            if not (size := self._read_record(view[at : at + RECORD_BYTES])):
                break
            view[at - skip : at] = self._prefix
            ends.append(at + size)
            times.append(time.time_ns())
            if times[-1] > until_ns:
                break
        if not times:
            return None
        frames = np.zeros(len(times), FRAME)
        frames["time_ns"], frames["offset"], frames["wire"] = times, ends[:-1], np.diff(ends)
        frames["captured"], frames["link"] = np.minimum(frames["wire"], self._snaplen), self.link
        frames["interface"] = data[frames["offset"]] & 1  # the port number
        return data[: ends[-1]], frames

    def _read_record(self, room: memoryview) -> int:
        try:
            size = os.readv(self._descriptor, [room])
        except BlockingIOError:
            if self._stopped_at is not None:
                self.ended = True
            return 0
        except OSError as error:
            if error.errno == errno.EINVAL:
                self._oversized += 1
            else:
                self._failure = error  # raised once the packets before it are out
            return 0
        self.ended = not size
        return size

    def _wait(self) -> None:
        if not self.ended:
            readable(self._descriptor)

    def _stop_arrivals(self) -> None:
        """Only closing does that, and it empties the queue; so reading goes on until the queue is empty once."""

    def _drained(self) -> bool:
        return self.ended
