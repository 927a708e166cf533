"""One pass over a capture: every tracker sees every batch, and then the rules judge."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rdmascope.analysis.report import Report
from rdmascope.decode.decoded import Decoded
from rdmascope.errors import CaptureError
from rdmascope.facts.facts import Facts
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.formats.framer import Quirk
from rdmascope.reading import Decoding, decode
from rdmascope.tally.timeline import Timeline
from rdmascope.threads import read_ahead
from rdmascope.topics.calls.tracker import UpperTracker
from rdmascope.topics.capture.quality import QualityTracker
from rdmascope.topics.congestion.pauses import PauseTracker
from rdmascope.topics.management.tracker import ManagementTracker
from rdmascope.topics.omni_path.tracker import OmniPathTracker
from rdmascope.topics.priority.bursts import BurstTracker
from rdmascope.transports.bth.blocks import Block, Blocks
from rdmascope.transports.bth.congestion import CongestionTracker
from rdmascope.transports.bth.follower import ConnectionTracker, Watcher

SPARE_BLOCKS = 7  # a megabyte each; they keep the cores busy when three threads share two


class Analysis:
    def __init__(self, settings: Settings, watchers: Iterable[Watcher] = ()) -> None:
        quality, timeline = QualityTracker(), Timeline()
        congestion = CongestionTracker(timeline)
        self._facts = facts = Facts(
            settings,
            quality,
            ConnectionTracker(settings, congestion.watch, watchers),
            ManagementTracker(settings),
            OmniPathTracker(settings),
            UpperTracker(settings),
            PauseTracker(settings, quality, timeline),
            BurstTracker(settings, quality),
            congestion,
        )
        self._others = (facts.management, facts.omni_path, facts.upper, facts.pauses, facts.bursts)
        self._blocks = Blocks()

    def feed(self, decoded: Decoded) -> None:
        self.follow(self.observe([decoded]))

    def observe(self, batches: Iterable[Decoded]) -> Iterator[Block]:
        """The first half of `feed`. Each half may have a thread: they share only the keys and the locked timeline."""
        for decoded in batches:
            for tracker in (self._facts.quality, *self._others):
                tracker.observe(decoded)
            yield from self._blocks.add(decoded)

    def follow(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            self._facts.transport.follow(block)

    @property
    def packets(self) -> int:
        return self._facts.quality.packets

    def snapshot(self, dropped: int | None = None) -> Report:
        """What is known so far. Open gaps, NAKs and requests are not judged yet, and feeding may go on."""
        self.follow(self._blocks.flush())
        self._facts.quality.dropped = dropped
        report = Report(replace(self._facts))
        _ = report.connections, report.totals, report.capture  # read now, as the trackers will move on
        return report

    def forget_before(self, time_ns: int) -> None:
        """Drops the connections that have been idle since then, with their findings."""
        self.follow(self._blocks.flush())
        self._blocks.forget(self._facts.transport.forget_before(time_ns))

    def finish(
        self, dropped: int | None = None, quirks: Iterable[Quirk] = (), damage: Exception | None = None
    ) -> Report:
        quality = self._facts.quality
        quality.dropped, quality.quirks = dropped, list(quirks)
        self.follow(self._blocks.flush())
        self._facts.transport.finish(quality.last_ns)
        for tracker in self._others:
            tracker.finish()
        return Report(self._facts, damage)


def analyze(source: FileSource, decoding: Decoding, settings: Settings, watchers: Iterable[Watcher] = ()) -> Report:
    """Damage after the first packet ends the reading, and is the report's `damage`."""
    analysis = Analysis(settings, watchers)
    damage = None
    try:
        decoded = read_ahead(decode(source.batches(), decoding))
        analysis.follow(read_ahead(analysis.observe(decoded), SPARE_BLOCKS))
    except CaptureError as error:
        if not analysis.packets:
            raise
        damage = error
    return analysis.finish(source.dropped(), source.quirks(), damage)
