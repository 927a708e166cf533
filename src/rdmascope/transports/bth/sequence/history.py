"""Kernel: what one requester has sent, and what was acknowledged. The second of the three layers of a `Sequence`."""

from typing import Any

import cython
from cython import address

from rdmascope.facts.recovery import Request
from rdmascope.tally.histogram import EMPTY
from rdmascope.transports.bth.marks import FASTEST_TIMER
from rdmascope.transports.bth.sequence.window import FIRST_SIZE

if not cython.compiled:
    from rdmascope.kernel.native import address, i64, prefetch, unwrap_psn
    from rdmascope.tally.histogram import Histogram
    from rdmascope.tally.seen import Seen
    from rdmascope.transports.bth.marks import Flag, SentState, Shape
    from rdmascope.transports.bth.records import RecordRow
    from rdmascope.transports.bth.sequence.messages import Messages
    from rdmascope.transports.bth.sequence.window import SentRow, Window, WindowBudget, entry_at
    from rdmascope.transports.bth.train import Train, prefetch_record
    from rdmascope.wire.opcodes import Role

MAX_WINDOW: i64 = cython.declare(i64, 1 << 15)
MAX_UNANSWERED_WINDOW: i64 = cython.declare(i64, 512)
# A requester that lacked a packet would have shown it within this many more, or this long.
PATIENCE: i64 = cython.declare(i64, 64)
PATIENCE_NS: i64 = cython.declare(i64, 5_000_000)
FASTEST_TIMER_NS: i64 = cython.declare(i64, FASTEST_TIMER)
BUSY_HOST_NS: i64 = cython.declare(i64, 1_000_000)  # not even software takes longer to react to a NAK
STILL_RUNNING: i64 = cython.declare(i64, -1)

HARMED: i64 = cython.declare(i64, Flag.BAD_ICRC | Flag.TRIMMED)
LAST_RC_REQUEST: i64 = cython.declare(i64, 0x0C)  # of those that come first: sends, writes and READ


@cython.cfunc
@cython.nogil
@cython.inline
def _copy(packet: RecordRow, entry: SentRow, psn: i64, span: i64) -> i64:
    entry.frame, entry.time_ns, entry.address = packet.frame, packet.time_ns, packet.address
    entry.rkey, entry.length, entry.payload, entry.ip_id = packet.rkey, packet.length, packet.payload, packet.ip_id
    entry.opcode, entry.shape = packet.opcode, packet.shape
    entry.psn, entry.acked_ns, entry.span, entry.answered, entry.sends = psn, entry.time_ns, span, 0, 1
    entry.state = SentState.ASKS_FOR_ACK * (packet.flags & Flag.ACK_REQUEST != 0)
    return 0


@cython.cfunc
@cython.nogil
@cython.inline
def _lacks_responses(entry: SentRow) -> cython.bint:
    lacks: cython.bint = entry.shape & Shape.ROLE >= Role.READ and entry.answered < entry.span
    return lacks


class History(Messages):
    """history.pxd describes the attributes."""

    def __init__(self, budget: WindowBudget) -> None:
        super().__init__()
        self.requests = self.responses = self.acked_bytes = self._open = 0
        self.ack_latency = self.read_first_latency = self.read_latency = EMPTY
        self.last_ns = self.last_frame = self.last_new_ns = self.progress_ns = 0
        self.first_psn = self.next_psn = self.acked = self._floor = self._cursor = 0
        self._window, self._budget = Window(), budget
        self.reliable = self._response_skipped = True
        self._forgot_open = self.watched_from_start = self._acked_early = False
        self.gaps_passed = self.msn = self.skipped_psns = 0
        self.largest_acked, self._greatest_mtu = -1, 4096

    def _open_latencies(self) -> i64:
        self.ack_latency, self.read_first_latency, self.read_latency = Histogram(), Histogram(), Histogram()
        return 0

    def unwrapped(self, wire_psn: i64) -> i64:
        """Omni-Path's 31-bit PSNs count the same in their low 24 bits."""
        return unwrap_psn(wire_psn, self.next_psn)

    # The PSNs of a READ

    def _span(self, packet: RecordRow) -> i64:
        """The PSNs that a request uses; the fewest that it may use, while the MTU is unknown."""
        mtu: i64 = self.mtu or self._greatest_mtu
        return max(1, cython.cdiv(packet.length + mtu - 1, mtu)) if packet.shape & Shape.ROLE == Role.READ else 1

    def _fit_read(self, psn: i64) -> i64:
        """With no known MTU, a jump after a READ is no gap if some MTU explains it."""
        if self._window.head == self._window.tail:
            return 0
        entry: SentRow = entry_at(self._window, self._window.tail - 1)
        mtu: i64 = 256
        while entry.shape & Shape.ROLE == Role.READ and mtu <= self._greatest_mtu:
            if self._least_mtu <= mtu and entry.psn + cython.cdiv(entry.length + mtu - 1, mtu) == psn:
                entry.span = psn - entry.psn
                self.next_psn = self._cursor = psn
            mtu *= 2
        return 0

    def learn_mtu(self, mtu: i64) -> i64:
        """Corrects the spans that were guessed."""
        self.mtu = mtu
        position: i64
        for position in range(self._window.head, self._window.tail):
            entry: SentRow = entry_at(self._window, position)
            if entry.shape & Shape.ROLE != Role.READ:
                continue
            entry.span = max(1, (entry.length + mtu - 1) // mtu)
            if position + 1 == self._window.tail:
                if self._cursor == self.next_psn:
                    self._cursor = entry.psn + entry.span
                self.next_psn = entry.psn + entry.span
                continue
            following: SentRow = entry_at(self._window, position + 1)
            if following.psn < entry.psn + entry.span:
                if self._differs(entry, following.shape, following.address, following.psn):
                    clash = following.opcode, request_of(entry), following.psn
                    self.events.note(Seen.OVERLAP, following.frame, following.time_ns, following.psn, 0, clash)
                entry.span = following.psn - entry.psn
        return 0

    def _differs(self, entry: SentRow, shape: i64, target: i64, psn: i64) -> cython.bint:
        """Whether a packet is another request, and not this one again. A READ may be asked again from inside."""
        if shape & Shape.ROLE != entry.shape & Shape.ROLE:
            return True
        return shape & Shape.ROLE == Role.READ and not (psn > entry.psn) <= target - entry.address <= entry.length

    # Entering and leaving the window

    def take_train(self, train: Train, first: RecordRow, window: Window) -> i64:
        """The shortcut for requests like the first, while its own `window` has room at once. Returns how many."""
        at: i64 = train.at
        end: i64 = min(train.end, at + self._room_at_once(window)) if self.acked < self.next_psn else at
        psn: i64 = self.next_psn
        tail: i64 = window.tail
        full_at: i64 = window.head + window.size
        mtu: i64 = self.mtu or -1
        flags: i64 = first.flags | Flag.ACK_REQUEST
        train.wire_bytes = train.payload_bytes = train.without_payload = 0
        while at < end:
            packet: RecordRow = address(train.records[train.rows[at]])
            if packet.key != first.key or packet.priority != first.priority or packet.psn - psn & 0xFFFFFF:
                break
            if packet.flags | Flag.ACK_REQUEST != flags or packet.opcode > LAST_RC_REQUEST:
                break
            entry: SentRow = entry_at(window, tail)  # the oldest, if the window is full
            if tail >= full_at and (entry.psn != self._floor or _lacks_responses(entry)):
                break
            span: i64 = 1
            if packet.shape == self._role and packet.payload == mtu:  # the middle of a message
                self._message_bytes += mtu
                self.payload_bytes += mtu
            elif self.mtu or packet.shape & Shape.LAST:
                train.without_payload += not packet.payload
                self._count_next(packet)
                span = self._span(packet)
            else:  # it may reveal the MTU, and so change the window
                break
            if tail >= full_at:
                self._floor += entry.span
            train.wire_bytes += packet.wire
            train.payload_bytes += packet.payload
            packet.flow = first.flow
            _copy(packet, entry, psn, span)
            prefetch(entry_at(window, tail + 10))
            prefetch_record(train, at + 20)
            at, tail, psn = at + 1, tail + 1, psn + span
        count: i64 = at - train.at
        if count:
            window.tail, window.head = tail, max(window.head, tail - window.size)
            self.requests += count
            self.next_psn = self._cursor = psn
            self.last_ns = self.last_new_ns = entry_at(window, tail - 1).time_ns
            self.last_frame = entry_at(window, tail - 1).frame
        return count

    def _room_at_once(self, window: Window) -> i64:
        """The free slots, and those of the entries that `_make_room` would let go."""
        spare: i64 = self._open - window.head - (window.size >> 1) + 1 if window.size >= PATIENCE else 0
        return window.size - (window.tail - window.head) + max(0, spare)

    def _append(self, packet: RecordRow, psn: i64) -> i64:
        """A request with the highest PSN so far."""
        self._make_room()
        self._window.tail += 1
        span: i64 = self._span(packet)
        self._acked_early |= psn <= self.acked
        if psn >= self.next_psn:  # else it overlaps a READ, by an MTU that it has only now revealed
            self.next_psn = self._cursor = psn + span
            self.last_new_ns = packet.time_ns
        return self._put(self._window.tail - 1, packet, psn, span, 0)

    def _put(self, position: i64, packet: RecordRow, psn: i64, span: i64, state: i64) -> i64:
        entry: SentRow = entry_at(self._window, position)
        prefetch(entry_at(self._window, position + 6))
        _copy(packet, entry, psn, span)
        entry.state |= state | SentState.DAMAGED * (packet.flags & HARMED != 0)
        entry.state |= SentState.UNWATCHED * (psn <= self.acked)
        return 0

    def _insert(self, packet: RecordRow, psn: i64) -> i64:
        """A request that fills a gap. The window must have room."""
        position: i64 = self._window.find(psn) + 1
        self._window.shift_from(position)
        self._window.tail += 1
        span: i64 = self._span(packet)
        if position + 1 < self._window.tail:
            room: i64 = entry_at(self._window, position + 1).psn - psn
            span = room if packet.shape & Shape.ROLE == Role.READ and not self.mtu else min(span, room)
        self._put(position, packet, psn, span, SentState.FILLED)
        if position < self._open:
            self._open += 1
        return 0

    def _make_room(self) -> i64:
        """Half of the window is kept for acknowledged packets, as a resend or a late packet may reach back."""
        if self._window.tail - self._window.head < self._window.size:
            return 0
        if not self._window.size:
            return self._window.grow()
        if self.would_grow():
            self._budget.slots -= self._window.size
            return self._window.grow()
        return self._release_oldest(STILL_RUNNING)

    def would_grow(self) -> cython.bint:
        """Whether one more entry would draw on the budget that all windows share."""
        size: i64 = self._window.size
        acknowledged: i64 = self._open - self._window.head
        return (
            self._window.tail - self._window.head == size > 0
            and (2 * acknowledged < size or size < PATIENCE)
            and size < (MAX_WINDOW if self.responses else MAX_UNANSWERED_WINDOW)
            and self._budget.slots >= size + (self._budget.reserve if acknowledged else 0)
        )

    def _release_oldest(self, end_ns: i64) -> i64:
        """Judges the gap before the oldest entry, and its missing responses: nothing will fill them now."""
        entry: SentRow = entry_at(self._window, self._window.head)
        outlived: cython.bint = end_ns == STILL_RUNNING or self._window.tail - self._window.head > PATIENCE
        missing: i64 = entry.psn - self._floor
        if missing > 0:
            if not self.reliable:
                self.events.add(Seen.UC_GAP, entry.frame, entry.time_ns, entry.psn, missing, 0)
            elif entry.psn - 1 <= self.acked and self.responses:
                self.events.add(Seen.MISSED, entry.frame, entry.time_ns, entry.psn, missing, 0)
            elif self._floor <= self.acked and self.responses and end_ns != STILL_RUNNING:
                self.events.add(Seen.MISSED, entry.frame, entry.time_ns, entry.psn, self.acked + 1 - self._floor, 0)
            elif not self.responses and entry.sends == 1 and (outlived or self._is_left_behind(entry)):
                self.events.add(Seen.PROBABLY_MISSED, entry.frame, entry.time_ns, entry.psn, missing, 0)
            elif end_ns == STILL_RUNNING:
                self._forgot_open = True
        if self._window.head == self._open:
            self._open += 1
        elif (
            _lacks_responses(entry)
            and not entry.state & SentState.UNWATCHED
            and entry.sends == 1
            and (outlived or end_ns - entry.acked_ns > min(PATIENCE_NS, 2 * self.read_latency.most))
        ):
            self.events.add(Seen.MISSED, entry.frame, entry.time_ns, entry.psn, entry.span - entry.answered, 0)
            self.events.add(
                Seen.MISSED_RESPONSES, entry.frame, entry.time_ns, entry.psn, entry.span - entry.answered, 0
            )
        self._floor = max(self._floor, entry.psn + entry.span)
        self._window.head += 1
        return 0

    def _is_left_behind(self, entry: SentRow) -> cython.bint:
        behind: cython.bint = self.last_ns - entry.time_ns > PATIENCE_NS or self.next_psn - entry.psn > 4 * PATIENCE
        return behind

    def release_all(self, end_ns: i64) -> i64:
        while self._window.head < self._window.tail:
            prefetch(entry_at(self._window, self._window.head + 8))
            self._release_oldest(end_ns)
        return 0

    def free_window(self) -> i64:
        if self._window.size:
            self._budget.slots += self._window.size - FIRST_SIZE
            self._window = Window()
        self._open = 0
        return 0

    # Responses

    def _take_response(self, packet: RecordRow, psn: i64) -> i64:
        """A READ or atomic response whose PSN no such response had before."""
        position: i64 = self._open
        if (
            position == self._window.tail
            or not 0 <= psn - entry_at(self._window, position).psn < entry_at(self._window, position).span
        ):
            position = self._window.covering(psn)
        if position < 0:
            return 0
        entry: SentRow = entry_at(self._window, position)
        entry.answered += 1
        self.progress_ns = packet.time_ns
        if entry.sends == 1 and entry.shape & Shape.ROLE == Role.READ:
            if psn == entry.psn:
                self.read_first_latency.add(packet.time_ns - entry.time_ns, packet.frame)
            if packet.shape & Shape.LAST:
                self.read_latency.add(packet.time_ns - entry.time_ns, packet.frame)
        return 0

    def _acknowledge(self, psn: i64, packet: RecordRow) -> i64:
        """Returns whether that is progress."""
        if psn <= self.acked:
            return 0
        expected: i64 = self.acked + 1
        self.acked = psn
        self.progress_ns = packet.time_ns
        position: i64 = self._open
        acked_bytes: i64 = 0
        largest: i64 = self.largest_acked
        while position < self._window.tail:
            entry: SentRow = entry_at(self._window, position)
            if entry.psn + entry.span - 1 > psn:
                break
            if entry.psn > expected or _lacks_responses(entry):
                self._response_skipped = True
                self.gaps_passed += entry.psn > expected
            expected = entry.psn + entry.span
            entry.acked_ns = packet.time_ns
            acked_bytes += entry.payload
            largest = max(largest, entry.payload)
            is_timed: cython.bint = entry.psn == psn and entry.sends == 1 and entry.shape & Shape.ROLE != Role.READ
            if is_timed and not packet.length >> 29 & 3:
                self.ack_latency.add(packet.time_ns - entry.time_ns, packet.frame)
            if entry.state & SentState.DAMAGED:
                self.events.add(Seen.DAMAGE_ACKED, entry.frame, entry.time_ns, entry.psn, 0, 0)
            position += 1
        self._open, self.acked_bytes, self.largest_acked = position, self.acked_bytes + acked_bytes, largest
        if expected < psn:
            self._response_skipped = True
        return 1

    def skipped_a_response(self) -> cython.bint:
        """Whether, since the last call, responses have passed a PSN that may still draw one of its own."""
        skipped: cython.bint = self._response_skipped or not self.requests
        self._response_skipped = False
        return skipped

    # What the connection shows of itself

    def round_trip_ns(self) -> i64:
        """The shortest time from the tap to the responder and back; 0 if it is unknown."""
        return self.ack_latency.least if self.ack_latency.count else self.read_first_latency.least

    def shortest_timer_ns(self) -> i64:
        """A resend after less silence than this was not set off by a timer."""
        if not self.responses and self.next_psn - self.first_psn > PATIENCE:  # its NAKs take another path
            return BUSY_HOST_NS >> 2
        slowest: i64 = min(max(self.ack_latency.most, self.read_first_latency.most), BUSY_HOST_NS)
        if not self.responses and self._window.tail - self._window.head > 1:  # its own pace stands in
            since_ns: i64 = entry_at(self._window, self._window.head).acked_ns
            slowest = min(
                2 * (self.last_new_ns - since_ns) // (self._window.tail - self._window.head - 1), BUSY_HOST_NS
            )
        floor: i64 = max(2 * slowest, FASTEST_TIMER_NS)
        return min(4 * floor if self.gaps_passed else floor, BUSY_HOST_NS)  # packets that the tap missed leave silences

    def _newest_id(self) -> i64:
        """The IP identification of its latest new request, if it counts that up from packet to packet; else -1."""
        newest: i64 = -1
        later: i64 = 0
        steps: i64 = 0
        position: i64
        for position in range(self._window.tail - 1, max(self._window.head, self._window.tail - PATIENCE) - 1, -1):
            entry: SentRow = entry_at(self._window, position)
            if entry.state & SentState.FILLED:
                continue
            if newest < 0:
                newest = entry.ip_id
            elif 0 < later - entry.ip_id & 0xFFFF < 0x1000:
                steps += 1
            else:
                return -1
            later = entry.ip_id
            if steps == 4:
                break
        return newest if steps >= 2 else -1

    # For pairing, parking and `ResendCauses`

    def distance_to(self, wire_psn: i64) -> int:
        """How far a PSN lies outside those that were sent."""
        return max(self.first_psn - self.unwrapped(wire_psn), self.unwrapped(wire_psn) - self.next_psn, 0)

    def reach(self) -> i64:
        """After the highest PSN that a response may have. With no known MTU, a READ may use one for every 256 bytes."""
        if self.mtu or self._window.head == self._window.tail:
            return self.next_psn
        entry: SentRow = entry_at(self._window, self._window.tail - 1)
        if entry.shape & Shape.ROLE != Role.READ:
            return self.next_psn
        return max(self.next_psn, entry.psn + (entry.length >> 8) + 1)

    def has_sent(self, wire_psn: i64) -> cython.bint:
        """Whether a response with this PSN could be its own."""
        return self.requests > 0 and self.first_psn <= self.unwrapped(wire_psn) < self.reach()

    def _is_answered(self) -> cython.bint:
        """Whether the window holds all that was sent, with no gap, and each request has had all its responses."""
        expected: i64 = self.first_psn
        position: i64
        for position in range(self._window.head, self._window.tail):
            entry: SentRow = entry_at(self._window, position)
            if entry.psn != expected or _lacks_responses(entry):
                return False
            if entry.state & SentState.UNWATCHED:
                return False
            expected += entry.span
        return self.acked + 1 == self.next_psn == expected

    def sent(self, psn: i64) -> Request | None:
        """The request that uses this unwrapped PSN, if the window holds it."""
        position: i64 = self._window.covering(psn)
        return None if position < 0 else request_of(entry_at(self._window, position))

    def recent(self) -> list[Request]:
        return [
            request_of(entry_at(self._window, position)) for position in range(self._window.head, self._window.tail)
        ]

    def missed_responses_so_far(self) -> None:
        """It is being paired late, so some of its responses went unmatched."""
        self._window.mark(self._floor, self.next_psn, SentState.UNWATCHED)


def request_of(entry: SentRow) -> Any:
    return Request._make((
        entry.psn, entry.frame, entry.time_ns, entry.acked_ns, entry.opcode, entry.payload, entry.length,
        entry.address % 2**64, entry.rkey, entry.span, entry.answered, entry.sends, entry.state,
    ))  # fmt: skip
