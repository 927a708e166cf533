"""An sFlow collector. It gives each datagram as an IP packet, so a saved capture keeps all that the switch said."""

import errno
import re
import socket
import struct
import time

from rdmascope.batch import Batch, LinkType
from rdmascope.capture.device import BATCH_BYTES, Device, Packets, Tuning, readable
from rdmascope.errors import CaptureError
from rdmascope.wire.sflow import SFLOW_PORT

LOOPBACK = "127.0.0.1"
LONGEST_DATAGRAM = 65_507
MOST_AT_ONCE = 4096
SO_TIMESTAMPNS, SO_MEMINFO, DROPS_IN_MEMINFO = 35, 55, 8
TIMESPEC = struct.Struct("ll")

_ADDRESS = re.compile(r"(?:\[(.+)\]:|(.+):)?([0-9]{1,5})")


def _ip_header(source: bytes, destination: bytes, length: int) -> bytes:
    if len(source) == 16:
        return struct.pack(">IHBB", 6 << 28, length, socket.IPPROTO_UDP, 64) + source + destination
    header = struct.pack(">BxH4xBB2x", 0x45, 20 + length, 64, socket.IPPROTO_UDP) + source + destination
    return header[:10] + (-int.from_bytes(header) % 0xFFFF).to_bytes(2) + header[12:]


class Collector(Device):
    def __init__(self, name: str, tuning: Tuning) -> None:
        super().__init__(name, LinkType.RAW_IP)
        parts = _ADDRESS.fullmatch(name.partition(":")[2].strip())
        if not parts or not 0 < int(parts[3]) <= 0xFFFF:
            raise CaptureError(f"cannot read {name!r}: write it like sflow:{SFLOW_PORT} or sflow:0.0.0.0:{SFLOW_PORT}")
        host, port = parts[1] or parts[2], int(parts[3])
        try:
            family, kind, _, _, address = socket.getaddrinfo(host or LOOPBACK, port, type=socket.SOCK_DGRAM)[0]
            self._socket = self._resources.enter_context(socket.socket(family, kind))
            self._socket.setblocking(False)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, min(tuning.buffer_bytes, 1 << 30))
            self._socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
            self._socket.bind(address)
        except (OSError, UnicodeError) as error:
            self.close()
            in_use = getattr(error, "errno", 0) == errno.EADDRINUSE
            advice = f"; another collector has it, so copy its datagrams: tcpdump -w FILE udp port {port}" * in_use
            raise CaptureError(f"cannot listen on {name!r}: {getattr(error, 'strerror', error)}{advice}") from None
        self._own_address, self._dropped = self._packed(str(address[0])), 0
        self._stopped_ns: int | None = None
        if not host:
            self.warnings.append(f"only agents on this host can reach it; for switches, use -i sflow:0.0.0.0:{port}")

    def dropped(self) -> int:
        return self._dropped

    def remarks(self) -> list[str]:
        return ["the socket's buffer overflowed; try: sudo sysctl net.core.rmem_max=67108864"] if self._dropped else []

    def _packed(self, host: str) -> bytes:
        return socket.inet_pton(self._socket.family, host.partition("%")[0])

    def _read(self) -> Packets | None:
        packets: list[bytes] = []
        times, size = [], 0
        while size < BATCH_BYTES and len(packets) < MOST_AT_ONCE:
            try:
                datagram, extras, _, sender = self._socket.recvmsg(LONGEST_DATAGRAM, socket.CMSG_SPACE(TIMESPEC.size))
            except BlockingIOError:
                break
            seconds, nanoseconds = TIMESPEC.unpack(extras[0][2])
            if self._stopped_ns and seconds * 10**9 + nanoseconds > self._stopped_ns:
                break
            # sFlow's own port, whichever was listened on, tells readers what even a damaged datagram is.
            udp = struct.pack(">HHH2x", sender[1], SFLOW_PORT, 8 + len(datagram)) + datagram
            packets.append(_ip_header(self._packed(sender[0]), self._own_address, len(udp)) + udp)
            times.append(seconds * 10**9 + nanoseconds)
            size += len(udp)
        if not packets:
            return None
        self._dropped = memoryview(self._socket.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36)).cast("I")[
            DROPS_IN_MEMINFO
        ]
        batch = Batch.of(packets, LinkType.RAW_IP, time_ns=times)
        return batch.data, batch.frames

    def _wait(self) -> None:
        readable(self._socket.fileno())

    def _stop_arrivals(self) -> None:
        self._stopped_ns = time.time_ns()
