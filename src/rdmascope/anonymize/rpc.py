"""Kernel: copy the skeleton of RPC over RDMA and NFS: lengths, operations, ranges and statuses.

Credentials, file handles, file names and attributes stay zero.
"""

import cython
import numpy as np
from cython import address

from rdmascope.kernel.rows import UPPER
from rdmascope.wire.upper import nfs

if not cython.compiled:
    from rdmascope.anonymize.scribe import Scribe
    from rdmascope.decode.upper.messages import ABSENT, locate_rpc_body, past_opaque, word, wrapping
    from rdmascope.kernel.native import IntArray, address, i64, size_of
    from rdmascope.kernel.rows import LayersRow, LayersTable, UpperRow, UpperTable
    from rdmascope.wire.upper.services import Part, Service

NFS: i64 = cython.declare(i64, nfs.PROGRAM)
XIDS: i64 = cython.declare(i64, 1 << 16)
GSS: i64 = cython.declare(i64, 6)


class RpcCopier:
    def __init__(self, scribe: Scribe) -> None:
        self._scribe = scribe
        self._xids: IntArray = np.full(XIDS, -1, np.int64)  # of recent calls
        self._scratch: UpperTable = np.zeros(1, UPPER)

    def copy(self, layers: LayersTable, labels: UpperTable) -> None:
        row: i64
        for row in range(layers.shape[0]):
            found: LayersRow = address(layers[row])
            label: UpperRow = address(labels[row])
            if label.service != Service.RPC or found.mad >= 0 or label.start <= 0:
                continue
            self._scribe.open(row, found.limit)
            xid: i64 = self._word(label.start)
            if label.part == Part.RPC_TRANSPORT:
                self._xids[xid & XIDS - 1] = xid
                self._transport(label.start)
            elif xid and self._xids[xid & XIDS - 1] == xid:  # a long call or reply, which travels as a READ or a WRITE
                self._message(label.start)

    def _word(self, at: i64) -> i64:
        return word(self._scribe.packet, at)

    def _opaque(self, at: i64) -> i64:
        """Keeps the length of counted bytes, and returns where they end."""
        if self._word(at) < 1 << 16:
            self._scribe.keep(at, 4)
        return past_opaque(self._scribe.packet, at)

    def _transport(self, at: i64) -> i64:
        kind: i64 = self._word(at + 12)
        if self._word(at + 4) > 0xFF and self._word(at + 4) != ABSENT:  # no version, so this is not RPC after all
            return 0
        self._scribe.keep(at, 20 if kind == 4 else 16)
        if self._word(at + 4) != 1 or kind > 1:
            return 0
        at += 16
        while self._word(at) == 1:
            self._scribe.keep(at, 8)
            at = self._segment(at + 8)
        if self._word(at):
            return 0
        at += 4
        while self._word(at) == 1:
            at = self._chunk(at)
        if self._word(at) or self._word(at + 4) > 1:
            return 0
        at = self._chunk(at + 4) if self._word(at + 4) else at + 8
        return 0 if kind else self._message(at)

    def _chunk(self, at: i64) -> i64:
        self._scribe.keep(at, 8)
        end: i64 = at + 8 + 16 * self._word(at + 4)
        at += 8
        while at < min(end, size_of(self._scribe.packet)):
            at = self._segment(at)
        return end

    def _segment(self, at: i64) -> i64:
        self._scribe.keep(at + 4, 4)
        self._scribe.region(at + 8, at, True)
        return at + 16

    def _message(self, at: i64) -> i64:
        direction: i64 = self._word(at + 4)
        third: i64 = self._word(at + 8)  # a call's version, or a reply's status
        if direction > 1 or (third != ABSENT and (third > 1 if direction else third != 2)):
            return 0
        return self._reply(at) if direction else self._call(at)

    def _call(self, at: i64) -> i64:
        self._scribe.keep(at, 28)
        if self._word(at + 24) == GSS:  # its version, procedure, sequence number and kind of protection
            self._scribe.keep(at + 32, 16)
        verifier: i64 = self._opaque(at + 28)
        self._scribe.keep(verifier, 4)
        arguments: i64 = self._opaque(verifier + 4) + wrapping(self._scribe.packet, at)
        if self._word(at + 12) != NFS:
            return 0
        if self._word(at + 16) == 3 and self._word(at + 20) in (6, 7):  # READ and WRITE: the offset and the count
            return self._scribe.keep(self._opaque(arguments), 12)
        row: UpperRow = address(self._scratch[0])
        locate_rpc_body(self._scribe.packet, at, row)
        return self._compound(arguments, row.body) if row.body_part == Part.NFS4_OPERATION else 0

    def _compound(self, at: i64, main: i64) -> i64:
        """The operations before the main one are the few that messages.py steps over."""
        at = self._opaque(at)
        self._scribe.keep(at, 8)
        at += 8
        while at < main:
            self._scribe.keep(at, 4)
            operation: i64 = self._word(at)
            if operation == 22:  # PUTFH
                at = self._opaque(at + 4)
            elif operation == 9:  # GETATTR
                self._scribe.keep(at + 4, 4)
                at += 8 + 4 * self._word(at + 4)
            else:
                at += 36 if operation == 53 else 4
        self._scribe.keep(main, 4)
        if self._word(main) in (25, 38, 68):  # READ, WRITE and READ_PLUS, after their state ID
            self._scribe.keep(main + 20, 16 if self._word(main) == 38 else 12)
        return 0

    def _reply(self, at: i64) -> i64:
        self._scribe.keep(at, 16)
        if self._word(at + 8):
            return 0
        outcome: i64 = self._opaque(at + 16)
        self._scribe.keep(outcome, 4)
        # A reply does not name its program, so a result is kept only if it could be one of NFS's statuses.
        status: i64 = outcome + 4
        while status <= outcome + (12 if self._word(at + 12) == GSS else 4):
            if self._word(status) < 100 or 10_000 < self._word(status) < 10_200:
                self._scribe.keep(status, 4)
            status += 8
        return 0
