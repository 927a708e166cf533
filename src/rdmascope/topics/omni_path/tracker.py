"""Counts the receive errors that an Omni-Path adapter flagged."""

import copy
from dataclasses import dataclass, field

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.facts.facts import TopicFacts
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.wire.fabric import Fabric
from rdmascope.wire.opa import RHF, RHF_ERRORS, receive_error_words


@dataclass(slots=True, eq=False)
class Flagged:
    count: int = 0
    frames: list[int] = field(default_factory=list)

    def add(self, frames: Ints) -> None:
        self.count += len(frames)
        self.frames = sorted(self.frames + frames[:FRAMES_KEPT].tolist())[:FRAMES_KEPT]


@dataclass(frozen=True, eq=False)
class ReceiveErrors(TopicFacts):
    received: int
    flagged: int  # packets with any error
    errors: dict[str, Flagged]  # by the error, in words


class OmniPathTracker:
    def __init__(self) -> None:
        self.received = 0
        self.flagged = 0
        self.errors: dict[str, Flagged] = {}

    def observe(self, decoded: Decoded) -> None:
        if not decoded.contents & (1 << Fabric.OPA_9B | 1 << Fabric.OPA_16B):
            return
        receive_types = decoded.column(f"{RHF.name}.rcvtype")
        self.received += int(np.count_nonzero(receive_types.valid))
        errors = decoded.column(f"{RHF.name}.errors")
        rows = np.flatnonzero(errors.valid & (errors.values > 0))
        if not len(rows):
            return
        self.flagged += len(rows)
        flagged = decoded.take(rows)
        frames, receive_type = flagged.batch.frames["number"], receive_types.values[rows]
        cases = {words: flagged.column(f"{RHF.name}.{name}").values > 0 for name, words in RHF_ERRORS.items()}
        codes = flagged.column(f"{RHF.name}.rcvtypeerr").values
        for pair in np.unique((receive_type << 3 | codes)[codes > 0]).tolist():
            cases[receive_error_words(*divmod(pair, 8))] = receive_type << 3 | codes == pair
        for words, found in cases.items():
            if found.any():
                self.errors.setdefault(words, Flagged()).add(frames[found])

    def freeze(self, *, final: bool) -> ReceiveErrors:
        return ReceiveErrors(self.received, self.flagged, copy.deepcopy(self.errors))
