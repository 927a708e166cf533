"""Kernel: the latest replies that matched no call, kept in case the capture stored their calls after them."""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.kernel.rows import struct_type

if not cython.compiled:
    from rdmascope.kernel.native import Bytes, address, i64, part, put_bytes, size_of, whole

    EarlyRow: TypeAlias = Any

EARLY = struct_type(__file__, "Early")
KEPT: i64 = cython.declare(i64, 256)
MESSAGE_BYTES: i64 = cython.declare(i64, 512)
LATENESS_NS: i64 = cython.declare(i64, 10_000_000)


class EarlyReplies:
    def __init__(self) -> None:
        self._rows = np.zeros(KEPT, EARLY)
        self._storage = np.zeros(KEPT * MESSAGE_BYTES, np.uint8)
        self._messages = whole(self._storage)
        self._kept = 0

    def at(self, place: i64) -> EarlyRow:
        return address(self._rows[place])

    def keep(self, message: Bytes, caller: i64, identifier: i64, acked: i64, frame: i64, time_ns: i64) -> i64:
        place: i64 = self._kept % KEPT
        reply: EarlyRow = self.at(place)
        reply.caller, reply.identifier, reply.acked = caller, identifier, acked
        reply.frame, reply.time_ns, reply.size = frame, time_ns, min(size_of(message), MESSAGE_BYTES)
        self._kept += 1
        return put_bytes(self._messages, place * MESSAGE_BYTES, message, 0, reply.size)

    def is_recent(self, reply_ns: i64, call_ns: i64) -> cython.bint:
        return call_ns - reply_ns <= LATENESS_NS

    def covers(self, acked: i64, psn: i64) -> cython.bint:
        return acked > 0 and acked - 1 - psn & 0xFFFFFF < 0x10000

    def find(self, caller: i64, identifier: i64, psn: i64, time_ns: i64) -> i64:
        """The place of the oldest reply with this ID that followed the ACK of this PSN (of any, for -1); else -1.

        The ID alone proves nothing: a host uses it again as soon as a call from before the capture has its reply.
        """
        number: i64
        for number in range(max(0, self._kept - KEPT), self._kept):
            reply: EarlyRow = self.at(number % KEPT)
            named: cython.bint = reply.caller == caller and reply.identifier == identifier
            if named and self.is_recent(reply.time_ns, time_ns) and (psn < 0 or self.covers(reply.acked, psn)):
                return number % KEPT
        return -1

    def take(self, reply: EarlyRow, place: i64) -> Bytes:
        reply.caller = 0
        return part(self._messages, place * MESSAGE_BYTES, reply.size)
