"""The CPU seconds of each stage of `analyze`, run in one thread, as JSON: `stages.py FILE`."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")


class Stopwatch:
    """Stages pull from one another, so time goes to the innermost."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self._stage, self._since = "start-up", 0.0

    def switch(self, stage: str) -> str:
        before, now = self._stage, time.process_time()
        self.seconds[before] += now - self._since
        self._stage, self._since = stage, now
        return before

    def timed(self, stage: str, items: Iterable[_Item]) -> Iterator[_Item]:
        outer = self.switch(stage)
        for item in items:
            self.switch(outer)
            yield item
            outer = self.switch(stage)
        self.switch(outer)


class TimedCrew:
    """Takes in turn the tasks that a full crew would take side by side, and notes the longest of each block."""

    size = 4

    def __init__(self, watch: Stopwatch) -> None:
        self._watch, self.longest = watch, 0.0

    def run(self, tasks: Sequence[Callable[[], _Item]]) -> list[_Item]:
        results, times = [], []
        for task in tasks:
            started, outer = time.process_time(), self._watch.switch("lanes" if results else "accounting")
            results.append(task())
            self._watch.switch(outer)
            times.append(time.process_time() - started)
        self.longest += max(times)
        return results


def main(path: str) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    bytes(16 << 20)  # as the command does, so that glibc keeps freed buffers
    from rdmascope.analysis.one_pass import Analysis
    from rdmascope.batch import Batch
    from rdmascope.decode.decoded import Decoded
    from rdmascope.decode.iwarp.streams import Streams
    from rdmascope.decode.upper.services import Services
    from rdmascope.facts.settings import Settings
    from rdmascope.files.source import FileSource
    from rdmascope.threads import limit_threads
    from rdmascope.transports.bth import dispatch

    def checked(batch: Batch) -> Decoded:
        decoded = Decoded(batch)
        decoded.check_icrcs()
        return decoded

    limit_threads(1)
    crew = TimedCrew(watch := Stopwatch())
    dispatch.Crew = lambda: crew
    analysis = Analysis(Settings())
    watch.switch("sorting and pairing")
    decoded = watch.timed("decoding", map(checked, watch.timed("reading", FileSource([path]).batches())))
    labelled = watch.timed("labelling", Services().labelled(Streams().framed(decoded)))
    for step in watch.timed("recording", analysis.observe(labelled)):
        step()
    watch.switch("judging")
    analysis.finish()
    watch.switch("")
    print(json.dumps({"stages": watch.seconds, "longest of the crew": crew.longest}))


if __name__ == "__main__":
    main(sys.argv[1])
