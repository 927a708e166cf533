"""Keeps the first frames that prove iWARP."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rdmascope.decode.decoded import Decoded
from rdmascope.facts.flows import Dialect
from rdmascope.facts.followed import Followed, Step
from rdmascope.facts.settings import Settings
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.transports.iwarp.sighting import sightings
from rdmascope.wire.fabric import HOLDS_TCP

DIALECT = Dialect("tcp.dstport", "tcp.srcport", "tcp.seq_raw")
ENOUGH_PDUS = 3  # of one connection, where its greeting was not captured


class IwarpFollower:
    def __init__(self, settings: Settings, first_serial: int) -> None:
        self.frames: list[int] = []
        self._suspects: dict[int, list[int]] = defaultdict(list)

    def observe(self, decoded: Decoded) -> Iterator[Step]:
        if decoded.contents & HOLDS_TCP and len(self.frames) < FRAMES_KEPT:
            for frame, connection, greeting in sightings(decoded.batch.data, decoded.batch.frames, decoded.layers):
                suspects = self._suspects[connection]
                suspects.append(frame)
                if greeting or len(suspects) >= ENOUGH_PDUS:
                    self.frames += suspects
                    suspects.clear()
                if len(self.frames) >= FRAMES_KEPT:
                    break
            self.frames.sort()
        return iter(())

    def watching(self, batches: Iterable[Decoded]) -> Iterator[Decoded]:
        for decoded in batches:
            self.observe(decoded)
            yield decoded

    def flush(self) -> Iterator[Step]:
        return iter(())

    def finish_idle(self, before_ns: int, now_ns: int) -> None:
        """It holds no connections."""

    def forget_idle(self, before_ns: int) -> None:
        """It holds no connections."""

    def load(self) -> int:
        return 0

    def freeze(self, end_ns: int | None) -> Followed:
        return Followed(DIALECT, undecoded=tuple(self.frames))
