"""Kernel: where one direction's time went. Each gap between two data segments goes to one cause."""

from typing import Any

import cython

from rdmascope.facts.time_spent import TimeSpent

if not cython.compiled:
    from rdmascope.decode.iwarp.rows import SegmentRow
    from rdmascope.facts.time_spent import TimePart
    from rdmascope.kernel.native import i64, wrapped
    from rdmascope.transports.iwarp.port import Port
    from rdmascope.transports.iwarp.sent import Sent
    from rdmascope.transports.iwarp.tcp import Sender

ECN_ECHO: i64 = cython.declare(i64, 0x40)
THROTTLED_NS: i64 = cython.declare(i64, 1_000_000)  # after an ECN echo


class Pace:
    def __init__(self, port: Port) -> None:
        self.packets = self.sending_bytes = self.sending_ns = 0
        self.port, self._port_sent = port, 0
        self._last_ns = self._released_ns = self._drained_ns = self._marked_ns = 0
        self._has_more = self._was_closed = False
        if not cython.compiled:
            self._parts = [0] * 8

    def answer(self, sender: Sender, answer: SegmentRow, gained: i64, time_ns: i64) -> i64:
        self._was_closed |= sender.window_closed
        if answer.flags & ECN_ECHO:
            self._marked_ns = time_ns
        if gained:
            self._released_ns = time_ns
            if not sender.in_flight():
                self._drained_ns = time_ns
        return 0

    def send(self, sender: Sender, segment: SegmentRow, sent: i64, wire: i64, time_ns: i64) -> i64:
        self.port.send(wire, time_ns)
        gap_ns: i64 = wrapped(time_ns - self._last_ns)
        if self.packets and gap_ns > 0:
            cause: i64 = self._cause(sender, sent, time_ns)
            self._parts[cause & 7] += gap_ns
            if cause != TimePart.SENDER:
                self.sending_ns += gap_ns
                self.sending_bytes += segment.length if sent != Sent.AGAIN else 0
        self._last_ns = max(self._last_ns, time_ns) if self.packets else time_ns
        self.packets += 1
        self._port_sent = self.port.sent
        self._has_more, self._was_closed = segment.unfinished, sender.window_closed
        return 0

    def _cause(self, sender: Sender, sent: i64, time_ns: i64) -> i64:
        gap_ns: i64 = wrapped(time_ns - self._last_ns)
        if self._was_closed:
            return TimePart.RECEIVER
        if sent == Sent.AGAIN or sender.is_recovering():
            return TimePart.RECOVERY
        link_bps: i64 = self.port.link_bps()
        if link_bps and gap_ns <= 1.25 * (self.port.sent - self._port_sent) * 8e9 / link_bps:
            return TimePart.LINK
        is_released: cython.bint = self._released_ns > self._last_ns and time_ns - self._released_ns < gap_ns // 4
        if (self._has_more or is_released) and self._marked_ns and self._last_ns - self._marked_ns < THROTTLED_NS:
            return TimePart.CONGESTION
        if is_released:
            return TimePart.WINDOW
        if not self._has_more and self._last_ns <= self._drained_ns < self._last_ns + gap_ns // 2:
            return TimePart.SENDER
        return TimePart.UNKNOWN

    def frozen(self, serial: i64) -> Any:
        return TimeSpent(*[self._parts[part] for part in range(8)])._replace(
            serial=serial,
            data_packets=self.packets,
            sending_bytes=self.sending_bytes,
            sending_ns=self.sending_ns,
            throttled_ns=self._parts[TimePart.CONGESTION],
            link_bps=self.port.link_bps(),
        )
