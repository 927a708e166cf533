"""Several files as one capture: their order, and the tests that they are pieces of one capture and not several."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.errors import RdmascopeError
from rdmascope.files.streams import FilePath, name_of
from rdmascope.kernel.rows import Table
from rdmascope.units import duration
from rdmascope.wire.opcodes import OPCODES, RESPONSE_ROLES

# A capture from several queues stores its packets this far out of order, also across the end of a piece.
DISORDER_NS = 10_000_000
HEAD_PACKETS = 512
FEWEST_SHARED = 8
_COMPARED_BYTES = 32  # from the BTH on
_RESPONSES = [code for code, opcode in OPCODES.items() if opcode.role in RESPONSE_ROLES]


class Piece(NamedTuple):
    path: FilePath
    first_ns: int | None = None  # None for a pipe, and for a file that gives no packet
    packets: frozenset[bytes] = frozenset()  # the fixed parts of its first RDMA packets
    responses: frozenset[bytes] = frozenset()  # those among them that answer a request

    @classmethod
    def opening_with(cls, path: FilePath, batch: Batch) -> "Piece":
        decoded = Decoded(batch.take(np.arange(min(len(batch), HEAD_PACKETS))))
        rows = np.flatnonzero(decoded.layers["bth"] >= 0)
        digests = np.array([_digest(decoded, row) for row in rows.tolist()], object)
        answering = np.isin(decoded.opcodes[rows], _RESPONSES)
        return cls(path, int(batch.frames["time_ns"][0]), frozenset(digests), frozenset(digests[answering]))


def _digest(decoded: Decoded, row: int) -> bytes:
    """Of what no hop changes. The IP identification tells a resend from its first copy, where the sender counts it."""
    packet, ip, bth = decoded.batch.packet(row), int(decoded.layers["ip"][row]), int(decoded.layers["bth"][row])
    route = packet[ip + 4 : ip + 6] + packet[ip + 12 : ip + 20] if ip >= 0 else b""
    return route + packet[bth : bth + 4] + packet[bth + 5 : bth + _COMPARED_BYTES]


def in_time_order(pieces: Sequence[Piece]) -> list[Piece]:
    """Files that give no packet come last, so that one which cannot be read costs none of the others."""
    return sorted(pieces, key=lambda piece: (piece.first_ns is None, piece.first_ns or 0))


def refuse_same_packets(one: Piece, other: Piece) -> None:
    """The clocks of two hosts may differ by more than their captures last."""
    shared = len(one.packets & other.packets)
    most = 2 * shared > max(len(one.packets), len(other.packets))
    if most and shared >= FEWEST_SHARED and one.responses & other.responses:
        raise _not_pieces(one, other, "hold the same packets")


def refuse_overlap(earlier: Piece, reached_ns: int, later: Piece) -> None:
    if earlier.first_ns is not None and later.first_ns is not None:
        overlap_ns = reached_ns - later.first_ns
        if overlap_ns > min(DISORDER_NS, abs(later.first_ns - earlier.first_ns)):
            raise _not_pieces(earlier, later, f"overlap in time, by {duration(overlap_ns)} or more")


def reached_ns(frames: Table) -> int:
    """The time at the end of a batch. One wild time stamp does not move it."""
    last = np.sort(frames["time_ns"][-3:])
    return int(last[len(last) // 2])


def _not_pieces(one: Piece, other: Piece, why: str) -> RdmascopeError:
    return RdmascopeError(
        f"{name_of(one.path)} and {name_of(other.path)} {why}, so they are not pieces of one capture. "
        "Compare captures of the same traffic with `rdmascope correlate`, or judge each file with `analyze --each`"
    )
