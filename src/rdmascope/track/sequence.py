"""Kernel: follow one requester's PSNs, and the responses that echo them. `Episodes` names the causes of resends."""

from typing import Any

import cython

from rdmascope.track.episodes import Episodes, Request
from rdmascope.track.ledger import Ledger, Seen
from rdmascope.track.marks import Fate, Flag, Shape
from rdmascope.track.window import State
from rdmascope.wire.fabric import Fabric
from rdmascope.wire.opcodes import Role, Transport

if not cython.compiled:
    from rdmascope.native import i64
    from rdmascope.track.records import RecordRow
    from rdmascope.track.tally import Histogram
    from rdmascope.track.window import Allowance, SentRow, Window

# PSNs further than this from the open ones belong to something else.
FAR: i64 = cython.declare(i64, 1 << 16)
MAX_WINDOW: i64 = cython.declare(i64, 1 << 15)
MAX_UNANSWERED_WINDOW: i64 = cython.declare(i64, 512)
# Taking a QP down and up again takes longer than this.
REUSE_SILENCE_NS: i64 = cython.declare(i64, 1_000_000)
# A requester that lacked a packet would have shown it within this many more, or this long.
PATIENCE: i64 = cython.declare(i64, 64)
PATIENCE_NS: i64 = cython.declare(i64, 5_000_000)
STILL_RUNNING: i64 = cython.declare(i64, -1)

MTUS = (256, 512, 1024, 2048, 4096, 8192, 10240)

FIRST: i64 = cython.declare(i64, Shape.FIRST)
LAST: i64 = cython.declare(i64, Shape.LAST)
SEND: i64 = cython.declare(i64, Role.SEND)
WRITE: i64 = cython.declare(i64, Role.WRITE)
READ: i64 = cython.declare(i64, Role.READ)
ACK: i64 = cython.declare(i64, Role.ACK)
NEW: i64 = cython.declare(i64, Fate.NEW)
RESENT: i64 = cython.declare(i64, Fate.RESENT)
NEW_USE: i64 = cython.declare(i64, Fate.NEW_USE)
ACK_REQUEST: i64 = cython.declare(i64, Flag.ACK_REQUEST)
REPEAT: i64 = cython.declare(i64, Flag.REPEAT)
HARMED: i64 = cython.declare(i64, Flag.BAD_ICRC | Flag.TRIMMED)
DOUBTFUL: i64 = cython.declare(i64, Flag.BAD_ICRC | Flag.TRIMMED | Flag.PARTIAL)
DAMAGED: i64 = cython.declare(i64, State.DAMAGED)
SKIPPED: i64 = cython.declare(i64, State.SKIPPED)
DISORDERED: i64 = cython.declare(i64, State.DISORDERED)
UNWATCHED: i64 = cython.declare(i64, State.UNWATCHED)
ASKS_FOR_ACK: i64 = cython.declare(i64, State.ASKS_FOR_ACK)


class Sequence:
    """sequence.pxd describes the attributes."""

    def __init__(self, allowance: Allowance) -> None:
        self.watched_from_start = self.closed = self.wants_repeated_acks = False
        self.mtu = self.requests = self.messages = self.payload_bytes = self.resent = self.responses = 0
        self.acked_bytes, self.largest_acked = 0, -1
        self.sizes, self.ack_latency = Histogram(), Histogram()
        self.read_first_latency, self.read_latency = Histogram(), Histogram()
        self.ledger = Ledger()
        self.episodes: Episodes | None = None
        self.first_psn = self.next_psn = self.acked = self._floor = self._cursor = 0
        self.first_ns = self.last_ns = self.last_frame = self.last_new_ns = self.progress_ns = 0
        self.reliable = self._response_skipped = True
        self._unsettled = self._forgot_open = self._run_explained = False
        self._least_mtu, self._greatest_mtu = 0, 4096
        self._window, self._allowance = Window(), allowance
        self._stray = self._role = -1
        self._port = self._open = self._message_bytes = self._stated_bytes = self._run_length = 0
        self._late_count = self._late_psn = self._late_end = self._late_frame = self._late_ns = self._late_quiet = 0

    # Requests

    def request(self, packet: RecordRow) -> i64:
        """Returns a `Fate`."""
        if not self.requests:
            self._begin(packet)
        psn: i64 = self.next_psn + (packet.psn - self.next_psn + 0x800000 & 0xFFFFFF) - 0x800000
        fate: i64 = NEW
        if psn == self.next_psn and not self._unsettled:
            self._check_message(packet)
            self._store(packet, psn, self._window.tail)
        else:
            fate = self._out_of_turn(packet, psn)
            if fate == NEW_USE:
                return fate
        self.requests += 1
        self.last_ns = packet.time_ns
        self.last_frame = packet.frame
        return fate

    def count_unordered(self, packet: RecordRow) -> i64:
        """A request of a transport whose PSNs are not followed."""
        self.reliable = False
        return self._count_new(packet)

    def _begin(self, packet: RecordRow) -> i64:
        psn: i64 = self.unwrap(packet.psn) if self.responses else packet.psn
        if not self.responses or not -FAR < psn - self.acked < FAR:
            self.acked = psn - 1
        self.first_psn = self.next_psn = self._floor = self._cursor = psn
        self.first_ns = self.last_ns = packet.time_ns
        self.reliable = packet.opcode >> 5 != Transport.UC
        self._greatest_mtu = MTUS[6] if packet.fabric >= Fabric.OPA_9B else 4096
        self._port = packet.port
        return 0

    def _out_of_turn(self, packet: RecordRow, psn: i64) -> i64:
        if psn > self.next_psn and not self.mtu:
            self._fit_read(psn)
        far: cython.bint = not min(self._floor, self.acked) - FAR < psn < max(self.next_psn, self.acked) + FAR
        if self._starts_new_use(packet, psn, far):
            return NEW_USE
        if far:
            return self._far_request(packet, psn)
        if psn >= self.next_psn:
            self._settle()
            if psn > self.next_psn:
                self._role = -1
            self._check_message(packet)
            self._store(packet, psn, self._window.tail)
            return NEW
        position: i64 = self._covering(psn)
        if position >= 0 or self.first_psn <= psn < self._floor:
            return self._repeat(packet, psn, position)
        return self._fill_gap(packet, psn)

    def _starts_new_use(self, packet: RecordRow, psn: i64, far: cython.bint) -> cython.bint:
        if not packet.shape & FIRST or packet.flags & DOUBTFUL or packet.time_ns - self.last_ns < REUSE_SILENCE_NS:
            return False
        if far or (psn < self.next_psn and not self.reliable):
            return True
        if psn > self.acked:
            return False
        if self.closed or packet.port != self._port:
            return True
        # A program that always starts at one PSN has started again, unless this is that same first request.
        if psn != self.first_psn and packet.psn:
            return False
        position: i64 = self._covering(psn)
        if position < 0:
            return True
        entry: SentRow = self._window.at(position)
        same: cython.bint = (
            entry.opcode == packet.opcode and entry.rkey == packet.rkey and entry.address == packet.address
        )
        return entry.psn == psn and not same

    def _far_request(self, packet: RecordRow, psn: i64) -> i64:
        """One such packet is a stray. A second one close after it means that the sequence has moved."""
        if self._stray < 0 or not 0 < packet.psn - self._stray & 0xFFFFFF < FAR:
            self._stray = packet.psn
            self._count_new(packet)
            return NEW
        self._settle()
        while self._window.head < self._window.tail:
            self._release_oldest(packet.time_ns)
        if psn > self.next_psn:
            self.ledger.note(Seen.PROBABLY_MISSED, packet.frame, packet.time_ns, packet.psn, psn - 1 - self.next_psn)
        self.ledger.pop(Seen.STRAY_ACK, None)  # they answered the packets that the capture missed
        self.next_psn = self._floor = psn
        self.acked = psn - 1
        self._stray = self._role = -1
        self._store(packet, psn, self._window.tail)
        return NEW

    def _fill_gap(self, packet: RecordRow, psn: i64) -> i64:
        if self._run_length and psn >= self._cursor:
            self._mark(self._cursor, psn, SKIPPED)
            self._run_length += 1
            self._cursor = psn + self._span(packet.length) if packet.shape & 15 == READ else psn + 1
        else:
            self._note_late(packet, psn)
        if psn < self._floor and self._floor > self.first_psn:
            self._count_new(packet)
            return NEW
        if psn < self.first_psn:
            self.first_psn = self._floor = psn
            if not self.responses:
                self.acked = psn - 1
        self._make_room()
        self._store(packet, psn, self._window.find(psn) + 1)
        return NEW

    def _repeat(self, packet: RecordRow, psn: i64, position: i64) -> i64:
        """`position` is -1 if the first copy has left the window."""
        end: i64 = psn + 1
        state: i64 = 0
        entry: SentRow = self._window.at(position)
        if position >= 0:
            end, state = entry.psn + entry.span, entry.state
            if _differs(entry, packet) and not packet.flags & DOUBTFUL and not state & DAMAGED:
                self.ledger.note(
                    Seen.OVERLAP, packet.frame, packet.time_ns, packet.psn, 0, (packet.opcode, self.sent(psn), psn)
                )
                self._count_new(packet)
                self._role = -1
                return NEW
        elif self._forgot_open:
            self.ledger.note(Seen.BEYOND_MEMORY, packet.frame, packet.time_ns, packet.psn)
        self.resent += 1

        quiet: i64 = packet.time_ns - self.last_ns
        if state & SKIPPED and psn < self._cursor and not self._late_count and quiet < REUSE_SILENCE_NS:
            self._note_late(packet, psn)
        elif self._run_length and (psn == self._cursor or (psn > self._cursor and self._run_explained)):
            self.settle_late()
            self._mark(self._cursor, psn, SKIPPED)
            self._run_length += 1
            self._cursor = end
        elif not self._judge().is_duplicate(
            packet.frame,
            packet.time_ns,
            psn,
            quiet,
            bool(packet.flags & REPEAT) and end == self._cursor and not self._late_count,
        ):
            began = psn, packet.frame, packet.time_ns, quiet
            length: i64 = 1
            if self._late_count and psn >= self._late_end and quiet <= max(2 * PATIENCE_NS, self._late_quiet):
                began = self._late_psn, self._late_frame, self._late_ns, self._late_quiet
                length += self._late_count
                self._late_count = 0
            self.settle_late()
            if self._run_length and not self._run_explained:
                self._judge().resend_ended(self._run_length)
            self._run_explained = self._judge().resend_began(*began, packet.shape & 15 >= READ)
            self._run_length = length
            self._cursor = end
            self._unsettled = True

        if position >= 0:
            entry.sends = min(entry.sends + 1, 0xFFFF)
            entry.time_ns = packet.time_ns
            entry.frame = packet.frame
            entry.state = entry.state & (UNWATCHED | ASKS_FOR_ACK) | (DAMAGED if packet.flags & HARMED else 0)
        return RESENT

    def _note_late(self, packet: RecordRow, psn: i64) -> i64:
        if psn < self._late_end or packet.time_ns - self.last_ns > 2 * PATIENCE_NS:
            self.settle_late()
        if not self._late_count:
            self._late_psn, self._late_frame, self._late_ns = psn, packet.frame, packet.time_ns
            self._late_quiet = packet.time_ns - self.last_ns
        self._late_count += 1
        self._late_end = psn + 1
        self._unsettled = True
        return 0

    def settle_late(self) -> i64:
        """No resend followed the packets that filled gaps."""
        if self._late_count:
            self._mark(self._late_psn, min(self._cursor, self._late_end + PATIENCE), DISORDERED)
            if self.episodes is None or not self.episodes.claims_late(self._late_psn, self._late_end, self._late_ns):
                self.ledger.note(Seen.LATE, self._late_frame, self._late_ns, self._late_psn, self._late_count)
            self._late_count = 0
        return 0

    def _settle(self) -> i64:
        """The requester has gone on to new PSNs."""
        self.settle_late()
        if self._run_length > 1:
            self._mark(self._cursor, self.next_psn, SKIPPED)
        if self._run_length and not self._run_explained:
            self._judge().resend_ended(self._run_length)
        self._run_length = 0
        self._unsettled = False
        return 0

    def _mark(self, first: i64, end: i64, state: i64) -> i64:
        position: i64
        if first < end:
            for position in range(self._window.find(first - 1) + 1, self._window.find(end - 1) + 1):
                entry: SentRow = self._window.at(position)
                entry.state |= state
        return 0

    # Messages

    def _count_new(self, packet: RecordRow) -> i64:
        self.payload_bytes += packet.payload if packet.shape & 15 <= WRITE else 0
        if packet.shape & FIRST:
            self.messages += 1
            if packet.shape & 15 != SEND:
                self.sizes.add(packet.length, packet.frame)
            elif packet.shape & LAST:
                self.sizes.add(packet.payload, packet.frame)
        return 0

    def _check_message(self, packet: RecordRow) -> i64:
        """For a packet that directly follows the one before, unless `_role` says otherwise."""
        role: i64 = packet.shape & 15
        if packet.flags & DOUBTFUL:
            self._role = -1
            return 0
        if self._role >= 0 and self._role != (0 if packet.shape & FIRST else role):
            self.ledger.note(
                Seen.OPCODE_OUT_OF_ORDER, packet.frame, packet.time_ns, packet.psn, 0, (packet.opcode, self._role)
            )
            self._role = -1
        if packet.shape & FIRST:
            self._role, self._message_bytes, self._stated_bytes = role, 0, packet.length
        if packet.payload != self.mtu or not self.mtu:
            self.check_size(packet)
        self._message_bytes += packet.payload
        if packet.shape & LAST:
            if self._role == WRITE and self._message_bytes != self._stated_bytes:
                lengths = "total", self._message_bytes, self._stated_bytes
                self.ledger.note(Seen.WRONG_LENGTH, packet.frame, packet.time_ns, packet.psn, 0, lengths)
            elif self._role == SEND and not packet.shape & FIRST:
                self.sizes.add(self._message_bytes, packet.frame)
            self._role = 0
        return 0

    def check_size(self, packet: RecordRow) -> i64:
        """Every packet of a message but the last holds one MTU, and none holds more."""
        if packet.flags & DOUBTFUL:
            return 0
        if packet.shape & LAST:
            if not self.mtu or packet.payload <= self.mtu:
                self._least_mtu = max(self._least_mtu, packet.payload)
                return 0
        elif not self.mtu and packet.payload in MTUS:
            return self.learn_mtu(packet.payload)
        self.ledger.note(
            Seen.WRONG_LENGTH, packet.frame, packet.time_ns, packet.psn, 0, ("packet", packet.payload, self.mtu)
        )
        return 0

    def _span(self, length: i64) -> i64:
        """The PSNs that a READ uses; the fewest that it may use, while the MTU is unknown."""
        mtu: i64 = self.mtu or self._greatest_mtu
        return max(1, (length + mtu - 1) // mtu)

    def _fit_read(self, psn: i64) -> i64:
        """With no known MTU, a jump after a READ is no gap if some MTU explains it."""
        if self._window.head == self._window.tail:
            return 0
        entry: SentRow = self._window.at(self._window.tail - 1)
        mtu: i64
        if entry.shape & 15 == READ:
            for mtu in MTUS:
                if self._least_mtu <= mtu and entry.psn + (entry.length + mtu - 1) // mtu == psn:
                    entry.span = psn - entry.psn
                    self.next_psn = psn
        return 0

    def learn_mtu(self, mtu: i64) -> i64:
        """Corrects the spans that were guessed."""
        self.mtu = mtu
        position: i64
        for position in range(self._window.head, self._window.tail):
            entry: SentRow = self._window.at(position)
            if entry.shape & 15 != READ:
                continue
            entry.span = self._span(entry.length)
            if position + 1 == self._window.tail:
                self._cursor += entry.psn + entry.span - self.next_psn if self._cursor == self.next_psn else 0
                self.next_psn = entry.psn + entry.span
                continue
            following: SentRow = self._window.at(position + 1)
            if following.psn < entry.psn + entry.span:
                # The same READ, asked again from inside, is no other request.
                if _differs_from(entry, following.shape, following.address):
                    clash = following.opcode, self.sent(entry.psn), following.psn
                    self.ledger.note(Seen.OVERLAP, following.frame, following.time_ns, following.psn, 0, clash)
                entry.span = following.psn - entry.psn
        return 0

    # The window

    def _store(self, packet: RecordRow, psn: i64, position: i64) -> i64:
        window: Window = self._window
        if window.tail - window.head == window.size:
            self._make_room()
        entry: SentRow = window.insert(position)
        entry.psn = psn
        entry.time_ns = entry.acked_ns = packet.time_ns
        entry.frame = packet.frame
        entry.address = packet.address
        entry.rkey = packet.rkey
        entry.length = packet.length
        entry.payload = packet.payload & 0xFFFF
        entry.opcode = packet.opcode
        entry.shape = packet.shape
        entry.span = self._span(packet.length) if packet.shape & 15 == READ else 1
        entry.answered = 0
        entry.sends = 1
        entry.state = (
            (DAMAGED if packet.flags & HARMED else 0)
            | (ASKS_FOR_ACK if packet.flags & ACK_REQUEST else 0)
            | (UNWATCHED if psn <= self.acked else 0)
        )
        if position < self._open:
            self._open += 1
        if psn >= self.next_psn:
            self.next_psn = self._cursor = psn + entry.span
            self.last_new_ns = packet.time_ns
        elif position + 1 < window.tail:
            room: i64 = window.at(position + 1).psn - psn
            entry.span = room if entry.shape & 15 == READ and not self.mtu else min(entry.span, room)
        return self._count_new(packet)

    def _make_room(self) -> i64:
        """Half of the window is kept for acknowledged packets, as a resend or a late packet may reach back."""
        window: Window = self._window
        if window.tail - window.head < window.size:
            return 0
        if (
            (2 * (self._open - window.head) < window.size or window.size < PATIENCE)
            and window.size < (MAX_WINDOW if self.responses else MAX_UNANSWERED_WINDOW)
            and self._allowance.slots >= window.size
        ):
            self._allowance.slots -= window.size
            return window.grow()
        return self._release_oldest(STILL_RUNNING)

    def _release_oldest(self, end_ns: i64) -> i64:
        """Judges the gap before the oldest entry, and its missing responses: nothing will fill them now."""
        window: Window = self._window
        entry: SentRow = window.at(window.head)
        outlived: cython.bint = end_ns == STILL_RUNNING or window.tail - window.head > PATIENCE
        if entry.psn > self._floor:
            missing: i64 = entry.psn - self._floor
            if not self.reliable:
                self.ledger.note(Seen.UC_GAP, entry.frame, entry.time_ns, entry.psn, missing)
            elif entry.psn - 1 <= self.acked and self.responses:
                self.ledger.note(Seen.MISSED, entry.frame, entry.time_ns, entry.psn, missing)
            elif not self.responses and entry.sends == 1 and (outlived or self.last_ns - entry.time_ns > PATIENCE_NS):
                self.ledger.note(Seen.PROBABLY_MISSED, entry.frame, entry.time_ns, entry.psn, missing)
            elif end_ns == STILL_RUNNING:
                self._forgot_open = True
        if window.head == self._open:
            self._open += 1
        elif (
            entry.shape & 15 >= READ
            and entry.answered < entry.span
            and not entry.state & UNWATCHED
            and entry.sends == 1
            and (outlived or end_ns - entry.acked_ns > min(PATIENCE_NS, 2 * self.read_latency.most))
        ):
            self.ledger.note(Seen.MISSED, entry.frame, entry.time_ns, entry.psn, entry.span - entry.answered)
        self._floor = max(self._floor, entry.psn + entry.span)
        window.head += 1
        return 0

    def _covering(self, psn: i64) -> i64:
        """The position of the entry that uses this PSN, or -1."""
        position: i64 = self._window.find(psn)
        if position < self._window.head:
            return -1
        entry: SentRow = self._window.at(position)
        return position if psn < entry.psn + entry.span else -1

    # Responses

    def answer(self, packet: RecordRow, fresh: cython.bint) -> i64:
        """`fresh` says that no READ or atomic response with this PSN came before."""
        if not self.requests:
            self.next_psn = self.unwrap(packet.psn) if self.responses else packet.psn
            if not self.responses:
                self.acked = self.next_psn - 1
        psn: i64 = self.unwrap(packet.psn)
        if (
            not min(self._floor if self.requests else psn, self.acked) - FAR
            < psn
            < max(self.next_psn, self.acked) + FAR
        ):
            self.ledger.note(Seen.STRAY_ACK, packet.frame, packet.time_ns, packet.psn, 0, self.next_psn - 1)
            return 0
        self.responses += 1
        if packet.length >> 29 & 3:
            self._acknowledge(psn - 1, packet)
            if self._late_psn <= psn <= self._late_end:
                self.settle_late()
            self._judge().refused(packet.frame, packet.time_ns, psn, packet.length >> 24)
        elif packet.shape & 15 == ACK:
            if psn > self.acked:
                self._acknowledge(psn, packet)
            elif self.wants_repeated_acks:
                self._judge().acknowledged_again(packet.time_ns)
        else:
            if psn >= self.next_psn and not self.mtu:
                self._fit_read(psn + 1)
            position: i64 = self._open if self._open < self._window.tail else -1
            if position < 0 or not 0 <= psn - self._window.at(position).psn < self._window.at(position).span:
                position = self._covering(psn)
            if position >= 0 and fresh:
                entry: SentRow = self._window.at(position)
                entry.answered += 1
                self.progress_ns = packet.time_ns
                if entry.sends == 1 and entry.shape & 15 == READ:
                    if psn == entry.psn:
                        self.read_first_latency.add(packet.time_ns - entry.time_ns, packet.frame)
                    if packet.shape & LAST:
                        self.read_latency.add(packet.time_ns - entry.time_ns, packet.frame)
            self._acknowledge(psn, packet)
        return 0

    def _acknowledge(self, psn: i64, packet: RecordRow) -> i64:
        if psn <= self.acked:
            return 0
        window: Window = self._window
        expected: i64 = self.acked + 1
        self.acked = psn
        self.progress_ns = packet.time_ns
        while self._open < window.tail:
            entry: SentRow = window.at(self._open)
            if entry.psn + entry.span - 1 > psn:
                break
            if entry.psn > expected or (entry.shape & 15 >= READ and entry.answered < entry.span):
                self._response_skipped = True
            expected = entry.psn + entry.span
            entry.acked_ns = packet.time_ns
            self.acked_bytes += entry.payload
            self.largest_acked = max(self.largest_acked, entry.payload)
            if entry.psn == psn and entry.sends == 1 and entry.shape & 15 != READ and not packet.length >> 29 & 3:
                self.ack_latency.add(packet.time_ns - entry.time_ns, packet.frame)
            if entry.state & DAMAGED:
                self.ledger.note(Seen.DAMAGE_ACKED, entry.frame, entry.time_ns, entry.psn)
            self._open += 1
        if expected < psn:
            self._response_skipped = True
        if self.wants_repeated_acks:
            self._judge().acknowledged(packet.time_ns)
        return 0

    def skipped_a_response(self) -> cython.bint:
        """Whether, since the last call, responses have passed a PSN that may still draw one of its own."""
        skipped: cython.bint = self._response_skipped or not self.requests
        self._response_skipped = False
        return skipped

    # For pairing, episodes and rules

    def unwrap(self, wire_psn: i64) -> i64:
        """Omni-Path's 31-bit PSNs count the same in their low 24 bits."""
        return self.next_psn + (wire_psn - self.next_psn + 0x800000 & 0xFFFFFF) - 0x800000

    def awaits(self, wire_psn: i64) -> cython.bint:
        return self.acked < self.unwrap(wire_psn) < self.next_psn

    def has_sent(self, wire_psn: i64) -> cython.bint:
        """Whether a response with this PSN could be its own."""
        if not self.requests:
            return False
        psn: i64 = self.unwrap(wire_psn)
        if psn < self.next_psn:
            return psn >= self.first_psn
        entry: SentRow = self._window.at(self._window.tail - 1)
        return not self.mtu and entry.shape & 15 == READ and psn <= entry.psn + entry.length // 256

    def sent(self, psn: i64) -> Request | None:
        """The request that uses this unwrapped PSN, if the window holds it."""
        position: i64 = self._covering(psn)
        return None if position < 0 else _request(self._window.at(position))

    def recent(self) -> list[Request]:
        return [_request(self._window.at(position)) for position in range(self._window.head, self._window.tail)]

    def missed_responses_so_far(self) -> None:
        """It is being paired late, so some of its responses went unmatched."""
        self._mark(self._floor, self.next_psn, UNWATCHED)

    def finish(self, end_ns: i64) -> None:
        self._settle()
        if self.episodes is not None:
            self.episodes.finish()
        while self._window.head < self._window.tail:
            self._release_oldest(end_ns)
        if self.requests and self.acked >= self.next_psn:
            self.ledger.note(Seen.MISSED, self.last_frame, self.last_ns, self.acked, self.acked + 1 - self.next_psn)
        self._allowance.slots += self._window.size - Window().size

    def _judge(self) -> Episodes:
        if self.episodes is None:
            self.episodes = Episodes(self)
        return self.episodes


@cython.cfunc
def _differs(entry: SentRow, packet: RecordRow) -> cython.bint:
    return _differs_from(entry, packet.shape, packet.address)


@cython.cfunc
def _differs_from(entry: SentRow, shape: i64, address: i64) -> cython.bint:
    """Whether a packet is another request, and not this one again. A READ may be asked again from any point in it."""
    if shape & 15 != entry.shape & 15:
        return True
    return shape & 15 == READ and not 0 <= address - entry.address <= entry.length


@cython.cfunc
def _request(entry: SentRow) -> Request:
    return Request(
        entry.psn,
        entry.frame,
        entry.time_ns,
        entry.acked_ns,
        entry.opcode,
        entry.payload,
        entry.length,
        entry.address % 2**64,
        entry.rkey,
        entry.span,
        entry.answered,
        entry.sends,
        entry.state,
    )


def senders_of(sequences: dict[Sequence, Any], wire_psn: i64, limit: i64) -> list[Sequence]:
    """Those that have sent this PSN; no more than one past the limit."""
    found: list[Sequence] = []
    sequence: Sequence
    for sequence in sequences:
        if sequence.has_sent(wire_psn):
            found.append(sequence)
            if len(found) > limit:
                break
    return found
