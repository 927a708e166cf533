"""What can be noticed about a stream of packets."""

from enum import IntEnum, auto


class Seen(IntEnum):
    """The comments say what `Evidence.total` sums."""

    # Of single packets.
    BAD_ICRC = 0
    SHORT = auto()
    TRIMMED = auto()
    CE = auto()
    BECN = auto()
    CNP = auto()
    COPY = auto()
    OTHER_PORT = auto()  # its bad ICRC fits another UDP source port, which is the example
    # Of a message's form.
    OPCODE_OUT_OF_ORDER = auto()
    WRONG_LENGTH = auto()
    OVERLAP = auto()
    # Of gaps that were never filled; PSNs.
    MISSED = auto()  # the peer acknowledged them, or the requester did not ask again
    PROBABLY_MISSED = auto()
    UC_GAP = auto()
    MISSED_RESPONSES = auto()  # those of MISSED that are READ or atomic responses
    # Of recovery; nanoseconds lost.
    LOST_BEFORE_TAP = auto()
    LOST_AFTER_TAP = auto()
    LOST_SOMEWHERE = auto()
    RESENT_WITHOUT_NAK = auto()
    DAMAGE_NAKED = auto()
    LATE_NAKED = auto()
    TIMEOUT = auto()
    SPURIOUS_TIMEOUT = auto()
    ACK_LOST = auto()
    RESPONSE_LOST = auto()
    RNR = auto()
    # Others.
    LATE = auto()
    REFILLED = auto()  # gaps that resends filled; PSNs
    MAYBE_LATE = auto()  # of LOST_AFTER_TAP: had it only been late, nothing would have shown that
    DUPLICATE = auto()
    LIVELOCK = auto()
    DAMAGE_ACKED = auto()
    STRAY_ACK = auto()
    INVALID_REQUEST = auto()
    REMOTE_ACCESS = auto()
    REMOTE_OPERATION = auto()
    BEYOND_MEMORY = auto()  # a packet older than the window that is kept
    # Of iWARP.
    MPA_REJECTED = auto()
    MPA_UNANSWERED = auto()
    TERMINATE = auto()
    RESET = auto()  # bytes that were still unacknowledged
    ZERO_WINDOW = auto()  # nanoseconds
    UNFRAMED = auto()  # bytes


LOSSES = (Seen.LOST_BEFORE_TAP, Seen.LOST_AFTER_TAP, Seen.LOST_SOMEWHERE, Seen.RESENT_WITHOUT_NAK)
