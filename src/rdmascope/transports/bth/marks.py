"""The small numbers in a `Record` (records.pxd)."""

from enum import IntEnum

from rdmascope.wire.opcodes import Opcode

FASTEST_TIMER = 8_000  # nanoseconds: timeout 1
# After this many packets of a key with hardly a copy, the search for copies is not worth its time.
COPY_SAMPLE = 256
FEW_KEYS = 4096  # their rows stay in the cache. With more, kernels look ahead and prefetch


class Flag(IntEnum):
    ACK_REQUEST = 1
    BAD_ICRC = 1 << 1
    SHORT = 1 << 2  # shorter on the wire than its length field says
    CE = 1 << 3  # congestion experienced, or FECN
    BECN = 1 << 4
    NOT_ECT = 1 << 5
    REPEAT = 1 << 6  # the same packet passed a moment ago
    MAD = 1 << 7
    HANDSHAKE = 1 << 8  # a CM message, or TCP text that may name a QP
    PARTIAL = 1 << 9  # its extension headers are cut off, or its length is impossible
    TRIMMED = 1 << 10  # set by tracking: short, and in another class than its flow's other packets
    DC = 1 << 11  # its opcode is RD's
    OTHER_PORT = 1 << 12  # in place of BAD_ICRC: that fits another UDP source port, which the record then has


RARE_FLAGS = Flag.BAD_ICRC | Flag.OTHER_PORT | Flag.SHORT | Flag.TRIMMED | Flag.CE | Flag.BECN
DOUBTFUL_FLAGS = Flag.BAD_ICRC | Flag.TRIMMED | Flag.PARTIAL  # such a packet's fields prove nothing


class Shape(IntEnum):
    """The bits that hold a packet's `Role`, and those for its place in its message."""

    ROLE = 15
    FIRST = 16
    LAST = 32


def shape_of(opcode: Opcode) -> int:
    return opcode.role | Shape.FIRST * opcode.first | Shape.LAST * opcode.last


class Disposition(IntEnum):
    """What tracking made of a packet."""

    NEW = 0
    RESENT = 1
    COPY = 2  # the capture made it
    UNTRACKED = 3
    NEW_USE = 4  # never stored: the packet opens a new connection on an old QPN


class Ask(IntEnum):
    """What a flow needs done before it takes a packet. For each packet it asks in this order, and once."""

    IN_LANE = -1  # never asked: it says that other hosts' packets may be taken at the same time
    TAKEN = 0
    NEW_KEY = 1
    CM_MESSAGE = 2
    FIRST_PACKET = 3
    REUSE = 4
    UNEXPECTED_RESPONSE = 5
    UNPAIRED_RESPONSE = 6
    TURN = 7  # only in a lane: to be taken after all earlier packets


class SentState(IntEnum):
    DAMAGED = 1  # its last copy had a bad ICRC, or was cut short
    SKIPPED = 2  # the latest resend passed over it
    DISORDERED = 4  # it came late, or overtook one that did
    UNWATCHED = 8  # responses to it may have passed unmatched
    ASKS_FOR_ACK = 16
    FILLED = 32  # it filled a gap


class Sending(IntEnum):
    """What the IP identification says of a packet that fills a gap."""

    UNKNOWN = 0
    FIRST = 1  # it left before those that it follows
    AGAIN = 2


class Region(IntEnum):
    """Where each table of the recorder's shortcut starts. In one piece, they take one register."""

    PATTERNS = 0  # 64 bytes each, by the low 12 bits of the key
    MASKS = 4096 * 64  # likewise, by where the BTH stands
    PLACES = MASKS + 128 * 64  # of the patterns: 2 bytes each, by their digest
    END = PLACES + 2 * 32_768
