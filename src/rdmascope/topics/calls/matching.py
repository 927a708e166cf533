"""Kernel: match requests with their replies, and with the RDMA READs and WRITEs that move their data."""

import cython
import numpy as np
from cython import address

from rdmascope.kernel.rows import UPPER, Table
from rdmascope.topics.calls.records import CALL

if not cython.compiled:
    from rdmascope.decode.upper.flows import DATAGRAM, FIRST, LAST, READ, RESPONSE, SEND, WRITE, payload_of, traits
    from rdmascope.decode.upper.messages import ABSENT, locate_rpc, locate_rpc_body, word
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        address,
        be32,
        i64,
        le16,
        le32,
        part,
        prefetch_bytes,
        prefetch_onward,
        rest,
        size_of,
        u8,
        whole,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable, UpperRow, UpperTable
    from rdmascope.topics.calls.early import EarlyReplies, EarlyRow
    from rdmascope.topics.calls.records import CallRow, clear, layered, read_command, read_rpc_call, read_rpc_reply
    from rdmascope.topics.calls.smb import (
        CANCEL_COMMAND,
        SmbHeaders,
        descriptors_field,
        message_id,
        read_smb_reply,
        read_smb_request,
    )
    from rdmascope.topics.calls.states import CallState, Layer
    from rdmascope.topics.calls.streams import StreamRow, Streams
    from rdmascope.wire.fabric import Check
    from rdmascope.wire.upper.services import Part, Service

    CallTable = Table

MAX_OPEN: i64 = cython.declare(i64, 131_072)
MAX_OPEN_A_FLOW: i64 = cython.declare(i64, 4096)
MAX_REGIONS: i64 = cython.declare(i64, 32)
ADDRESS_BITS: i64 = cython.declare(i64, 2**62 - 1)  # so that an address plus a length cannot overflow


@cython.cfunc
@cython.nogil
def _address(high: i64, low: i64) -> i64:
    return (high << 32 | low) & ADDRESS_BITS


class Matcher:
    def __init__(self) -> None:
        self.strays = 0  # replies to calls that the capture lacks
        self._streams, self._early = Streams(), EarlyReplies()
        self.smb = SmbHeaders(self._streams)
        self._table = np.zeros(MAX_OPEN + 2, CALL)  # row 0 stands for none
        self._pool = self._table
        self._regions = np.zeros((MAX_OPEN + 2, 3 * MAX_REGIONS), np.int64)
        self._scratch = np.zeros(1, UPPER)
        self._ended: Table = np.empty(64, CALL)
        self._done = self._ended
        self._used = self._free = self.finished = 0

    def observe(
        self, buffer: ByteArray, frames: FrameTable, layers: LayersTable, labels: UpperTable, icrcs: ByteArray
    ) -> None:
        """Adds the calls that these packets end to `ended`."""
        data: Bytes = whole(buffer)
        checks: Bytes = whole(icrcs)
        index: i64
        with cython.nogil:
            for index in range(frames.shape[0]):
                row: UpperRow = address(labels[index])
                if not row.flow or row.service not in (Service.NVME, Service.RPC, Service.SMB_DIRECT):
                    continue
                frame: FrameRow = address(frames[index])
                found: LayersRow = address(layers[index])
                prefetch_bytes(data, frame.offset + 8 * (frame.captured + 16))
                prefetch_onward(found)
                stream: StreamRow = self._streams.at(row.flow)
                self._damaged = u8(checks, index) == Check.BAD
                # The receiver drops a damaged packet, and it comes again. Where none is good, the capture altered them.
                stream.has_good_icrc |= u8(checks, index) == Check.GOOD
                if not (self._damaged and stream.has_good_icrc):
                    self._frame, self._time_ns, self._flow, self._peer = frame.number, frame.time_ns, row.flow, row.peer
                    packet: Bytes = part(data, frame.offset, frame.captured)
                    self._packet(packet, found, row, traits(packet, found))

    def ended(self) -> Table:
        """The calls that have ended since `forget_ended`, after which their rows are written anew."""
        return self._ended[: self.finished]

    def forget_ended(self) -> None:
        self.finished = 0

    def open_calls(self) -> Table:
        used = self._table[1 : self._used + 1]
        calls: Table = used[used["flow"] != 0]
        rows: CallTable = calls
        index: i64
        for index in range(rows.shape[0]):
            call: CallRow = address(rows[index])
            if call.response_frame:
                call.state = 0
            elif not self._streams.at(call.peer).has_sent:
                call.state = CallState.ONE_WAY
            elif call.doubtful or self._streams.misses_packets(call.peer, call.request_frame):
                call.state = CallState.UNSURE
            else:
                call.state = CallState.OPEN
        return calls

    def _packet(self, packet: Bytes, found: LayersRow, row: UpperRow, kind: i64) -> i64:
        psn: i64 = be32(packet, found.bth + 8) & 0xFFFFFF
        stream: StreamRow = self._streams.at(self._flow)
        payload: Bytes = payload_of(packet, found)
        if kind & DATAGRAM:
            return 0
        stream.has_sent, self._psn = 1, psn
        if kind & RESPONSE:
            if u8(packet, found.bth) == 0x11 and u8(packet, found.bth + 12) < 0x20:  # an ACK, not a NAK
                self._streams.acknowledge(self._peer, psn, self._frame)
            return self._long_call(payload, psn) if stream.long_calls and size_of(payload) else 0
        if kind & READ or (kind & WRITE and kind & FIRST):
            return self._transfer(packet, found, kind, psn)
        new: cython.bint = self._streams.is_new(self._flow, psn, self._frame)
        if not kind & SEND or (kind & FIRST and not new):
            return 0
        if row.service == Service.NVME:
            return self._nvme(payload, row.part) if row.part else 0
        if row.service == Service.SMB_DIRECT:
            if row.part in (Part.SMB_REQUEST, Part.SMB_RESPONSE) or not (kind & FIRST or psn == stream.gather_psn):
                return 0
            stream.gather_psn = -1 if kind & LAST else psn + 1 & 0xFFFFFF
            return self._smb(payload, found.payload_len, kind & FIRST > 0)

        more: cython.bint = not kind & LAST and size_of(payload) == found.payload_len
        if kind & FIRST:
            stream.gathered, stream.gather_frame, stream.gather_ns = 0, self._frame, self._time_ns
        elif stream.gathered and psn == stream.gather_psn:
            self._frame, self._time_ns = stream.gather_frame, stream.gather_ns
        else:
            return 0
        # Each packet adds to what is known at once, since the rest of the message may never come.
        if more or stream.gathered:
            self._streams.gather(stream, payload)
            payload = self._streams.message_of(stream)
        self._rpc(payload, more)
        stream.gather_psn = psn + 1 & 0xFFFFFF if more else -1
        return 0

    def _nvme(self, message: Bytes, part_kind: i64) -> i64:
        index: i64
        if part_kind == Part.NVME_COMPLETION:
            index = self._find(self._peer, le16(message, 12)) if size_of(message) >= 14 else 0
            if not index:
                self.strays += 1
                return self._stray(message, le16(message, 12)) if size_of(message) >= 14 else 0
            self._answer(self._call(index))
            self._call(index).status = le16(message, 14) >> 1 & 0x7FF if size_of(message) == 16 else -1
            return self._close(index, 0)
        if size_of(message) < 8:
            return 0
        # A host uses an ID again only after its completion, so the capture missed that.
        self._close(self._find(self._flow, le16(message, 2)), CallState.UNSURE)
        index = self._open(le16(message, 2))
        read_command(self._call(index), message, part_kind)
        if size_of(message) >= 40 and u8(message, 39) >> 4 == 4:
            self._offer(
                index, le32(message, 35), _address(le32(message, 28), le32(message, 24)), self._call(index).size
            )
        return self._opened(index, True)

    def _stray(self, message: Bytes, identifier: i64) -> i64:
        caller: StreamRow = self._streams.at(self._peer)
        caller.early_frame, caller.early_ns = self._frame, self._time_ns
        return self._early.keep(message, self._peer, identifier, caller.acked, self._frame, self._time_ns)

    def _opened(self, index: i64, is_nvme: cython.bint) -> i64:
        """An adapter's sniffer stores the host's own packets late, so the call's reply may have passed already."""
        if not self._peer or index > MAX_OPEN:
            return self._close(index, CallState.UNTRACKED if self._peer else CallState.ONE_WAY)
        stream: StreamRow = self._streams.at(self._flow)
        call: CallRow = self._call(index)
        if not stream.early_frame or not self._early.is_recent(stream.early_ns, self._time_ns):
            return 0
        place: i64 = self._early.find(self._flow, call.identifier, self._psn, self._time_ns)
        if place < 0:  # but an ACK that was held back may have passed between the two
            acked: cython.bint = self._early.covers(stream.acked, self._psn)
            call.doubtful = acked and self._early.find(self._flow, call.identifier, -1, self._time_ns) >= 0
            return 0
        reply: EarlyRow = self._early.at(place)
        self._flow, self._peer, self._frame, self._time_ns = self._peer, self._flow, reply.frame, reply.time_ns
        self.strays -= 1
        message: Bytes = self._early.take(reply, place)
        return self._nvme(message, Part.NVME_COMPLETION) if is_nvme else self._rpc(message, False)

    def _smb(self, payload: Bytes, length: i64, first: cython.bint) -> i64:
        self.smb.enter(self._flow, self._frame, payload, length, first)
        while self.smb.advance():
            header: Bytes = self.smb.header
            if not u8(header, 16) & 1:
                self._smb_request(header)
            elif self.smb.fresh and u8(header, 31) != 0xFF:  # or the server gives notice of an oplock break
                index: i64 = self._find(self._peer, message_id(header))
                if index:
                    self._smb_reply(index, header, self._frame, self._time_ns)
                else:
                    self.strays += 1
                    self._stray(header, message_id(header))
        return 0

    def _smb_request(self, header: Bytes) -> i64:
        if le16(header, 12) == CANCEL_COMMAND:  # it has the ID of the call that it cancels, and no reply
            return 0
        index: i64 = self._find(self._flow, message_id(header))
        if self.smb.fresh:
            self._close(index, CallState.UNSURE)
            index = self._open(message_id(header))
        if not index:
            return 0
        call: CallRow = self._call(index)
        read_smb_request(call, header)
        call.regions = 0
        field: i64 = descriptors_field(header)
        listed: Bytes = rest(header, le16(header, field))  # an address, a key and a length in each 16 bytes
        at: i64
        for at in range(0, min(size_of(listed), le16(header, field + 2)) - 15 if field else 0, 16):
            start: i64 = _address(le32(listed, at + 4), le32(listed, at))
            self._offer(index, le32(listed, at + 8), start, le32(listed, at + 12))
        if not self._peer or index > MAX_OPEN:
            return self._close(index, CallState.UNTRACKED if self._peer else CallState.ONE_WAY)
        # A MessageId is never used again, so a reply that the capture stored too early is surely this call's.
        while call.flow and self._streams.at(self._flow).early_frame:
            recent: cython.bint = self._early.is_recent(self._streams.at(self._flow).early_ns, self._time_ns)
            place: i64 = self._early.find(self._flow, call.identifier, -1, self._time_ns) if recent else -1
            if place < 0:
                break
            reply: EarlyRow = self._early.at(place)
            self.strays -= 1
            self._smb_reply(index, self._early.take(reply, place), reply.frame, reply.time_ns)
        return 0

    def _smb_reply(self, index: i64, header: Bytes, frame: i64, time_ns: i64) -> i64:
        call: CallRow = self._call(index)
        if not read_smb_reply(call, header):
            return 0
        call.response_frame, call.response_ns = frame, time_ns
        call.damaged |= self._damaged
        return self._close(index, 0)

    def _rpc(self, message: Bytes, more: cython.bint) -> i64:
        row: UpperRow = address(self._scratch[0])
        stream: StreamRow = self._streams.at(self._flow)
        xid: i64 = word(message, 0)
        kind: i64 = word(message, 12)
        if kind not in (0, 1, 4):
            return 0
        locate_rpc(message, row)
        index: i64 = self._find(self._peer, xid) if row.inner_part != Part.RPC_CALL and not row.reads else 0
        call: CallRow = self._call(index)
        if index:
            self._answer(call)
            call.credits = word(message, 8)
            if kind == 4:
                call.status = layered(Layer.TRANSPORT, word(message, 16) & ABSENT - 1)
            elif row.inner_part == Part.RPC_REPLY:
                read_rpc_reply(call, message, row)
            return 0 if more and call.status < 0 else self._close(index, 0)
        # A message that was cut before its direction is taken for a call if it comes from a caller.
        if not (
            row.inner_part == Part.RPC_CALL or row.reads or (kind == 0 and not row.inner_part and stream.has_called)
        ):
            if more or stream.gathered:
                return 0
            self.strays += 1
            return self._stray(message, xid)
        index = self._find(self._flow, xid)
        if index and self._call(index).request_frame != self._frame:  # RPC itself sent it again
            return 0
        if not self._peer and more:  # it would be closed, and opened again by its next packet
            return 0
        index = index or self._open(xid)
        stream.has_called = 1
        self._offer_chunks(index, message, row)
        if row.inner_part:
            read_rpc_call(self._call(index), message, row)
        return 0 if more and index <= MAX_OPEN else self._opened(index, False)

    def _offer_chunks(self, index: i64, message: Bytes, row: UpperRow) -> i64:
        call: CallRow = self._call(index)
        call.regions = 0
        if row.reads and word(message, 12) == 1 and word(message, 20) == 0 and not call.call_region:
            call.call_region = 1
            self._streams.at(self._flow).long_calls += 1
        entry: i64
        for entry in range(row.reads):
            self._offer_segment(index, message, 24 + 24 * entry)
        at: i64 = row.write_chunk
        for entry in range(row.writes + (row.reply_chunk > 0)):
            if entry == row.writes:
                at, call.reply_region = row.reply_chunk, call.regions + 1
            segment: i64
            for segment in range(min(word(message, at), MAX_REGIONS)):
                self._offer_segment(index, message, at + 4 + 16 * segment)
            at += 8 + 16 * word(message, at)
        return 0

    def _offer_segment(self, index: i64, message: Bytes, at: i64) -> i64:
        if at + 16 > size_of(message):
            return 0
        start: i64 = _address(be32(message, at + 8), be32(message, at + 12))
        return self._offer(index, be32(message, at), start, be32(message, at + 4))

    def _offer(self, index: i64, key: i64, start: i64, length: i64) -> i64:
        """Memory that the call lets the other end read or write."""
        call: CallRow = self._call(index)
        if call.regions < MAX_REGIONS:
            at: i64 = 3 * call.regions
            self._regions[index, at], self._regions[index, at + 1], self._regions[index, at + 2] = key, start, length
            call.regions += 1
        return 0

    def _transfer(self, packet: Bytes, found: LayersRow, kind: i64, psn: i64) -> i64:
        start: i64 = _address(be32(packet, found.bth + 12), be32(packet, found.bth + 16))
        key: i64 = be32(packet, found.bth + 20)
        length: i64 = be32(packet, found.bth + 24)
        if kind & READ:
            if not self._streams.is_new_read(self._flow, psn, self._frame, key, start, length):
                return 0
        elif not self._streams.is_new(self._flow, psn, self._frame):
            return 0
        # Newest first: an older call that names the same memory has lost its reply to the capture.
        index: i64 = self._streams.at(self._peer).newest
        while index:
            call: CallRow = self._call(index)
            region: i64
            for region in range(call.regions):
                offset: i64 = start - self._regions[index, 3 * region + 1]
                if self._regions[index, 3 * region] != key or not 0 <= offset < self._regions[index, 3 * region + 2]:
                    continue
                call.reads += kind & READ != 0
                call.writes += kind & WRITE != 0
                call.moved += length
                call.first_data_frame, call.last_data_frame = call.first_data_frame or self._frame, self._frame
                if not offset and kind & READ and region + 1 == call.call_region:
                    call.call_psn = psn + 1
                elif not offset and kind & WRITE and region + 1 == call.reply_region:
                    row: UpperRow = address(self._scratch[0])
                    locate_rpc_body(payload_of(packet, found), 0, row)
                    if row.inner_part == Part.RPC_REPLY:
                        read_rpc_reply(call, payload_of(packet, found), row)
                return 0
            index = call.older
        return 0

    def _long_call(self, message: Bytes, psn: i64) -> i64:
        """The first READ response of an RPC call that travels in a chunk."""
        index: i64 = self._streams.at(self._flow).newest
        while index and self._call(index).call_psn != psn + 1:
            index = self._call(index).older
        if index:
            row: UpperRow = address(self._scratch[0])
            locate_rpc_body(message, 0, row)
            if row.inner_part == Part.RPC_CALL:
                read_rpc_call(self._call(index), message, row)
        return 0

    def _call(self, index: i64) -> CallRow:
        return address(self._pool[index])

    def _find(self, flow: i64, identifier: i64) -> i64:
        index: i64 = self._streams.at(flow).oldest
        while index and self._call(index).identifier != identifier:
            index = self._call(index).newer
        return index

    def _open(self, identifier: i64) -> i64:
        """Past the limit, it gives the pool's spare row, which the caller must close at once."""
        stream: StreamRow = self._streams.at(self._flow)
        if stream.open_calls == MAX_OPEN_A_FLOW:
            self._close(stream.oldest, CallState.UNTRACKED)
        index: i64 = self._free
        if index:
            self._free = self._call(index).newer
        elif self._used < MAX_OPEN:
            index = self._used = self._used + 1
        else:
            index = MAX_OPEN + 1
        call: CallRow = self._call(index)
        clear(call)
        call.identifier, call.flow, call.peer, call.damaged = identifier, self._flow, self._peer, self._damaged
        call.request_frame, call.request_ns = self._frame, self._time_ns
        call.older, call.newer = stream.newest, 0
        if stream.newest:
            self._call(stream.newest).newer = index
        stream.newest, stream.oldest = index, stream.oldest or index
        stream.open_calls += 1
        return index

    def _answer(self, call: CallRow) -> i64:
        call.response_frame, call.response_ns = self._frame, self._time_ns
        call.damaged |= self._damaged
        return 0

    def _close(self, index: i64, state: i64) -> i64:
        if not index:
            return 0
        call: CallRow = self._call(index)
        stream: StreamRow = self._streams.at(call.flow)
        if call.older:
            self._call(call.older).newer = call.newer
        else:
            stream.oldest = call.newer
        if call.newer:
            self._call(call.newer).older = call.older
        else:
            stream.newest = call.older
        stream.open_calls -= 1
        stream.long_calls -= call.call_region
        call.state = 0 if call.response_frame else state
        if self.finished == self._done.shape[0]:
            self._grow()
        self._done[self.finished] = self._pool[index]
        self.finished += 1
        call.flow = 0
        if index <= MAX_OPEN:
            call.newer, self._free = self._free, index
        return 0

    def _grow(self) -> i64:
        self._ended = np.concatenate([self._ended, self._ended], dtype=CALL)
        self._done = self._ended
        return 0
