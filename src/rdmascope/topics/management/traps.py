"""The traps that the subnet's ports sent, and the notices that the SA passed on."""

from dataclasses import dataclass, field

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.kernel.rows import Table
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.topics.management.tally import MAX_GROUPS
from rdmascope.wire.mad.names import Method
from rdmascope.wire.mad.notice import SUBNET_CLASSES, notice_in, notice_words

LINK_TRAPS = range(128, 132)
KEY_TRAPS = range(256, 260)


@dataclass(slots=True)
class Trap:
    """One trap number from one issuer and port. Repeats of a trap that is not yet repressed count once."""

    number: int
    issuer: int  # a LID
    words: str  # of the first
    sent: int = 0
    reported: int = 0  # the SA tells each subscriber, so these may be the same events again
    frames: list[int] = field(default_factory=list)

    @property
    def count(self) -> int:
        return self.sent or self.reported


class Traps:
    """Only the link and key traps. The others are a subnet's ordinary news."""

    def __init__(self) -> None:
        self.groups: dict[tuple[int, int, int], Trap] = {}
        self.ungrouped = 0  # past MAX_GROUPS

    def add(self, decoded: Decoded, mads: Table) -> None:
        """Takes the traps and reports that opened a transaction."""
        decoded = decoded.take(mads["row"])
        wanted = ("notice.trapnumberdeviceid", "notice.issuerlid", "trap.portno", "notice.isgeneric", "mad.mgmtclass")
        numbers, issuers, ports, generic, classes = (
            column.values.view(np.int64) * column.valid for column in map(decoded.column, wanted)
        )
        severe = np.isin(numbers, (*LINK_TRAPS, *KEY_TRAPS)) & np.isin(classes, SUBNET_CLASSES) & (generic > 0)
        table = np.stack([np.arange(len(mads)), numbers, issuers, ports, mads["method"], mads["frame"]], axis=1)
        for row, number, issuer, port, method, frame in table[severe].tolist():
            trap = self.groups.get((number, issuer, port))
            if trap is None:
                if len(self.groups) >= MAX_GROUPS:
                    self.ungrouped += 1
                    continue
                notice = notice_in(decoded.batch.packet(row)[decoded.layers["mad"][row] : decoded.layers["limit"][row]])
                assert notice is not None
                words = notice_words(notice, int(classes[row]))
                trap = self.groups[number, issuer, port] = Trap(number, issuer, words)
            trap.sent += method == Method.TRAP
            trap.reported += method == Method.REPORT
            if len(trap.frames) < FRAMES_KEPT:
                trap.frames.append(frame)
