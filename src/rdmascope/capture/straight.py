"""From a network interface straight to a pcap file, for a capture in which nothing has to look at the packets.

It loads neither NumPy nor the decoder, which would cost more than a burst of half a million packets does.
"""

import time
from collections.abc import Callable

from rdmascope.capture.copiers import RECORD_HEADER_BYTES, RecordPacker
from rdmascope.capture.interface import Interface
from rdmascope.errors import RdmascopeError
from rdmascope.files.destination import Destination
from rdmascope.formats.pcap_header import file_header
from rdmascope.units import counted


class StraightCopy:
    """A write that fails leaves a file that ends with a whole record."""

    def __init__(self, device: Interface, file: Destination, snaplen: int, roce_port: int) -> None:
        self.device, self._file, self._roce_port = device, file, roce_port
        self.written = 0
        self._packer = RecordPacker(roce_port)
        self._write(memoryview(file_header(device.link, snaplen)), 0)

    @property
    def read(self) -> int:
        return self.device.delivered

    @property
    def wire_bytes(self) -> int:
        return self._packer.wire_bytes

    def run(self, duration_ns: int | None, tick: Callable[[], None]) -> None:
        """`tick` is called after every poll, also on an idle link."""
        started_ns = time.monotonic_ns()
        while not self.device.ended:
            if duration_ns and time.monotonic_ns() - started_ns >= duration_ns:
                self.device.stop()
            for records, count in self.device.poll_records(self._packer):
                self._write(records, count)
            tick()

    def holds_rdma(self) -> bool:
        """Once the file is closed. Unless plain RoCE has passed, this takes the decoder, and reads the file again."""
        if self._packer.saw_roce:
            return True
        from rdmascope.capture.recording import RdmaLookout
        from rdmascope.files.source import FileSource

        return any(map(RdmaLookout(self._roce_port).sees_rdma, FileSource([self._file.path]).batches()))

    def _write(self, records: memoryview, count: int) -> None:
        start = self._file.size
        try:
            self._file.write(records)
        except RdmascopeError as error:
            whole, size = _whole_records(records[: self._file.size - start]) if count else (0, 0)
            self.written += whole
            self._file.cut_back(start + size)
            kept = f"; it keeps {counted(self.written, 'whole packet')}" if self.written else ""
            raise RdmascopeError(f"{error}{kept}") from None
        self.written += count


def _whole_records(records: memoryview) -> tuple[int, int]:
    """Their number and their size."""
    count = size = 0
    while (end := size + RECORD_HEADER_BYTES + int.from_bytes(records[size + 8 : size + 12], "little")) <= len(records):
        count, size = count + 1, end
    return count, size
