from rdmascope.decode.decoded import Decoded
from rdmascope.track.settings import Settings


class OmniPathTracker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def observe(self, decoded: Decoded) -> None:
        """Called for every batch, in order."""

    def finish(self) -> None:
        """Called once, when input ends."""
