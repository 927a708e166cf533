"""A network interface, through an AF_PACKET socket with a TPACKET_V3 ring."""

import ctypes
import errno
import mmap
import socket
import struct
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from rdmascope import units
from rdmascope.capture import copiers, host
from rdmascope.capture.device import BATCH_BYTES, Device, Packets, Tuning, readable
from rdmascope.errors import CaptureError

SOL_PACKET, ADD_MEMBERSHIP, RX_RING, STATISTICS, VERSION, RESERVE = 263, 1, 5, 6, 10, 12
ATTACH_FILTER, PROMISCUOUS, TPACKET_V3, EVERY_PROTOCOL = 26, 1, 2, 3
ETHERNET_LINK, COOKED_LINK = 1, 276  # as in `LinkType`, whose module loads NumPy
OWNED_BY_KERNEL, OWNED_BY_USER = 0, 1

# A block is a batch, so large ones cost less a packet. The smallest holds a packet of the greatest snap length.
BLOCK_SIZES = (4 << 20, 2 << 20, 1 << 20, 1 << 19)
FEWEST_BLOCKS = 16  # where the buffer allows
RETIRE_MS = 150  # a block that is not full is handed over after this long
ADAPTER_CHECK_SECONDS = 0.5
BLOCK_STATUS = 8
BLOCK_HEADER = struct.Struct(f"{BLOCK_STATUS}xIIII")  # status, packets, offset of the first, bytes used


def _program(snaplen: int) -> bytes:
    """Classic BPF that cuts packets, and refuses the outgoing copy of those that loopback shows twice."""
    load, jump_if_equal, accept = 0x20, 0x15, 0x06
    hardware_type, packet_type, loopback, outgoing = 0xFFFFF01C, 0xFFFFF004, 772, 4
    steps = (
        (load, 0, 0, hardware_type),
        (jump_if_equal, 0, 2, loopback),
        (load, 0, 0, packet_type),
        (jump_if_equal, 1, 0, outgoing),
        (accept, 0, 0, snaplen),
        (accept, 0, 0, 0),
    )
    return b"".join(struct.pack("HBBI", *step) for step in steps)


class Interface(Device):
    """With `interface` None, all of them. Those and links that are not Ethernet get Linux's cooked header."""

    lends = True
    link: int

    def __init__(self, interface: host.NetworkInterface | None, tuning: Tuning) -> None:
        self._cooked = not interface or interface.link_layer not in (host.ETHERNET, host.LOOPBACK)
        name = interface.name if interface else host.ANY_INTERFACE
        super().__init__(name, COOKED_LINK if self._cooked else ETHERNET_LINK)
        if interface and interface.state == "down":
            raise CaptureError(f"{name} is down; bring it up with: sudo ip link set {name} up")
        self._bound, self._snaplen = bool(interface), tuning.snaplen
        fitting = (size for size in BLOCK_SIZES if size * FEWEST_BLOCKS <= tuning.buffer_bytes)
        self._block_bytes = next(fitting, BLOCK_SIZES[-1])
        self._blocks, self._next_block = max(2, tuning.buffer_bytes // self._block_bytes), 0
        self._held: deque[int] = deque()  # the starts of the blocks that the last batch lies in
        self._accepted = self._overflowed = self._overflowed_among_delivered = self._outages = 0
        self._gaps: deque[tuple[int, int]] = deque()  # packets accepted before each overflow, and all drops by then
        self._missed_at_start, self._missed = host.missed_by_adapter(name), 0
        self._next_adapter_check = 0.0
        try:
            self._open(tuning.promiscuous)
        except (OSError, struct.error) as error:
            self.close()
            raise CaptureError(f"cannot capture on {name}: {self._advice(error)}") from None

    def poll_records(self, packer: copiers.RecordPacker) -> Iterator[tuple[memoryview, int]]:
        """In place of `poll`: the packets at hand as pcap records, with their number. A piece lasts until the next."""
        for first, count in self._next(self._take_blocks):
            self.delivered += count
            while count:
                first, left, records = packer.pack(self._ring, first, count, self._snaplen, self._cooked)
                yield records, count - left
                count = left

    def dropped(self) -> int:
        return self._overflowed + self._missed

    def dropped_among_delivered(self) -> int:
        while self._gaps and (self._gaps[0][0] < self.delivered or self._accepted == self.delivered):
            self._overflowed_among_delivered = self._gaps.popleft()[1]
        return self._overflowed_among_delivered + self._missed

    def remarks(self) -> list[str]:
        remarks = []
        if self._overflowed_among_delivered:
            remarks.append("the capture buffer overflowed; try a larger -B, a shorter -s, or --ring")
        if self._missed:
            remarks.append(f"the adapter made {self._missed:,} of the drops; see: ethtool -g {self.name}")
        if self._outages:
            remarks.append(f"{self.name} was taken down {units.counted(self._outages, 'time')}")
        return remarks

    def _open(self, promiscuous: bool) -> None:
        # Protocol 0 receives nothing until `bind`, so no other interface's packets slip in.
        protocol = 0 if self._bound else socket.htons(EVERY_PROTOCOL)
        kind = socket.SOCK_DGRAM if self._cooked else socket.SOCK_RAW
        self._socket = self._resources.enter_context(socket.socket(socket.AF_PACKET, kind, protocol))
        self._filter(0)
        self._socket.setsockopt(SOL_PACKET, VERSION, TPACKET_V3)
        self._socket.setsockopt(SOL_PACKET, RESERVE, copiers.HEADROOM)
        request = struct.pack("7I", self._block_bytes, self._blocks, self._block_bytes, self._blocks, RETIRE_MS, 0, 0)
        self._socket.setsockopt(SOL_PACKET, RX_RING, request)
        self._ring: Any = memoryview(mmap.mmap(self._socket.fileno(), self._blocks * self._block_bytes))
        self._resources.callback(delattr, self, "_ring")  # the mapping holds the socket open
        if self._bound:
            self._socket.bind((self.name, EVERY_PROTOCOL))
            if promiscuous:
                membership = struct.pack("iHH8x", socket.if_nametoindex(self.name), PROMISCUOUS, 0)
                self._socket.setsockopt(SOL_PACKET, ADD_MEMBERSHIP, membership)
        self._socket.getsockopt(SOL_PACKET, STATISTICS, 12)  # forgets what came before the ring
        self._filter(self._snaplen)

    def _advice(self, error: Exception) -> str:
        code = getattr(error, "errno", errno.ENOMEM)
        if code in (errno.EPERM, errno.EACCES):
            return host.privilege_advice()
        if code == errno.EAFNOSUPPORT:
            return "this kernel has no packet sockets; load them with: sudo modprobe af_packet"
        if code in (errno.ENOMEM, errno.EINVAL):
            return f"Linux refused a buffer of {units.size(self._blocks * self._block_bytes)}; ask for less with -B"
        return str(getattr(error, "strerror", error))

    def _filter(self, snaplen: int) -> None:
        program = _program(snaplen)
        steps = ctypes.create_string_buffer(program)
        request = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
        self._socket.setsockopt(socket.SOL_SOCKET, ATTACH_FILTER, request)

    def _read(self) -> Packets | None:
        import numpy as np

        from rdmascope.kernel.rows import FRAME

        if not (blocks := self._take_blocks()):
            return None
        frames, row = np.zeros(sum(count for _, count in blocks), FRAME), 0
        for first, count in blocks:
            copiers.index_block(self._ring, first, frames[row : row + count], self._snaplen, self._cooked)
            row += count
        frames["link"] = self.link
        return np.frombuffer(self._ring, np.uint8), frames

    def _take_blocks(self) -> list[tuple[int, int]]:
        """Where the first packet of each stands in the ring, and how many it has. They are ours until the next call."""
        self._give_back()
        blocks, size = [], 0
        while size < BATCH_BYTES // 2 and len(self._held) < self._blocks:
            start = self._next_block * self._block_bytes
            if not BLOCK_HEADER.unpack_from(self._ring, start)[0] & OWNED_BY_USER:
                break
            _, count, first, used = BLOCK_HEADER.unpack_from(self._ring, start)  # valid only after the status
            self._held.append(start)
            self._next_block = (self._next_block + 1) % self._blocks
            if count:
                blocks.append((start + first, count))
                size += used
        if not blocks:
            self._give_back()
        return blocks

    def _give_back(self) -> None:
        if self._held:
            self._count()  # while a full ring is still full, so that its drops are placed after its last packet
        while self._held:
            struct.pack_into("I", self._ring, self._held.popleft() + BLOCK_STATUS, OWNED_BY_KERNEL)

    def _count(self) -> None:
        """Reading resets Linux's counters, and the first includes the second."""
        seen, dropped = struct.unpack("II4x", self._socket.getsockopt(SOL_PACKET, STATISTICS, 12))
        self._accepted += (seen - dropped) % 2**32
        if self._stopped_at is None and (now := time.monotonic()) > self._next_adapter_check:
            self._next_adapter_check = now + ADAPTER_CHECK_SECONDS
            self._count_missed()
        if dropped:
            self._overflowed += dropped
            self._gaps.append((self._accepted, self._overflowed))

    def _count_missed(self) -> None:
        self._missed = max(self._missed, host.missed_by_adapter(self.name) - self._missed_at_start)

    def _wait(self) -> None:
        if readable(self._socket.fileno()):
            self._outages += self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == errno.ENETDOWN
        elif self._outages and not self._socket.getsockname()[0]:
            self._count()
            if self._accepted == self.delivered:
                raise CaptureError(f"{self.name} has disappeared")

    def _stop_arrivals(self) -> None:
        self._filter(0)
        self._count_missed()

    def _drained(self) -> bool:
        self._count()
        if self._accepted > self.delivered and self._overdue():  # Linux never handed over its last block
            self._overflowed += self._accepted - self.delivered
            self._accepted = self.delivered
            self._gaps.append((self._accepted, self._overflowed))
        return self._accepted <= self.delivered
