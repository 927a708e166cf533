"""Kernel: find the SMB2 headers in a flow of SMB Direct fragments, and read them into a `Call` (records.pxd)."""

import cython

from rdmascope.topics.calls.records import PUT_OFF, SMB_MARK

if not cython.compiled:
    from rdmascope.kernel.native import Bytes, be32, i64, le16, le32, part, rest, size_of, u8, wrapped
    from rdmascope.topics.calls.records import CallRow
    from rdmascope.topics.calls.streams import StreamRow, Streams

CREATE_COMMAND: i64 = cython.declare(i64, 5)
READ_COMMAND, WRITE_COMMAND, CANCEL_COMMAND = 8, 9, 12
IOCTL_COMMAND: i64 = cython.declare(i64, 11)
PENDING: i64 = cython.declare(i64, 0x103)
AS_SMB: i64 = cython.declare(i64, SMB_MARK)
MAY_WAIT: i64 = cython.declare(i64, PUT_OFF)
SIGNATURE: i64 = cython.declare(i64, 0x534D42)  # "SMB", after a byte that tells the form
PLAIN: i64 = cython.declare(i64, 0xFE534D42)

SHORTEST: i64 = cython.declare(i64, 32)  # bytes of a header, up to the end of its MessageId
LONGEST: i64 = cython.declare(i64, 640)  # a read or a write, and 32 descriptors of memory


def message_id(header: Bytes) -> i64:
    """Without its top two bits, which only a notice from the server has."""
    return (le32(header, 28) & 0x3FFFFFFF) << 32 | le32(header, 24)


def read_smb_request(call: CallRow, header: Bytes) -> i64:
    command: i64 = le16(header, 12)
    call.operation = AS_SMB | command << 36
    if command not in (READ_COMMAND, WRITE_COMMAND):
        call.size = 0
        return 0
    if size_of(header) >= 80:
        call.position = wrapped(le32(header, 76) << 32 | le32(header, 72))
    if size_of(header) >= 72 and (command == READ_COMMAND or le32(header, 68)):
        call.size = le32(header, 68)
    elif size_of(header) >= 104:  # a write that the server is to fetch has its length further on
        call.size = le32(header, 100) if le32(header, 96) else 0
    return 0


def descriptors_field(header: Bytes) -> i64:
    """Where a read or a write states the offset and the size of its descriptors of memory, or zero."""
    command: i64 = le16(header, 12)
    channel: i64 = 100 if command == READ_COMMAND else 96
    if command not in (READ_COMMAND, WRITE_COMMAND) or size_of(header) < 112 or le32(header, channel) not in (1, 2):
        return 0
    return channel + 8


def read_smb_reply(call: CallRow, header: Bytes) -> cython.bint:
    """Whether it is the final one. An interim reply only says that the server has put the call off."""
    if not (u8(header, 16) & 2 and le32(header, 8) == PENDING):
        call.status, call.credits = le32(header, 8), le16(header, 14) + max(call.credits, 0)
        return True
    call.credits = le16(header, 14)
    # These then wait for another client, or for a pipe, and not for the disk.
    command: i64 = call.operation >> 36 & 0xFFFF
    from_pipe: cython.bint = command == READ_COMMAND and not call.regions and not call.position
    if from_pipe or command in (CREATE_COMMAND, IOCTL_COMMAND):
        call.operation |= MAY_WAIT
    return False


class SmbHeaders:
    """`enter` a packet of a Send, and then read `header` for as long as `advance` finds one.

    A header that may have been missed is noted in the stream, so that no call counts as unanswered for want of it.
    """

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self.sealed = self.first_sealed = 0  # encrypted or compressed messages, and the frame of the first
        self.fresh = False  # otherwise `advance` gave this header before, with fewer bytes

    def enter(self, flow: i64, frame: i64, payload: Bytes, length: i64, first: cython.bint) -> i64:
        """`payload` is what was captured of `length` bytes."""
        stream: StreamRow = self._streams.at(flow)
        self._flow, self._frame = flow, frame
        skipped: i64 = self._open_fragment(stream, payload, length) if first else 0
        count: i64 = min(length - skipped, stream.fragment_left)
        payload = rest(payload, skipped)
        self._piece = part(payload, 0, min(size_of(payload), count))
        self._start = stream.message_at
        self._end = stream.message_at = stream.message_at + count
        stream.fragment_left -= count
        stream.message_left -= count
        return 0

    def advance(self) -> cython.bint:
        stream: StreamRow = self._streams.at(self._flow)
        while stream.in_chain and stream.header_at + stream.gathered < self._end:
            at: i64 = stream.header_at + stream.gathered - self._start
            if not 0 <= at < size_of(self._piece):
                self._step(stream)
                continue
            before: i64 = stream.gathered
            count: i64 = min(LONGEST - before, size_of(self._piece) - at)
            self._streams.gather(stream, part(self._piece, at, count))
            header: Bytes = self._streams.message_of(stream)
            if size_of(header) >= 4 and be32(header, 0) != PLAIN:
                if be32(header, 0) & 0xFFFFFF == SIGNATURE and u8(header, 0) in (0xFC, 0xFD):
                    self.sealed, self.first_sealed = self.sealed + 1, self.first_sealed or self._frame
                self._lose(stream)
            elif size_of(header) >= SHORTEST:
                self.fresh = before < SHORTEST
                stream.chained = le32(header, 20)
                size: i64 = min(LONGEST, stream.chained or LONGEST, self._end + stream.message_left - stream.header_at)
                if size_of(header) >= size:
                    self._step(stream)
                self.header = part(header, 0, min(size_of(header), max(size, SHORTEST)))
                return True
        return False

    def _open_fragment(self, stream: StreamRow, payload: Bytes, length: i64) -> i64:
        """Returns where its data starts."""
        stream.fragment_left = 0
        if size_of(payload) < 20:
            return self._lose(stream) if length > 20 else 0
        start: i64 = le32(payload, 12)
        size: i64 = le32(payload, 16)
        if not size:  # it only grants credits
            return 0
        if not 20 <= start <= length:
            return self._lose(stream)
        if stream.message_left != size + le32(payload, 8):  # or it is the next of a message
            if stream.in_chain and (stream.gathered < SHORTEST or stream.chained):
                self._lose(stream)
            stream.message_at = stream.header_at = stream.gathered = 0
            stream.message_left, stream.in_chain = size + le32(payload, 8), 1
        stream.fragment_left = size
        return start

    def _step(self, stream: StreamRow) -> i64:
        """On to the message's next header, if it has one."""
        if stream.gathered < SHORTEST or 0 < stream.chained < 64:
            return self._lose(stream)
        stream.header_at += stream.chained
        stream.in_chain, stream.gathered = stream.chained > 0, 0
        return 0

    def _lose(self, stream: StreamRow) -> i64:
        stream.in_chain, stream.gathered, stream.unread_frame = 0, 0, self._frame
        return 0
