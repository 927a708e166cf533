from rdmascope.decode.decoded import Decoded
from rdmascope.track.settings import Settings


class UpperTracker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.iwarp_frames: list[int] = []  # the first few frames that prove iWARP

    def observe(self, decoded: Decoded) -> None:
        """Called for every batch, in order."""

    def finish(self) -> None:
        """Called once, when input ends."""

    def protocol(self, source: str, destination: str, qpn: int, frame: int) -> str | None:
        """What the half with these addresses and this destination QPN carries, from this frame on."""
        return None
