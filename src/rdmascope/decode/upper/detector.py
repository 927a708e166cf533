"""Kernel: read handshakes, the user's rules and messages for evidence of what each flow carries."""

import cython
import numpy as np
from cython import address

from rdmascope.kernel.rows import UPPER

if not cython.compiled:
    from rdmascope.decode.labels import Origin
    from rdmascope.decode.upper.flows import (
        DATAGRAM,
        FIRST,
        LAST,
        OPENS_A_MESSAGE,
        RESPONSE,
        SEND,
        TRAITS,
        UpperFlowRow,
        exchange,
        payload_of,
        traits,
    )
    from rdmascope.decode.upper.shapes import (
        UNCLEAR,
        datagram_shape,
        is_admin_command,
        is_srp_login,
        message_shape,
        requested_service,
    )
    from rdmascope.decode.upper.verdicts import ENOUGH_MESSAGES, FRAMES, Verdicts
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        IntTable,
        address,
        be16,
        be32,
        i64,
        le16,
        part,
        prefetch_bytes,
        size_of,
        u8,
        whole,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.wire.upper.services import Service

    def prefetch_layers(found: LayersRow) -> None:
        """Asks the processor for the members that say where a message is."""


BY_QPN, BY_PORT = 0, 1  # a rule is a row of: one of these, an address key or zero, the number, a Service

QPN_RULE: i64 = cython.declare(i64, BY_QPN)
PORT_RULE: i64 = cython.declare(i64, BY_PORT)
# What keeps PSNs and XIDs apart from command IDs, as hints.
AS_PSN: i64 = cython.declare(i64, 1 << 40)
AS_XID: i64 = cython.declare(i64, 1 << 41)
NVME_HOST: i64 = cython.declare(i64, 1 << 58)  # in a QPN's place: this source sends commands to this destination


@cython.cfunc
@cython.nogil
def _is_handshake(mad: Bytes) -> cython.bint:
    """A CM message with enough of its body."""
    return size_of(mad) >= 60 and u8(mad, 1) == 0x07


class ProtocolDetector(Verdicts):
    def __init__(self, rules: IntTable, roce: bool) -> None:
        Verdicts.__init__(self)
        self._roce = roce
        self._rules = rules
        self._scratch = np.zeros(1, UPPER)
        self._openers = np.zeros(512, np.int64)

    def observe(self, buffer: ByteArray, frames: FrameTable, layers: LayersTable, opcodes: ByteArray) -> None:
        data: Bytes = whole(buffer)
        codes: Bytes = whole(opcodes)
        known: cython.bint = self.flows.count > 0 or self._rules.shape[0] > 0
        if frames.shape[0]:
            last: FrameRow = address(frames[frames.shape[0] - 1])
            self._end_frame, self._end_ns = last.number, last.time_ns
        with cython.nogil:
            self._read(data, frames, layers, codes, 0 if known else self._skip_plain(data, frames, layers, codes))

    def _read(self, data: Bytes, frames: FrameTable, layers: LayersTable, opcodes: Bytes, first: i64) -> i64:
        row: i64
        for row in range(first, frames.shape[0]):
            kind: i64 = u8(TRAITS, u8(opcodes, row))
            if not kind & (SEND | RESPONSE):
                continue
            frame: FrameRow = address(frames[row])
            if not kind & SEND and frame.number - self._last_hint > FRAMES:
                continue
            prefetch_bytes(data, frame.offset + 8 * (frame.captured + 16))
            found: LayersRow = address(layers[row])
            packet: Bytes = part(data, frame.offset, frame.captured)
            if not (self._roce or found.lrh >= 0 or found.l16b >= 0) or not traits(packet, found):
                continue
            if found.mad >= 0 and not _is_handshake(payload_of(packet, found)):
                continue
            self._take(packet, frame, found)
            qpn: i64 = be32(packet, found.bth + 4) & 0xFFFFFF
            if found.mad >= 0:
                self._management(payload_of(packet, found))
            elif kind & DATAGRAM:
                self._datagram(qpn)
            elif kind & SEND:
                self._send(qpn, kind)
            else:
                psn: i64 = be32(packet, found.bth + 8) & 0xFFFFFF
                self._vote(self.flows.find(self._source, self._destination, qpn), qpn, AS_PSN | psn, 2)
        return 0

    def _skip_plain(self, data: Bytes, frames: FrameTable, layers: LayersTable, opcodes: Bytes) -> i64:
        """The first row that could matter while nothing is known. Most captures have none, and pay only for this."""
        start: i64 = 0
        while start < size_of(opcodes):
            end: i64 = min(start + self._openers.shape[0], size_of(opcodes))
            count: i64 = 0
            row: i64
            for row in range(start, end):  # without a branch, which could not be foreseen
                self._openers[count] = row
                count += u8(OPENS_A_MESSAGE, u8(opcodes, row))
            at: i64
            for at in range(count):  # all at once, so that the cache misses overlap
                frame: FrameRow = address(frames[self._openers[at]])
                prefetch_layers(address(layers[self._openers[at]]))
                prefetch_bytes(data, frame.offset + 16)
            for at in range(count):
                frame = address(frames[self._openers[at]])
                if self._may_matter(part(data, frame.offset, frame.captured), address(layers[self._openers[at]])):
                    return cython.cast(i64, self._openers[at])
            start = end
        return start

    def _may_matter(self, packet: Bytes, found: LayersRow) -> cython.bint:
        infiniband: cython.bint = found.lrh >= 0 or found.l16b >= 0
        kind: i64 = traits(packet, found) if found.payload_len >= 16 and (self._roce or infiniband) else 0
        if not kind:
            return False
        message: Bytes = payload_of(packet, found)
        if found.mad >= 0:
            return _is_handshake(message)
        shape: i64 = message_shape(message, found.payload_len, kind & LAST > 0, infiniband, address(self._scratch[0]))
        return 0 < shape < UNCLEAR or (kind & DATAGRAM > 0 and infiniband)

    def _management(self, mad: Bytes) -> i64:
        body: Bytes = part(mad, 24, size_of(mad) - 24)
        if be16(mad, 16) == 0x10:
            self._request(body)
        elif be16(mad, 16) == 0x13:
            self._reply(body)
        elif be16(mad, 16) == 0x15:
            flow: UpperFlowRow = self.flows.at(self.flows.find(self._source, self._destination, be32(body, 8) >> 8))
            if flow.service and flow.peer and not flow.closed_ns:
                flow.closed_ns = self.flows.at(flow.peer).closed_ns = self.clock_ns
                flow.hung_up = 1
        return 0

    def _request(self, body: Bytes) -> i64:
        qpn: i64 = be32(body, 32) >> 8
        name: i64 = exchange(be32(body, 0))
        old: i64 = self.flows.find(self._destination, self._source, qpn)
        if old and self.flows.at(old).exchange == name and not self.flows.at(old).closed_ns:
            return 0
        by_port: cython.bint = be32(body, 8) == 0 and u8(body, 12) == 1
        ruled: i64 = self._ruled(PORT_RULE, self._destination, be16(body, 14)) if by_port else 0
        service: i64 = ruled - 1 if ruled else requested_service(body, self._found.lrh >= 0 or self._found.l16b >= 0)
        login: cython.bint = not ruled and not service and is_srp_login(body)
        self._remember(self._destination, self._source, name, qpn)
        if not (service or ruled or login or old or self.flows.find(self._destination, self._source, name)):
            return 0
        # A REP or a REJ names no QP of the requester, so the exchange gets a row that leads to the flow.
        index: i64 = self._add(0, False, qpn, self.frame)
        alias: i64 = self._add(0, False, name, self.frame)
        if not alias:
            return 0
        self.flows.at(alias).peer = index
        flow: UpperFlowRow = self.flows.at(index)
        flow.exchange, flow.service = name, service
        flow.origin = Origin.USER if ruled else Origin.HANDSHAKE if service else 0
        if service == Service.NVME and size_of(body) >= 180:
            flow.queue = le16(body, 178) + 1
        if login:
            self._count(index, Service.SRP, ENOUGH_MESSAGES - 1)
        return 0

    def _reply(self, body: Bytes) -> i64:
        qpn: i64 = be32(body, 12) >> 8
        name: i64 = exchange(be32(body, 4))
        asker_qpn: i64 = self._recall(self._source, self._destination, name)
        if asker_qpn:
            self._remember(self._source, self._destination, asker_qpn, qpn)
            self._remember(self._destination, self._source, qpn, asker_qpn)
        asker: i64 = self.flows.at(self.flows.find(self._source, self._destination, name)).peer
        other: UpperFlowRow = self.flows.at(asker)
        if other.peer or not (asker or self.flows.find(self._destination, self._source, qpn)):
            return 0
        index: i64 = self._add(0, False, qpn, other.born if asker else self.frame)
        if not index or not asker:
            return 0
        flow: UpperFlowRow = self.flows.at(index)
        flow.service, flow.origin, flow.queue = other.service, other.origin, other.queue
        flow.known_from = flow.paired_from = other.paired_from = self.frame
        flow.peer, other.peer = asker, index
        if other.guess == Service.SRP and size_of(body) >= 40 and be32(body, 36) >> 24 == 0xC0:
            self._count(index, Service.SRP, 1)
            if flow.service:
                flow.origin = other.origin = Origin.HANDSHAKE
        return 0

    def _datagram(self, qpn: i64) -> i64:
        """A datagram QP speaks one protocol to all, so what is known of either end holds for the other."""
        found: LayersRow = self._found
        if found.lrh < 0 and found.l16b < 0:
            return 0
        source_qp: i64 = be32(self._packet, found.bth + 16) & 0xFFFFFF
        sender: i64 = self._obey(self.flows.find(0, self._source, source_qp), 0, True, source_qp)
        receiver: i64 = self._obey(self.flows.find(0, self._destination, qpn), 1, True, qpn)
        if not self.flows.at(sender).origin:
            shape: i64 = datagram_shape(payload_of(self._packet, found), found.payload_len, address(self._scratch[0]))
            if 0 < shape < UNCLEAR and not sender:
                sender = self._add(0, True, source_qp, 0)
            # The address of an IPoIB multicast group says what it is (RFC 4391).
            group: i64 = be32(self._packet, found.grh + 24) if found.grh >= 0 else 0
            vouched: cython.bint = shape == Service.IPOIB and group >> 24 == 0xFF and group & 0xFFFF in (0x401B, 0x601B)
            self._count(sender, shape, ENOUGH_MESSAGES if vouched or shape == self.flows.at(receiver).service else 1)
        if self.flows.at(sender).service and not self.flows.at(receiver).origin:
            receiver = receiver or self._add(1, True, qpn, 0)
            self._count(receiver, self.flows.at(sender).service, ENOUGH_MESSAGES)
        return 0

    def _send(self, qpn: i64, kind: i64) -> i64:
        index: i64 = self._obey(self.flows.find(self._source, self._destination, qpn), 1, False, qpn)
        psn: i64 = be32(self._packet, self._found.bth + 8) & 0xFFFFFF
        latest: i64 = self.flows.at(index).message_psn
        # A message that is sent again is no more evidence.
        if kind & FIRST and not (latest and (latest - 1 - psn) & 0xFFFFFF < 1024):
            index = self._message(index, qpn, kind)
            self.flows.at(index).message_psn = psn + 1 if index else 0
        flow: UpperFlowRow = self.flows.at(index)
        if not flow.peer and (flow.service or flow.guess):
            self._join_by_handshake(index, qpn)
        return self._hint(index, AS_PSN | psn)

    def _message(self, index: i64, qpn: i64, kind: i64) -> i64:
        """Returns the flow, which may be new."""
        found: LayersRow = self._found
        message: Bytes = payload_of(self._packet, found)
        flow: UpperFlowRow = self.flows.at(index)
        if flow.origin == Origin.USER and not flow.service:
            return index
        infiniband: cython.bint = found.lrh >= 0 or found.l16b >= 0
        shape: i64 = message_shape(message, found.payload_len, kind & LAST > 0, infiniband, address(self._scratch[0]))
        # A completion is sixteen bytes of almost anything: it counts only as the answer to a command.
        if not shape and found.payload_len == 16:
            known: i64 = self._recall(self._destination, self._source, NVME_HOST)
            index = self._vote(index, qpn, le16(message, 12), 1 + known)
            flow = self.flows.at(index)
            shape = (
                Service.NVME
                if flow.peer and (flow.service or flow.guess) == Service.NVME
                else UNCLEAR
                if flow.likely_peer
                else 0
            )
        elif 0 < shape < UNCLEAR and not index:
            index = self._add(1, False, qpn, 0)
            flow = self.flows.at(index)
        if not index or shape == UNCLEAR:
            return index

        if not flow.origin:
            # A host has a queue for each core, and a short capture may hold one command of each.
            usual: cython.bint = shape == Service.NVME and self._recall(self._source, self._destination, NVME_HOST) > 0
            self._count(index, shape, ENOUGH_MESSAGES if usual and not flow.born else 1)  # else a handshake made it
        elif flow.origin == Origin.CONTENT and flow.service in (Service.NVME, Service.RPC):
            flow.failures = 0 if shape == flow.service else flow.failures + 1
            if flow.failures == ENOUGH_MESSAGES:  # the QP has a new use, and the capture lacks that handshake
                return self._add(1, False, qpn, self.frame)
        if shape == Service.RPC:
            self._vote(index, qpn, AS_XID | be32(message, 0), 2)
            self._hint(index, AS_XID | be32(message, 0))
        elif shape == Service.NVME and found.payload_len > 16:
            self._hint(index, le16(message, 2))
            if flow.service == Service.NVME:
                self._remember(self._source, self._destination, NVME_HOST, 1)
            if not flow.admin_from and is_admin_command(message):
                flow.admin_from = self.frame
        return index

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
        """Returns the flow, which is new if a rule says otherwise than the table."""
        ruled: i64 = self._ruled(QPN_RULE, self._destination if to else self._source, qpn)
        flow: UpperFlowRow = self.flows.at(index)
        if not ruled or (flow.origin and flow.service == ruled - 1):
            return index
        if not index or flow.origin:
            index = self._add(to, datagram, qpn, self.frame if index else 0)
            flow = self.flows.at(index)
        if index:
            flow.service, flow.origin, flow.known_from = ruled - 1, Origin.USER, self.frame
            self._conclude(index)
        return index
