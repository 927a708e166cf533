"""Kernel: follow one requester's PSNs when they leave their order. `ResendCauses` names the causes of its resends."""

from typing import Any

import cython

from rdmascope.facts.flows import Events
from rdmascope.facts.recovery import Recovery
from rdmascope.transports.bth.marks import DOUBTFUL_FLAGS, FASTEST_TIMER

if not cython.compiled:
    from rdmascope.kernel.native import i64, unwrap_psn
    from rdmascope.tally.seen import Seen
    from rdmascope.transports.bth.marks import Disposition, Flag, Sending, SentState, Shape
    from rdmascope.transports.bth.records import RecordRow
    from rdmascope.transports.bth.sequence.history import History
    from rdmascope.transports.bth.sequence.resends import ResendCauses
    from rdmascope.transports.bth.sequence.window import SentRow, WindowBudget, entry_at
    from rdmascope.wire.fabric import Fabric
    from rdmascope.wire.opcodes import Role, Transport

# PSNs further than this from the open ones belong to something else.
FAR: i64 = cython.declare(i64, 1 << 16)
# Taking a QP down and up again takes longer than this.
REUSE_SILENCE_NS: i64 = cython.declare(i64, 1_000_000)
# The packets of one resend follow each other within this, even on a busy host.
RESEND_GAP_NS: i64 = cython.declare(i64, 10_000_000)

FASTEST_NS: i64 = cython.declare(i64, FASTEST_TIMER)
ONE_WAY: i64 = cython.declare(i64, 64)  # requests with no response, after which none is to come
SAME_PACKET_NS: i64 = cython.declare(i64, 5_000_000)  # a busy host may store a copy this late
IN_STEP: i64 = cython.declare(i64, 3)  # packets that must keep one pace before a late one, and after it
SLOWEST_PACE_NS: i64 = cython.declare(i64, 1_000_000_000)  # over those packets
NEIGHBOURS: i64 = cython.declare(i64, 4)  # PSNs; a duplicate that the network made is no further behind

HARMED: i64 = cython.declare(i64, Flag.BAD_ICRC | Flag.TRIMMED)
DOUBTFUL: i64 = cython.declare(i64, DOUBTFUL_FLAGS)


class Sequence(History):
    """sequence.pxd describes the attributes."""

    def __init__(self, budget: WindowBudget) -> None:
        super().__init__(budget)
        self.doubled = self.closed = self._unsettled = self._run_explained = self._run_is_new = self._ids_lag = False
        self.resend_causes: Any = None  # a ResendCauses, once there is one
        self.resent = self._port = self._run_length = 0
        self._late_count = self._late_psn = self._late_end = self._late_frame = self._late_ns = self._late_quiet = 0
        self._late_sending = self._late_followers = self.last_copy_ns = 0
        self._refill_end = self._refill_length = self._longest_refill = 0
        self._stray = -1

    # Requests

    def request(self, packet: RecordRow) -> i64:
        """Returns a `Disposition`."""
        if not self.requests:
            self._begin(packet)
        disposition: i64 = Disposition.NEW
        if not packet.psn - self.next_psn & 0xFFFFFF and not self._unsettled:
            self._count_next(packet)
            self._append(packet, self.next_psn)
        else:
            disposition = self._out_of_turn(packet, self.unwrapped(packet.psn))
            if disposition == Disposition.NEW_USE:
                return disposition
        self.requests += 1
        self.last_ns = packet.time_ns
        self.last_frame = packet.frame
        return disposition

    def _begin(self, packet: RecordRow) -> i64:
        psn: i64 = self.unwrapped(packet.psn) if self.responses else packet.psn
        if not self.responses or not -FAR < psn - self.acked < FAR:
            self.acked = psn - 1
        self.first_psn = self.next_psn = self._floor = self._cursor = psn
        self.last_ns = packet.time_ns
        self.reliable = packet.opcode >> 5 != Transport.UC
        self._greatest_mtu = 8192 if packet.fabric >= Fabric.OPA_9B else 4096
        self._port = packet.port
        return self._open_latencies()

    def _out_of_turn(self, packet: RecordRow, psn: i64) -> i64:
        if psn > self.next_psn and not self.mtu:
            self._fit_read(psn)
        if self._starts_new_use(packet, psn):
            return Disposition.NEW_USE
        if self._is_far(psn):
            return self._far_request(packet, psn)
        if psn >= self.next_psn:
            if not (self._late_count and self._awaits_followers(psn, packet.time_ns)):
                self._settle(packet.time_ns)
            if psn > self.next_psn:
                self._role = -1
                newest: SentRow = entry_at(self._window, self._window.tail - 1)
                self._ids_lag |= 0 < packet.ip_id - newest.ip_id & 0xFFFF <= psn - self.next_psn
            self._count_next(packet)
            self._append(packet, psn)
            return Disposition.NEW
        position: i64 = self._window.covering(psn)
        if position >= 0 or self.first_psn <= psn < self._floor:
            return self._repeat(packet, psn, position)
        return self._fill_gap(packet, psn)

    def _is_far(self, psn: i64) -> cython.bint:
        lowest: i64 = min(self._floor, self.acked) if self.requests else self.acked
        return not lowest - FAR < psn < max(self.next_psn, self.acked) + FAR

    def _starts_new_use(self, packet: RecordRow, psn: i64) -> cython.bint:
        if (
            not packet.shape & Shape.FIRST
            or packet.flags & DOUBTFUL
            or packet.time_ns - self.last_ns < REUSE_SILENCE_NS
        ):
            return False
        if self._is_far(psn) or (psn < self.next_psn and not self.reliable):
            return True
        if psn > self.acked or not self.responses:
            return False
        if self.closed or packet.port != self._port:
            return True
        # A program that always starts at one PSN has started again, unless this is that same first request.
        if psn != self.first_psn and packet.psn:
            return False
        position: i64 = self._window.covering(psn)
        if position < 0:
            return True
        entry: SentRow = entry_at(self._window, position)
        same: cython.bint = entry.rkey == packet.rkey and entry.address == packet.address
        return entry.psn == psn and not (same and entry.opcode == packet.opcode)

    def _far_request(self, packet: RecordRow, psn: i64) -> i64:
        """One such packet is a stray. A second one close after it means that the sequence has moved."""
        if self._stray < 0 or not 0 < packet.psn - self._stray & 0xFFFFFF < FAR:
            self._stray = packet.psn
            self.count_new(packet)
            return Disposition.NEW
        self.leap(packet, Seen.PROBABLY_MISSED, psn - 1 - self.next_psn)
        self.count_new(packet)
        self._append(packet, psn)
        return Disposition.NEW

    def leap(self, packet: RecordRow, what: i64, missing: i64) -> i64:
        """The sequence goes on at this packet, far from where it was."""
        psn: i64 = self.unwrapped(packet.psn)
        self._settle(self.last_ns)
        self.release_all(packet.time_ns)
        if missing >= 0:
            self.events.note(what, packet.frame, packet.time_ns, psn, missing)
        self.events.retract(Seen.STRAY_ACK)  # they answered the packets that the capture missed
        self.skipped_psns += max(psn, self.next_psn) - self.first_psn
        self.first_psn = self.next_psn = self._floor = psn
        self.acked = psn - 1
        self._stray = self._role = -1
        return 0

    def _fill_gap(self, packet: RecordRow, psn: i64) -> i64:
        if self._run_length and psn >= self._cursor:
            self._go_on_resending(psn, psn + self._span(packet))
            self._refilled(packet.frame, packet.time_ns, psn, 1)
        else:
            self._note_late(packet, psn)
        self._make_room()
        self.count_new(packet)
        if psn < self._floor and self._floor > self.first_psn:  # older than all that the window holds
            return Disposition.NEW
        if psn < self.first_psn:
            self.first_psn = self._floor = psn
            if not self.responses:
                self.acked = psn - 1
        self._insert(packet, psn)
        return Disposition.NEW

    def _repeat(self, packet: RecordRow, psn: i64, position: i64) -> i64:
        """`position` is -1 if the first copy has left the window."""
        end: i64 = psn + 1
        state: i64 = 0
        entry: SentRow = entry_at(self._window, position)
        if position >= 0:
            end = entry.psn + entry.span
            state = entry.state
            if self._differs(entry, packet.shape, packet.address, psn) and not (
                packet.flags & DOUBTFUL or state & SentState.DAMAGED
            ):
                return self._overlap(packet, psn)
            if entry.ip_id == packet.ip_id and self._is_same_packet(packet, entry):
                return Disposition.COPY
        elif self._forgot_open:
            self.events.add(Seen.BEYOND_MEMORY, packet.frame, packet.time_ns, psn, 0, 0)
        if self.doubled and self._is_unprompted(packet):
            return Disposition.COPY
        self.resent += 1

        soon: cython.bint = packet.time_ns - self.last_ns < REUSE_SILENCE_NS
        if state & SentState.SKIPPED and self.acked < psn < self._cursor and soon and not self._late_count:
            self._note_late(packet, psn)
        elif (
            self._run_length == 1
            and self.resend_causes is not None
            and self.resend_causes.asks_anew(psn, packet.time_ns)
        ):
            self._go_back(packet, psn, end)
        elif self._run_length and (
            psn == self._cursor or (psn > self._cursor and (self._run_explained or self.gaps_passed))
        ):
            self._settle_late()
            self._go_on_resending(psn, end)
        else:
            self._go_back(packet, psn, end)

        if position >= 0:
            entry.sends = min(entry.sends + 1, 0xFF)
            entry.time_ns = packet.time_ns
            entry.frame = packet.frame
            entry.state = entry.state & ~(SentState.DAMAGED | SentState.SKIPPED) | SentState.DAMAGED * (
                packet.flags & HARMED != 0
            )
        return Disposition.RESENT

    def _is_same_packet(self, packet: RecordRow, entry: SentRow) -> cython.bint:
        """With the IP identification of its first copy. A NAK or a silence still counts for more."""
        if self.resend_causes is not None and (self.resend_causes.owed or self.resend_causes.awaits_rnr_resend):
            return False
        if self._run_length or packet.time_ns - entry.time_ns > SAME_PACKET_NS:
            return False
        return self._newest_id() >= 0

    def _is_unprompted(self, packet: RecordRow) -> cython.bint:
        """Whether no NAK, missing response or silence can have drawn it."""
        quiet_ns: i64 = packet.time_ns - max(self.last_ns, self.last_copy_ns)
        if self._run_length or packet.shape & Shape.ROLE >= Role.READ or quiet_ns >= FASTEST_NS:
            return False
        return self.resend_causes is None or not (self.resend_causes.owed or self.resend_causes.awaits_rnr_resend)

    def _overlap(self, packet: RecordRow, psn: i64) -> i64:
        self.events.note(Seen.OVERLAP, packet.frame, packet.time_ns, psn, 0, (packet.opcode, self.sent(psn), psn))
        self.count_new(packet)
        self._role = -1
        return Disposition.NEW

    def _go_on_resending(self, psn: i64, end: i64) -> i64:
        self._window.mark(self._cursor, psn, SentState.SKIPPED)
        self._run_length += 1
        self._cursor = end
        return 0

    def _go_back(self, packet: RecordRow, psn: i64, end: i64) -> i64:
        quiet: i64 = packet.time_ns - self.last_ns
        same_as_last: cython.bint = packet.flags & Flag.REPEAT != 0 and end == self._cursor and not self._late_count
        self._open_causes()
        if same_as_last and self.resend_causes.is_duplicate(packet.frame, packet.time_ns, psn, quiet):
            return 0
        frame: i64 = packet.frame
        time_ns: i64 = packet.time_ns
        length: i64 = 1
        if self._late_count and psn >= self._late_end and quiet <= max(RESEND_GAP_NS, self._late_quiet):
            psn, frame, time_ns, quiet = self._late_psn, self._late_frame, self._late_ns, self._late_quiet
            length += self._late_count
            self._refilled(frame, time_ns, psn, self._late_count)
            self._late_count = 0
        self._settle_late()
        if self._run_length and not self._run_explained:
            self.resend_causes.resend_ended(self._run_length, self._run_is_new)
        self._run_explained = self.resend_causes.resend_began(psn, frame, time_ns, quiet)
        self._run_length = length
        selected: cython.bint = self._is_one_way() and not self.doubled and self.next_psn - end > NEIGHBOURS
        self._run_is_new = self._newest_id() >= 0 or self.gaps_passed > 0 or selected
        self._cursor = end
        self._unsettled = True
        return 0

    def _refilled(self, frame: i64, time_ns: i64, psn: i64, count: i64) -> i64:
        self._refill_length = count + (self._refill_length if psn == self._refill_end else 0)
        self._refill_end = psn + count
        self._longest_refill = max(self._longest_refill, self._refill_length)
        return self.events.add(Seen.REFILLED, frame, time_ns, psn, count, 0)

    def _is_one_way(self) -> cython.bint:
        return not self.responses and self.next_psn - self.first_psn > ONE_WAY

    def _note_late(self, packet: RecordRow, psn: i64) -> i64:
        if psn < self._late_end or self._late_followers or packet.time_ns - self.last_ns > RESEND_GAP_NS:
            self._settle_late()
        if not self._late_count:
            self._late_followers = 0
            self._late_psn = psn
            self._late_frame = packet.frame
            self._late_ns = packet.time_ns
            self._late_quiet = packet.time_ns - self.last_ns
            newest: i64 = self._newest_id()
            self._late_sending = Sending.UNKNOWN
            if newest >= 0 and not self._run_length:
                self._late_sending = Sending.FIRST if packet.ip_id - newest & 0x8000 else Sending.AGAIN
        self._late_count += 1
        self._late_end = psn + 1
        self._unsettled = True
        return 0

    def _awaits_followers(self, psn: i64, time_ns: i64) -> cython.bint:
        """Through a tap that misses most, a go-back looks like late packets. But the new ones then keep their delay."""
        asked_for: cython.bint = self.resend_causes is not None and self.resend_causes.owed > 0
        told_by_id: cython.bint = self._late_sending != Sending.UNKNOWN and not self._ids_lag
        if told_by_id or asked_for or self._run_length or not self._may_lack_nak():
            return False
        if not self._is_in_step(psn, time_ns):
            return False
        self._late_followers += 1
        return self._late_followers < IN_STEP

    def _is_in_step(self, psn: i64, time_ns: i64) -> cython.bint:
        """Whether this packet follows the first late one at the steady pace of those that came before."""
        newest: i64 = self._window.tail - 1 - self._late_followers
        oldest: i64 = newest
        steps: i64 = 0
        while steps < IN_STEP and oldest > max(self._window.head, newest - ONE_WAY):
            oldest -= 1
            steps += not entry_at(self._window, oldest).state & SentState.FILLED
        first: SentRow = entry_at(self._window, oldest)
        last: SentRow = entry_at(self._window, newest)
        psns: i64 = last.psn - first.psn
        span_ns: i64 = last.time_ns - first.time_ns
        sparse: cython.bint = psns >= 2 * (newest - oldest)  # a better tap would show the rest of a go-back
        if steps < IN_STEP or not sparse or not 0 < span_ns < SLOWEST_PACE_NS:
            return False
        delay_ns: i64 = self._late_ns - last.time_ns + (last.psn - self._late_psn) * span_ns // psns
        position: i64
        for position in range(oldest + 1, newest):
            entry: SentRow = entry_at(self._window, position)
            off_ns: i64 = entry.time_ns - first.time_ns - (entry.psn - first.psn) * span_ns // psns
            if max(off_ns, -off_ns) > delay_ns >> 3 and not entry.state & SentState.FILLED:
                return False
        off_ns = time_ns - self._late_ns - (psn - self._late_psn) * span_ns // psns
        return max(off_ns, -off_ns) <= delay_ns >> 3

    def _is_resend_unasked(self) -> cython.bint:
        if self._late_followers >= IN_STEP:
            return True
        return self._late_sending == Sending.AGAIN and not self._ids_lag and self._may_lack_nak()

    def _may_lack_nak(self) -> cython.bint:
        """For the late packets. A gap that is still open on both sides of them is the tap's."""
        if self.gaps_passed or self._is_one_way():
            return True
        return self._window.covering(self._late_psn - 1) < 0 and self._window.covering(self._late_end) < 0

    def _settle_late(self) -> i64:
        """No resend followed the packets that filled gaps."""
        if self._late_count:
            # The responder may NAK them, and then the first packet that overtook them.
            if self._late_sending != Sending.AGAIN:
                self._window.mark(self._late_psn, self._late_end + 1, SentState.DISORDERED)
            if self.resend_causes is not None and self.resend_causes.claims_late(
                self._late_psn, self._late_end, self._late_ns, self._late_sending
            ):
                self._refilled(self._late_frame, self._late_ns, self._late_psn, self._late_count)
            elif self._is_resend_unasked():
                self.events.add(Seen.RESENT_WITHOUT_NAK, self._late_frame, self._late_ns, self._late_psn, 0, 0)
            else:
                self.events.add(Seen.LATE, self._late_frame, self._late_ns, self._late_psn, self._late_count, 0)
            self._late_count = 0
        return 0

    def _settle(self, time_ns: i64) -> i64:
        """The requester has gone on to new PSNs."""
        self._settle_late()
        if self._run_length and self._run_explained:
            self.resend_causes.caught_up(
                min(time_ns, self._resumes_by()), self._run_length, self.next_psn - self._cursor
            )
        if self._run_length > 1:
            self._window.mark(self._cursor, self.next_psn, SentState.SKIPPED)
        if self._run_length and not self._run_explained:
            self.resend_causes.resend_ended(self._run_length, self._run_is_new)
        self._run_length = 0
        self._unsettled = False
        return 0

    def _resumes_by(self) -> i64:
        """A longer pause after a resend is the application's own."""
        return self.last_ns + self.round_trip_ns()

    # Responses

    def answer(self, packet: RecordRow, fresh: cython.bint) -> i64:
        """`fresh` marks a READ or atomic response whose PSN no such response had before."""
        if not self.requests:
            self.next_psn = self.unwrapped(packet.psn) if self.responses else packet.psn
            if not self.responses:
                self.acked = self.next_psn - 1
        psn: i64 = unwrap_psn(packet.psn, self.next_psn)
        if self._is_far(psn):
            if self.requests:
                return self.events.add(Seen.STRAY_ACK, packet.frame, packet.time_ns, packet.psn, 0, self.next_psn - 1)
            self.acked = psn - 1
        self.responses += 1
        if packet.length >> 29 & 3:
            return self._refused(packet, psn)
        if fresh:
            if psn >= self.next_psn and not self.mtu:
                self._fit_read(psn + 1)
            self._take_response(packet, psn)
        progress: cython.bint = self._acknowledge(psn, packet) > 0
        if packet.length:
            self.msn = packet.length & 0xFFFFFF
        if self.resend_causes is not None and (progress or packet.shape & Shape.ROLE == Role.ACK):
            self._tell_causes(packet.time_ns, progress)
        return 0

    def _tell_causes(self, time_ns: i64, progress: cython.bint) -> i64:
        if progress:
            self.resend_causes.progressed(time_ns)
        return self.resend_causes.acknowledged(time_ns, progress) if self.resend_causes.timeouts else 0

    def _refused(self, packet: RecordRow, psn: i64) -> i64:
        self._open_causes()
        self.resend_causes.doubled = self.doubled
        if self._acknowledge(psn - 1, packet):
            self._tell_causes(packet.time_ns, True)
        if self._late_psn <= psn <= self._late_end:
            self._settle_late()
        self.closed |= self.resend_causes.refused(packet.frame, packet.time_ns, psn, packet.length >> 24) > 0
        return 0

    def awaits(self, wire_psn: i64) -> cython.bint:
        return self.acked < self.unwrapped(wire_psn) < self.next_psn

    def is_complete(self) -> cython.bint:
        """Whether `finish` would find nothing, whenever it came."""
        if not self.requests:
            return not self.responses
        return not self._unsettled and self._stray < 0 and self._is_answered()

    def frozen_trouble(self) -> tuple[Events, Recovery | None]:
        if self.resend_causes is None:
            return self.events.frozen(), None
        events, recovery = self.resend_causes.frozen()
        return events, recovery._replace(longest_refill=self._longest_refill)

    def finish(self, end_ns: i64) -> i64:
        self._settle(self.last_ns)
        if self.resend_causes is not None:
            self.resend_causes.finish()
        self.release_all(end_ns)
        cut_off: cython.bint = self._acked_early and end_ns - self.progress_ns < REUSE_SILENCE_NS
        if self.requests and self.acked >= self.next_psn and not cut_off:
            self.events.note(Seen.MISSED, self.last_frame, self.last_ns, self.acked, self.acked + 1 - self.next_psn)
        return self.free_window()

    def _open_causes(self) -> i64:
        if self.resend_causes is None:
            with cython.gil:
                self.resend_causes = ResendCauses(self)
        return 0
