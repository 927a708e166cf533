"""Kernel: decide what each half carries, and which half runs the other way.

A CM handshake settles both at once. Without one, a connection's messages must pass one protocol's test several times
running, and halves are paired by the PSNs and IDs that one echoes of the other. Such a verdict reaches back to the
first of those messages, by at most REACH frames and REACH_NS.
"""

import cython
import numpy as np
from cython import address

from rdmascope.rows import UPPER
from rdmascope.track.upper.halves import Origin
from rdmascope.wire.upper.services import Service

if not cython.compiled:
    from rdmascope.native import ByteArray, Bytes, IntTable, address, be16, be32, i64, le16, part, size_of, u8, whole
    from rdmascope.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.track.upper.halves import (
        DATAGRAM,
        FIRST,
        LAST,
        RESPONSE,
        SEND,
        HalfRow,
        Halves,
        address_key,
        exchange,
        mix,
        payload_of,
        traits,
    )
    from rdmascope.track.upper.shapes import (
        UNCLEAR,
        datagram_shape,
        is_admin_command,
        is_srp_login,
        message_shape,
        requested_service,
    )

REACH_FRAMES, REACH_NS = 16_384, 30 * 10**9
BY_QPN, BY_PORT = 0, 1  # a rule is a row of: one of these, an address key or zero, the number, a Service

FRAMES: i64 = cython.declare(i64, REACH_FRAMES)
NANOSECONDS: i64 = cython.declare(i64, REACH_NS)
QPN_RULE: i64 = cython.declare(i64, BY_QPN)
PORT_RULE: i64 = cython.declare(i64, BY_PORT)
ENOUGH_MESSAGES: i64 = cython.declare(i64, 3)
ENOUGH_VOTES: i64 = cython.declare(i64, 4)  # a PSN or an XID gives two; a command ID, which every queue uses, gives one
HINTS: i64 = cython.declare(i64, 1 << 15)
AS_PSN: i64 = cython.declare(i64, 1 << 40)
AS_XID: i64 = cython.declare(i64, 1 << 41)

NVME: i64 = cython.declare(i64, Service.NVME)
RPC: i64 = cython.declare(i64, Service.RPC)
SRP: i64 = cython.declare(i64, Service.SRP)
IPOIB: i64 = cython.declare(i64, Service.IPOIB)
CONTENT: i64 = cython.declare(i64, Origin.CONTENT)
HANDSHAKE: i64 = cython.declare(i64, Origin.HANDSHAKE)
USER: i64 = cython.declare(i64, Origin.USER)


class Survey:
    def __init__(self, rules: IntTable, roce: bool) -> None:
        self.halves = Halves()
        self.frame = self.clock_ns = 0
        self._last_hint = -FRAMES
        self._roce = roce
        self._rules = rules
        self._hints = np.zeros((HINTS, 3), np.int64)
        self._handshakes = np.zeros((HINTS, 2), np.int64)
        self._scratch = np.zeros(1, UPPER)

    def observe(self, buffer: ByteArray, frames: FrameTable, layers: LayersTable) -> None:
        data: Bytes = whole(buffer)
        row: i64
        for row in range(frames.shape[0]):
            frame: FrameRow = address(frames[row])
            found: LayersRow = address(layers[row])
            self.frame, self.clock_ns = frame.number, max(self.clock_ns, frame.time_ns)
            if not self._roce and found.lrh < 0 and found.l16b < 0:
                continue
            packet: Bytes = part(data, frame.offset, frame.captured)
            kind: i64 = traits(packet, found)
            if not (kind & SEND or (kind & RESPONSE and self.frame - self._last_hint <= FRAMES)):
                continue
            self._packet, self._found = packet, found
            self._source, self._destination = address_key(packet, found, 0), address_key(packet, found, 1)
            qpn: i64 = be32(packet, found.bth + 4) & 0xFFFFFF
            if found.mad >= 0:
                self._management(payload_of(packet, found))
            elif kind & DATAGRAM:
                self._datagram(qpn)
            elif kind & SEND:
                self._send(qpn, kind)
            else:
                psn: i64 = be32(packet, found.bth + 8) & 0xFFFFFF
                self._vote(self.halves.find(self._source, self._destination, qpn), qpn, AS_PSN | psn, 2)

    def _management(self, mad: Bytes) -> i64:
        body: Bytes = part(mad, 24, size_of(mad) - 24)
        if size_of(body) < 36 or u8(mad, 1) != 0x07:
            return 0
        if be16(mad, 16) == 0x10:
            self._request(body)
        elif be16(mad, 16) == 0x13:
            self._reply(body)
        elif be16(mad, 16) == 0x15:
            half: HalfRow = self.halves.at(self.halves.find(self._source, self._destination, be32(body, 8) >> 8))
            if half.service and not half.closed_ns:
                half.closed_ns = self.clock_ns
        return 0

    def _request(self, body: Bytes) -> i64:
        qpn: i64 = be32(body, 32) >> 8
        name: i64 = exchange(be32(body, 0))
        old: i64 = self.halves.find(self._destination, self._source, qpn)
        if old and self.halves.at(old).exchange == name and not self.halves.at(old).closed_ns:
            return 0
        by_port: cython.bint = be32(body, 8) == 0 and u8(body, 12) == 1
        ruled: i64 = self._ruled(PORT_RULE, self._destination, be16(body, 14)) if by_port else 0
        service: i64 = ruled - 1 if ruled else requested_service(body, self._found.lrh >= 0 or self._found.l16b >= 0)
        login: cython.bint = not ruled and not service and is_srp_login(body)
        self._remember(self._destination, self._source, name, qpn)
        if not (service or ruled or login or old or self.halves.find(self._destination, self._source, name)):
            return 0
        # A REP or a REJ names no QP of the requester, so the exchange gets a row that leads to the half.
        index: i64 = self._add(0, False, qpn, self.frame)
        alias: i64 = self._add(0, False, name, self.frame)
        if not alias:
            return 0
        self.halves.at(alias).peer = index
        half: HalfRow = self.halves.at(index)
        half.exchange, half.service = name, service
        half.origin = USER if ruled else HANDSHAKE if service else 0
        if service == NVME and size_of(body) >= 180:
            half.queue = le16(body, 178) + 1
        if login:
            self._count(index, SRP, ENOUGH_MESSAGES - 1)
        return 0

    def _reply(self, body: Bytes) -> i64:
        qpn: i64 = be32(body, 12) >> 8
        name: i64 = exchange(be32(body, 4))
        asker_qpn: i64 = self._recall(self._source, self._destination, name)
        if asker_qpn:
            self._remember(self._source, self._destination, asker_qpn, qpn)
            self._remember(self._destination, self._source, qpn, asker_qpn)
        asker: i64 = self.halves.at(self.halves.find(self._source, self._destination, name)).peer
        other: HalfRow = self.halves.at(asker)
        if other.peer or not (asker or self.halves.find(self._destination, self._source, qpn)):
            return 0
        index: i64 = self._add(0, False, qpn, other.born if asker else self.frame)
        if not index or not asker:
            return 0
        half: HalfRow = self.halves.at(index)
        half.service, half.origin, half.queue = other.service, other.origin, other.queue
        half.known_from = half.paired_from = other.paired_from = self.frame
        half.peer, other.peer = asker, index
        if other.guess == SRP and size_of(body) >= 40 and be32(body, 36) >> 24 == 0xC0:
            self._count(index, SRP, 1)
            if half.service:
                half.origin = other.origin = HANDSHAKE
        return 0

    def _datagram(self, qpn: i64) -> i64:
        """A datagram QP speaks one protocol to all, so what is known of either end holds for the other."""
        found: LayersRow = self._found
        if found.lrh < 0 and found.l16b < 0:
            return 0
        source_qp: i64 = be32(self._packet, found.bth + 16) & 0xFFFFFF
        sender: i64 = self._obey(self.halves.find(0, self._source, source_qp), 0, True, source_qp)
        receiver: i64 = self._obey(self.halves.find(0, self._destination, qpn), 1, True, qpn)
        if not self.halves.at(sender).origin:
            shape: i64 = datagram_shape(payload_of(self._packet, found), found.payload_len, address(self._scratch[0]))
            if 0 < shape < UNCLEAR and not sender:
                sender = self._add(0, True, source_qp, 0)
            # The address of an IPoIB multicast group says what it is (RFC 4391).
            group: i64 = be32(self._packet, found.grh + 24) if found.grh >= 0 else 0
            vouched: cython.bint = shape == IPOIB and group >> 24 == 0xFF and group & 0xFFFF in (0x401B, 0x601B)
            self._count(sender, shape, ENOUGH_MESSAGES if vouched or shape == self.halves.at(receiver).service else 1)
        if self.halves.at(sender).service and not self.halves.at(receiver).origin:
            receiver = receiver or self._add(1, True, qpn, 0)
            self._count(receiver, self.halves.at(sender).service, ENOUGH_MESSAGES)
        return 0

    def _send(self, qpn: i64, kind: i64) -> i64:
        index: i64 = self._obey(self.halves.find(self._source, self._destination, qpn), 1, False, qpn)
        psn: i64 = be32(self._packet, self._found.bth + 8) & 0xFFFFFF
        latest: i64 = self.halves.at(index).message_psn
        # A message that is sent again is no more evidence.
        if kind & FIRST and not (latest and (latest - 1 - psn) & 0xFFFFFF < 1024):
            index = self._message(index, qpn, kind)
            self.halves.at(index).message_psn = psn + 1 if index else 0
        half: HalfRow = self.halves.at(index)
        if not half.peer and (half.service or half.guess):
            self._join_by_handshake(index, qpn)
        return self._hint(index, AS_PSN | psn)

    def _message(self, index: i64, qpn: i64, kind: i64) -> i64:
        """Returns the half, which may be new."""
        found: LayersRow = self._found
        message: Bytes = payload_of(self._packet, found)
        half: HalfRow = self.halves.at(index)
        if half.origin == USER and not half.service:
            return index
        infiniband: cython.bint = found.lrh >= 0 or found.l16b >= 0
        shape: i64 = message_shape(message, found.payload_len, kind & LAST > 0, infiniband, address(self._scratch[0]))
        # A completion is sixteen bytes of almost anything: it counts only as the answer to a command.
        if not shape and found.payload_len == 16:
            index = self._vote(index, qpn, le16(message, 12), 1)
            half = self.halves.at(index)
            shape = NVME if half.peer and (half.service or half.guess) == NVME else UNCLEAR if half.suitor else 0
        elif 0 < shape < UNCLEAR and not index:
            index = self._add(1, False, qpn, 0)
            half = self.halves.at(index)
        if not index or shape == UNCLEAR:
            return index

        if not half.origin:
            self._count(index, shape, 1)
        elif half.origin == CONTENT and half.service in (NVME, RPC):
            half.failures = 0 if shape == half.service else half.failures + 1
            if half.failures == ENOUGH_MESSAGES:  # the QP has a new use, and the capture lacks that handshake
                return self._add(1, False, qpn, self.frame)
        if shape == RPC:
            self._vote(index, qpn, AS_XID | be32(message, 0), 2)
            self._hint(index, AS_XID | be32(message, 0))
        elif shape == NVME and found.payload_len > 16:
            self._hint(index, le16(message, 2))
            if not half.admin_from and is_admin_command(message):
                half.admin_from = self.frame
        return index

    def _add(self, to: i64, datagram: cython.bint, qpn: i64, born: i64) -> i64:
        return self.halves.add(self._packet, self._found, to, datagram, qpn, born)

    def _ruled(self, selector: i64, host: i64, number: i64) -> i64:
        """One more than the Service that the user named, or zero. The last rule wins."""
        ruled: i64 = 0
        rule: i64
        for rule in range(self._rules.shape[0]):
            if (
                self._rules[rule, 0] == selector
                and self._rules[rule, 1] in (0, host)
                and self._rules[rule, 2] == number
            ):
                ruled = self._rules[rule, 3] + 1
        return ruled

    def _obey(self, index: i64, to: i64, datagram: cython.bint, qpn: i64) -> i64:
        """Returns the half, which is new if a rule says otherwise than the table."""
        ruled: i64 = self._ruled(QPN_RULE, self._destination if to else self._source, qpn)
        half: HalfRow = self.halves.at(index)
        if not ruled or (half.origin and half.service == ruled - 1):
            return index
        if not index or half.origin:
            index = self._add(to, datagram, qpn, self.frame if index else 0)
            half = self.halves.at(index)
        if index:
            half.service, half.origin, half.known_from = ruled - 1, USER, self.frame
            self._conclude(index)
        return index

    def _count(self, index: i64, shape: i64, weight: i64) -> i64:
        if not index or shape == UNCLEAR:
            return 0
        half: HalfRow = self.halves.at(index)
        if shape != half.guess:
            half.guess, half.passes, half.since = shape, 0, 0
        if shape:
            half.passes += weight
            self._renew(half)
            self._conclude(index)
        return 0

    def _renew(self, half: HalfRow) -> i64:
        """Returns the earliest frame that a verdict on this half may now cover."""
        if not half.since or self.frame - half.since > FRAMES or self.clock_ns - half.since_ns > NANOSECONDS:
            half.since, half.since_ns = self.frame, self.clock_ns
        return int(half.since)

    def _conclude(self, index: i64) -> i64:
        half: HalfRow = self.halves.at(index)
        other: HalfRow = self.halves.at(half.peer)
        service: i64 = half.service or other.service
        if not service and half.passes + (other.passes if other.guess == half.guess else 0) >= ENOUGH_MESSAGES:
            service = half.guess
        if not service:
            return 0
        start: i64 = self.frame
        if not half.origin:
            start = self._renew(half)
        if half.peer and not other.origin:
            start = min(start, self._renew(other))
            other.service, other.origin, other.known_from = service, CONTENT, start
        if not half.origin:
            half.service, half.origin, half.known_from = service, CONTENT, start
        return 0

    def _hint(self, index: i64, value: i64) -> i64:
        """Remembers that an unpaired half sent this PSN or ID. Hints overwrite each other, so they stay bounded."""
        half: HalfRow = self.halves.at(index)
        if half.peer or not (half.service or half.guess):
            return 0
        self._renew(half)
        self._last_hint = self.frame
        tag: i64 = mix(self._source, self._destination, value)
        slot: i64 = tag & HINTS - 1
        rival: i64 = self._hints[slot, 1]
        contested: cython.bint = self._hints[slot, 0] == tag and self.frame - self._hints[slot, 2] <= FRAMES
        self._hints[slot, 1] = 0 if contested and rival != index and not self.halves.at(rival).peer else index
        self._hints[slot, 0], self._hints[slot, 2] = tag, self.frame
        return 0

    def _vote(self, index: i64, qpn: i64, value: i64, weight: i64) -> i64:
        """This half echoes a value that one half the other way may have sent. Returns this half, which may be new."""
        if self.halves.at(index).peer or self.frame - self._last_hint > FRAMES:
            return index
        tag: i64 = mix(self._destination, self._source, value)
        suitor: i64 = self._hints[tag & HINTS - 1, 1] if self._hints[tag & HINTS - 1, 0] == tag else 0
        other: HalfRow = self.halves.at(suitor)
        service: i64 = other.service or other.guess
        if not service or other.peer or suitor == index:
            return index
        index = index or self._add(1, False, qpn, 0)
        half: HalfRow = self.halves.at(index)
        if not index or (half.service if half.origin else half.guess or service) != service:
            return index
        half.votes += weight if half.suitor == suitor else -weight
        if half.votes < 0:
            half.suitor, half.votes = suitor, -half.votes
        if half.votes >= ENOUGH_VOTES:
            self._join(index, suitor)
        return index

    def _join(self, index: i64, known: i64) -> i64:
        """Pairs a half with one that has a service, or a guess at it."""
        half: HalfRow = self.halves.at(index)
        other: HalfRow = self.halves.at(known)
        half.paired_from = other.paired_from = min(self._renew(half), self._renew(other))
        if not half.origin:
            half.guess = other.service or other.guess
            if other.since < half.since:
                half.since, half.since_ns = other.since, other.since_ns
        half.peer, other.peer = known, index
        return self._conclude(index)

    def _join_by_handshake(self, index: i64, qpn: i64) -> i64:
        """A handshake for an unknown service makes no rows, as most carry nothing. It still tells the pair."""
        peer_qpn: i64 = self._recall(self._source, self._destination, qpn)
        if peer_qpn:
            peer: i64 = self.halves.find(self._destination, self._source, peer_qpn) or self._add(0, False, peer_qpn, 0)
            if peer and not self.halves.at(peer).peer and not self.halves.at(peer).origin:
                self._join(peer, index)
        return 0

    def _remember(self, source: i64, destination: i64, name: i64, qpn: i64) -> i64:
        tag: i64 = mix(source, destination, name)
        self._handshakes[tag & HINTS - 1, 0], self._handshakes[tag & HINTS - 1, 1] = tag, qpn
        return 0

    def _recall(self, source: i64, destination: i64, name: i64) -> i64:
        tag: i64 = mix(source, destination, name)
        return int(self._handshakes[tag & HINTS - 1, 1]) if self._handshakes[tag & HINTS - 1, 0] == tag else 0
