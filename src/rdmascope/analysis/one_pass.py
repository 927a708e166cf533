"""One pass over a capture: every transport and every topic sees every batch, and then the rules judge."""

from collections.abc import Iterable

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
from rdmascope.pipeline import Stage
from rdmascope.reading import Decoding, decode_into
from rdmascope.topics.capture.quality import QualityTracker
from rdmascope.topics.listed import TOPICS

_Tracked = tuple[list[Decoded], list[Step]]


class Analysis:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._quality, self._followers = settings, QualityTracker(), followers(settings)
        self._trackers = [topic.tracker(settings) for topic in TOPICS if topic.tracker]
        if not settings.endless:
            self._trackers.append(FrameClock())

    def feed(self, decoded: Decoded) -> None:
        _take(self._record(self._track([decoded])))

    @property
    def stages(self) -> list[Stage]:
        """`feed`, for a pipeline."""
        return [
            Stage("topics", self._track),
            Stage("recording", self._record),
            Stage("following", _take),
            Stage("accounting", _take, in_order=False),
        ]

    def _track(self, batches: list[Decoded]) -> _Tracked:
        for decoded in batches:
            self._quality.observe(decoded)
        return batches, [step for decoded in batches for one in self._trackers if (step := one.observe(decoded))]

    def _record(self, tracked: _Tracked) -> list[Step]:
        batches, steps = tracked
        return steps + [step for decoded in batches for one in self._followers for step in one.observe(decoded)]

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
            _take(follower.flush())

    def _freeze(self, dropped: int | None, quirks: Iterable[Quirk], *, final: bool) -> Facts:
        self._flush()
        capture = self._quality.freeze(dropped, list(quirks))
        connections = numbered([follower.freeze(capture.last_ns if final else None) for follower in self._followers])
        for own in connections.transports:
            capture = own.sampling.counted_in(capture) if own.sampling else capture
        return Facts(self._settings, capture, connections, [tracker.freeze(final=final) for tracker in self._trackers])


def _take(steps: Iterable[Step]) -> list[Step]:
    """Returns what they put off."""
    return [later for step in steps if (later := step())]


def analyze(source: FileSource, decoding: Decoding, settings: Settings) -> Report:
    """Damage after the first packet ends the reading, and is the report's `damage`."""
    analysis = Analysis(settings)
    with UntilDamage(lambda: analysis.packets) as reading:
        decode_into(analysis.stages, source.batches(), decoding)
    return analysis.finish(source.dropped(), source.quirks(), reading.damage)
