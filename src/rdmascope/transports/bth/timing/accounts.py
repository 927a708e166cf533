"""Kernel: give each gap between two data packets of a flow to what explains it.

First comes the time that the flow's port was busy, and then that for which it was paused. The rest goes to whatever
ended the wait: a retransmission, an ACK or the receiver's go-ahead. Inside a message the adapter had the data, so
there the network held it back.
"""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.facts.time_spent import PARTS
from rdmascope.kernel.rows import Table, struct_type
from rdmascope.transports.bth.marks import FEW_KEYS
from rdmascope.transports.bth.timing.ports import PACE_BITS

if not cython.compiled:
    from rdmascope.facts.time_spent import TimePart
    from rdmascope.identify.table import KeyEntries
    from rdmascope.kernel.native import (
        IntArray,
        IntTable,
        address,
        borrowed,
        i64,
        prefetch,
        prefetch_onward,
        prefetch_row,
        vacant,
    )
    from rdmascope.transports.bth.flow import FlowState
    from rdmascope.transports.bth.marks import Disposition, Flag, Shape
    from rdmascope.transports.bth.records import RecordRow, RecordTable
    from rdmascope.transports.bth.timing.ports import PathRow, PathTable, PortRow, Ports, PortTable, on_the_wire
    from rdmascope.wire.opcodes import Role, Transport
    from rdmascope.wire.transport import AckKind

    AccountTable: TypeAlias = Table
    SignalTable: TypeAlias = Table
    PauseTimerTable: TypeAlias = Table
    AccountRow: TypeAlias = Any
    SignalRow: TypeAlias = Any
    PauseTimerRow: TypeAlias = Any

    def charge(account: AccountRow, part: int, time_ns: int) -> None:
        setattr(account, PARTS[part], getattr(account, PARTS[part]) + time_ns)


ACCOUNT, SIGNAL, PAUSE_TIMER = (struct_type(__file__, name) for name in ("Account", "Signal", "PauseTimer"))
MAX_ACCOUNTS = 49_152
MAX_TIMERS = 64

PACE: i64 = cython.declare(i64, PACE_BITS)
# After this many accounts, a flow must earn one by its packets or by a retransmission.
FREELY_OPENED: i64 = cython.declare(i64, 16_384)
EARNING_PACKETS: i64 = cython.declare(i64, 32)
SIGNALS: i64 = cython.declare(i64, 4096)
SIGNAL_BYTES: i64 = cython.declare(i64, 1023)  # NCCL's clear-to-send has 64 for each request
BURST_NS: i64 = cython.declare(i64, 5_000)
MOST_OWED_NS: i64 = cython.declare(i64, 200_000)
# How long after a pause frame a port may still send, and how long before or after its end it sends again.
STOPPING_NS: i64 = cython.declare(i64, 5_000)
EARLY_NS: i64 = cython.declare(i64, 200)
RESUMING_NS: i64 = cython.declare(i64, 10_000)
THROTTLED_NS: i64 = cython.declare(i64, 1_000_000)  # how long a mark or a CNP is taken to slow a sender
# An answer this quick comes from beside the capture point, which then cannot see the round trip. That may be this long.
NEARBY_NS: i64 = cython.declare(i64, 1_500)
ROUND_TRIP_NS: i64 = cython.declare(i64, 20_000)
CACHED_KEYS: i64 = cython.declare(i64, FEW_KEYS)
PSNS: i64 = cython.declare(i64, 0xFFFFFF)


@cython.cfunc
@cython.nogil
@cython.inline
def _signal_place(source: i64, destination: i64) -> i64:
    return source * 67 + destination & SIGNALS - 1


@cython.cfunc
@cython.nogil
@cython.inline
def _stopped(start: i64, end: i64, before: i64, now: i64) -> i64:
    """How much of a gap a pause explains. A port that sent during it was not its target."""
    silent: cython.bint = before <= start + STOPPING_NS and end <= now + EARLY_NS
    return max(0, min(end, now) - max(start, before)) if silent else 0


@cython.cfunc
@cython.nogil
@cython.inline
def _crowded(account: AccountRow, destination: PortRow, sent: i64, gap: i64) -> cython.bint:
    """Whether the receiver's port was full in a gap, and not with this sender's bytes alone."""
    arrived: i64 = destination.received - account.port_received
    return arrived * destination.receive_pace >> PACE >= gap - (gap >> 2) and 3 * arrived >= 4 * sent


@cython.cfunc
@cython.nogil
@cython.inline
def _between_responses(account: AccountRow, now: i64) -> i64:
    """Data that is READ leaves when the requester asks for it."""
    if account.asked_ns < account.last_ns:
        return TimePart.UNKNOWN
    if account.asked_ns - account.last_ns <= now - account.asked_ns:
        return TimePart.WINDOW
    unseen_trip: cython.bint = now - account.asked_ns <= NEARBY_NS and now - account.last_ns <= ROUND_TRIP_NS
    return TimePart.UNKNOWN if unseen_trip else TimePart.RECEIVER


@cython.cfunc
@cython.nogil
@cython.inline
def _inside_a_message(account: AccountRow, now: i64, idle: i64, timed: cython.bint) -> i64:
    if now - account.notified_ns <= THROTTLED_NS:
        return TimePart.CONGESTION
    if idle > BURST_NS:  # some senders limit the packets in flight
        prompt: cython.bint = now - account.answer_ns <= idle >> 3
        again: cython.bint = account.unprompted_ns <= idle >> 1
        account.unprompted_ns = 0 if prompt else idle
        if prompt and again:
            return TimePart.WINDOW
    return TimePart.CONGESTION if timed else TimePart.UNKNOWN


class Accounts:
    """accounts.pxd describes the attributes."""

    def __init__(self, ports: Ports) -> None:
        self.rows: Table = np.zeros(MAX_ACCOUNTS, ACCOUNT)
        self._accounts: AccountTable = self.rows
        self._free: IntArray = np.zeros(MAX_ACCOUNTS, np.int64)
        self._signals: SignalTable = np.zeros(SIGNALS, SIGNAL)
        self._timers: PauseTimerTable = np.zeros(MAX_TIMERS, PAUSE_TIMER)
        self._ports, self.filled = ports, 1
        self._freed = self._timers_used = self._next_pause = 0

    def take(self, records: RecordTable, keys: KeyEntries, flows: list[Any], pauses: IntTable) -> None:
        """`flows` is by key. Each row of `pauses` has a frame, its time, a timer, and the time at which that ends."""
        self._pauses, self._next_pause = pauses, 0
        row: i64 = 0
        while row < records.shape[0]:
            with cython.nogil:
                row = self._run(records, row, flows)
            self._ports.introduce(records, row, keys)

    def close(self, chosen: IntArray) -> None:
        """Their rows may serve other flows."""
        at: i64
        for at in range(chosen.shape[0]):
            self._free[self._freed] = chosen[at]
            self._freed += 1
        self.rows[np.asarray(chosen)] = 0

    def _run(self, records: RecordTable, start: i64, flows: list[Any]) -> i64:
        """Stops at a key that has not been introduced."""
        if self._timers_used or self._pauses.shape[0]:
            return self._run_with(records, start, flows, self._ports.paths, self._ports.ports, True)
        # The constant gives the case without pauses code of its own.
        return self._run_with(records, start, flows, self._ports.paths, self._ports.ports, False)

    def _run_with(
        self,
        records: RecordTable,
        start: i64,
        flows: list[Any],
        paths: PathTable,
        ports: PortTable,
        pauses: cython.bint,
    ) -> i64:
        end: i64 = records.shape[0]
        row: i64
        for row in range(max(start, 0), end):
            packet: RecordRow = address(records[row])
            prefetch_onward(packet)
            if paths.shape[0] > 2 * CACHED_KEYS and row + 16 < end:
                prefetch(address(paths[records[row + 16].key]))
                self._expect(address(records[row + 8]), paths)
            if pauses:
                self._take_pauses(packet.frame)
            if packet.disposition >= Disposition.COPY:
                continue
            path: PathRow = address(paths[packet.key])
            if not path.source:
                return row
            if path.serial != packet.flow:
                path.serial = packet.flow
                path.account = path.peer = path.packets = 0
            source: PortRow = address(ports[path.source])
            destination: PortRow = address(ports[path.destination])
            role: i64 = packet.shape & Shape.ROLE
            if 0 < role <= Role.READ_RESPONSE and not packet.flags & Flag.MAD:
                self._data(path, packet, source, destination, pauses)
                lone: cython.bint = Role.SEND <= packet.shape - (Shape.FIRST | Shape.LAST) <= Role.WRITE
                if lone and 0 < packet.payload <= SIGNAL_BYTES:
                    self._signal(path, packet.time_ns)
            if role >= Role.READ or packet.flags & Flag.BECN:
                self._tell_peer(path, packet, flows)
            source.sent += on_the_wire(packet)
            destination.received += on_the_wire(packet)
        return end

    def _expect(self, packet: RecordRow, paths: PathTable) -> i64:
        path: PathRow = address(paths[packet.key])
        account: AccountRow = address(self._accounts[path.account])
        prefetch_row(account)
        prefetch_row(address(account.notified_ns))
        prefetch(address(paths[path.peer]))
        return 0

    def _take_pauses(self, frame: i64) -> i64:
        while self._next_pause < self._pauses.shape[0] and self._pauses[self._next_pause, 0] < frame:
            now: i64 = self._pauses[self._next_pause, 1]
            number: i64 = self._pauses[self._next_pause, 2]
            end: i64 = self._pauses[self._next_pause, 3]
            self._next_pause += 1
            timer: PauseTimerRow = address(self._timers[number])
            if now <= timer.end_ns:  # each frame replaces the timer of the one before
                timer.end_ns = end
            elif end > now:
                timer.earlier_start_ns = timer.start_ns
                timer.earlier_end_ns = timer.end_ns
                timer.start_ns = now
                timer.end_ns = end
                self._timers_used = max(self._timers_used, number + 1)
        return 0

    def _paused_between(self, before: i64, now: i64) -> i64:
        """A pause frame does not say whom it stops. It stopped a port that fell silent, and went on as it ended."""
        most: i64 = 0
        number: i64
        for number in range(self._timers_used):
            timer: PauseTimerRow = address(self._timers[number])
            latest: i64 = _stopped(timer.start_ns, timer.end_ns, before, now)
            earlier: i64 = _stopped(timer.earlier_start_ns, timer.earlier_end_ns, before, now)
            if now - (timer.end_ns if latest else timer.earlier_end_ns) <= RESUMING_NS:
                most = max(most, latest + earlier)
        return most

    def _open(self, path: PathRow, packet: RecordRow) -> i64:
        if not path.packets:
            path.first_ns = packet.time_ns
        path.packets += path.packets < EARNING_PACKETS
        earned: cython.bint = path.packets == EARNING_PACKETS or packet.disposition == Disposition.RESENT
        if self.filled - self._freed > FREELY_OPENED and not earned:
            return 0
        if self._freed:
            self._freed -= 1
            path.account = self._free[self._freed]
        elif self.filled < self._accounts.shape[0]:
            path.account = self.filled
            self.filled += 1
        else:
            return 0
        account: AccountRow = address(self._accounts[path.account])
        account.serial = path.serial
        account.source = path.source
        account.unknown = max(0, packet.time_ns - path.first_ns)
        account.data_packets = path.packets - 1
        account.last_ns = packet.time_ns
        account.notified_ns = packet.time_ns - 2 * THROTTLED_NS
        return 1

    def _data(
        self, path: PathRow, packet: RecordRow, source: PortRow, destination: PortRow, pauses: cython.bint
    ) -> i64:
        now: i64 = packet.time_ns
        if pauses:
            source.paused_ns += self._paused_between(source.last_data_ns, now)
        source.last_data_ns = now
        if not path.account and not self._open(path, packet):
            return 0
        account: AccountRow = address(self._accounts[path.account])
        if account.role:
            paused: i64 = source.paused_ns - account.port_paused_ns if pauses else 0
            self._split_gap(account, path, packet, source, destination, paused)
        if packet.flags & Flag.CE:
            account.notified_ns = now
        account.data_packets += 1
        account.last_ns = max(account.last_ns, now)
        account.psn = packet.psn
        account.payload = packet.payload
        account.role = packet.shape & Shape.ROLE
        account.port_sent = source.sent
        account.port_received = destination.received
        if pauses:
            account.port_paused_ns = source.paused_ns
        return 0

    def _split_gap(
        self, account: AccountRow, path: PathRow, packet: RecordRow, source: PortRow, destination: PortRow, paused: i64
    ) -> i64:
        now: i64 = packet.time_ns
        gap: i64 = max(0, now - account.last_ns)
        if packet.disposition == Disposition.RESENT:
            charge(account, TimePart.RECEIVER if account.not_ready else TimePart.RECOVERY, gap)
            account.not_ready = 2 if account.not_ready else 0
            return 0
        account.not_ready &= 1
        sent: i64 = source.sent - account.port_sent
        pace: i64 = source.send_pace
        # A quarter of a full port looks like a slower link, and a faster one would not help.
        if 0 < destination.receive_pace < pace and _crowded(account, destination, sent, gap):
            pace = destination.receive_pace
        busy: i64 = account.owed_ns + (sent * pace >> PACE)
        account.owed_ns = min(max(0, busy - gap), MOST_OWED_NS)
        idle: i64 = gap - busy if busy < gap - (gap >> 3) else 0  # headers and stamps are never that exact
        account.link += gap - idle
        if paused:
            paused = min(idle, paused)
            account.pause += paused
            idle -= paused

        role: i64 = packet.shape & Shape.ROLE
        inside: cython.bint = not packet.shape & Shape.FIRST
        follows: cython.bint = inside or (role != Role.READ_RESPONSE and account.role < Role.READ)
        hole: cython.bint = follows and packet.psn - account.psn & PSNS != 1 and packet.opcode >> 5 != Transport.UD
        if hole:  # but requests and responses have PSNs of their own
            hole = (role == Role.READ_RESPONSE) == (account.role == Role.READ_RESPONSE)
            account.holes += hole
        part: i64 = TimePart.LINK
        if not idle:
            pass
        elif account.refused_ns > account.last_ns:
            part = TimePart.RECEIVER if account.not_ready else TimePart.RECOVERY
        elif hole:
            part = TimePart.UNKNOWN
        elif inside:
            part = _inside_a_message(account, now, idle, pace != 0)
        elif role == Role.READ_RESPONSE:
            part = _between_responses(account, now)
        else:
            part = self._between_requests(account, path, packet)
            if part == TimePart.SENDER and not pace and gap <= BURST_NS:
                part = TimePart.UNKNOWN  # it may be the packet's own time on the link
        throttled: cython.bint = now - account.notified_ns <= THROTTLED_NS
        paced: cython.bint = (part == TimePart.SENDER or part == TimePart.UNKNOWN) and not hole
        if part == TimePart.CONGESTION or (paced and (inside or gap <= 4 * account.usual_gap_ns)):
            crowded: cython.bint = _crowded(account, destination, sent, gap)
            account.crowded_ns += idle * crowded
            account.throttled_ns += idle * throttled
            if crowded or throttled:
                part = TimePart.CONGESTION
        account.usual_gap_ns += min(gap, THROTTLED_NS) - account.usual_gap_ns >> 3
        charge(account, part, idle)
        if not hole and (part == TimePart.LINK or part == TimePart.CONGESTION or (inside and part == TimePart.UNKNOWN)):
            account.sending_bytes += account.payload
            account.sending_ns += gap - paused
        return 0

    def _between_requests(self, account: AccountRow, path: PathRow, packet: RecordRow) -> i64:
        """The wait was for whatever the next message follows at once, if the one before did likewise."""
        now: i64 = packet.time_ns
        before: i64 = account.last_ns
        part: i64 = TimePart.SENDER
        cause_ns: i64 = before
        if account.answer_ns > before:
            wait: i64 = account.answer_ns - before
            complete: cython.bint = account.answered_psn - account.psn & PSNS < 1 << 23
            if now - account.answer_ns <= wait >> (1 if complete else 2):
                part = TimePart.RECEIVER if account.granted_ns == account.answer_ns else TimePart.WINDOW
                cause_ns = account.answer_ns
            elif complete and wait <= NEARBY_NS and now - before <= ROUND_TRIP_NS:
                part = TimePart.UNKNOWN
        elif not account.answer_ns and packet.opcode >> 5 != Transport.UC and packet.opcode >> 5 != Transport.UD:
            part = TimePart.UNKNOWN
        signal: SignalRow = address(self._signals[_signal_place(path.destination, path.source)])
        latest: cython.bint = signal.ports == path.destination << 16 | path.source and signal.start_ns > cause_ns
        if latest and now - signal.start_ns <= signal.start_ns - max(before, signal.before_ns):
            part = TimePart.RECEIVER
        prompt: cython.bint = part == TimePart.WINDOW or part == TimePart.RECEIVER
        by_chance: cython.bint = prompt and account.unprompted_ns > now - before >> 1
        account.unprompted_ns = 0 if prompt else now - before
        return TimePart.UNKNOWN if by_chance else part

    def _signal(self, path: PathRow, now: i64) -> i64:
        signal: SignalRow = address(self._signals[_signal_place(path.source, path.destination)])
        ports: i64 = path.source << 16 | path.destination
        if signal.ports != ports or now - signal.last_ns > BURST_NS:
            signal.before_ns = signal.last_ns if signal.ports == ports else 0
            signal.ports = ports
            signal.start_ns = now
        signal.last_ns = now
        return 0

    def _tell_peer(self, path: PathRow, packet: RecordRow, flows: list[Any]) -> i64:
        """Of an answer, a READ or a CNP."""
        if not path.peer:
            if vacant(flows, packet.key):
                return 0
            flow: cython.p_void = borrowed(flows, packet.key)
            if cython.cast(FlowState, flow).peer is None or cython.cast(FlowState, flow).serial != packet.flow:
                return 0
            path.peer = cython.cast(FlowState, flow).peer.key  # type: ignore[union-attr]
        place: i64 = self._ports.paths[path.peer].account
        if not place:
            return 0
        account: AccountRow = address(self._accounts[place])
        role: i64 = packet.shape & Shape.ROLE
        if role == Role.CNP or packet.flags & Flag.BECN:
            account.notified_ns = packet.time_ns
        if role == Role.READ:
            if account.asked_ns < account.last_ns:
                account.asked_ns = packet.time_ns
        elif role == Role.ACK and packet.length >> 29 & 3 != AckKind.ACK:
            account.refused_ns = packet.time_ns
            # Packets that follow one refused as not ready may draw a sequence NAK.
            account.not_ready = packet.length >> 29 & 3 == AckKind.RNR_NAK or account.not_ready == 1
        elif role == Role.ACK or role == Role.ATOMIC_ACK or (role == Role.READ_RESPONSE and packet.shape & Shape.LAST):
            account.answer_ns = packet.time_ns
            account.answered_psn = packet.psn
            starved: cython.bint = account.role == Role.SEND and not packet.length >> 24 & 31
            if account.starved and not starved:
                account.granted_ns = packet.time_ns
            account.starved = starved
        return 0
