"""One pass over a capture: every transport and every topic sees every batch, and then the rules judge."""

from collections.abc import Iterable, Iterator

from rdmascope.analysis.clock import FrameClock
from rdmascope.analysis.report import Report
from rdmascope.connections import followers
from rdmascope.connections.numbering import numbered
from rdmascope.decode.decoded import Decoded
from rdmascope.errors import UntilDamage
from rdmascope.facts.facts import Facts
from rdmascope.facts.followed import Step
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.formats.framer import Quirk
from rdmascope.reading import Decoding, decode_checked
from rdmascope.threads import read_ahead
from rdmascope.topics.capture.quality import QualityTracker
from rdmascope.topics.listed import TOPICS

SPARE_STEPS = 7  # a megabyte each; they keep the cores busy when three threads share two


class Analysis:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._quality, self._followers = settings, QualityTracker(), followers(settings)
        self._trackers = [topic.tracker(settings) for topic in TOPICS if topic.tracker]
        if not settings.endless:
            self._trackers.append(FrameClock())

    def feed(self, decoded: Decoded) -> None:
        for step in self.observe([decoded]):
            step()

    def observe(self, batches: Iterable[Decoded]) -> Iterator[Step]:
        """The first half of `feed`. Another thread may take the steps."""
        for decoded in batches:
            self._quality.observe(decoded)
            for tracker in self._trackers:
                tracker.observe(decoded)
            for follower in self._followers:
                yield from follower.observe(decoded)

    @property
    def packets(self) -> int:
        return self._quality.packets

    @property
    def load(self) -> int:
        """How many flows and exchanges it holds."""
        return sum(follower.load() for follower in self._followers)

    def snapshot(self, dropped: int | None = None) -> Facts:
        """What is known so far. Open gaps, NAKs and requests are not judged yet, and feeding may go on."""
        return self._freeze(dropped, (), final=False)

    def finish_idle(self, before_ns: int, now_ns: int) -> None:
        """Judges the connections that have been idle since then as if the capture ended now."""
        self._flush()
        for follower in self._followers:
            follower.finish_idle(before_ns, now_ns)

    def forget_idle(self, before_ns: int) -> None:
        """Drops them, with their findings."""
        self._flush()
        for follower in self._followers:
            follower.forget_idle(before_ns)

    def finish(
        self, dropped: int | None = None, quirks: Iterable[Quirk] = (), damage: Exception | None = None
    ) -> Report:
        return Report(self._freeze(dropped, quirks, final=True), damage)

    def _flush(self) -> None:
        for follower in self._followers:
            for step in follower.flush():
                step()

    def _freeze(self, dropped: int | None, quirks: Iterable[Quirk], *, final: bool) -> Facts:
        self._flush()
        capture = self._quality.freeze(dropped, list(quirks))
        connections = numbered([follower.freeze(capture.last_ns if final else None) for follower in self._followers])
        for own in connections.transports:
            capture = own.sampling.counted_in(capture) if own.sampling else capture
        return Facts(self._settings, capture, connections, [tracker.freeze(final=final) for tracker in self._trackers])


def analyze(source: FileSource, decoding: Decoding, settings: Settings) -> Report:
    """Damage after the first packet ends the reading, and is the report's `damage`."""
    analysis = Analysis(settings)
    with UntilDamage(lambda: analysis.packets) as reading:
        for step in read_ahead(analysis.observe(decode_checked(source.batches(), decoding)), SPARE_STEPS):
            step()
    return analysis.finish(source.dropped(), source.quirks(), reading.damage)
