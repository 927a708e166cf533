"""The CPU seconds of each stage of `analyze`, run in one thread, as JSON: `stages.py FILE`."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")


class Stopwatch:
    """Time goes to the innermost stage."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self._stage, self._since = "start-up", 0.0

    def switch(self, stage: str) -> str:
        before, now = self._stage, time.process_time()
        self.seconds[before] += now - self._since
        self._stage, self._since = stage, now
        return before

    def timed(self, stage: str, work: Callable[..., _Item]) -> Callable[..., _Item]:
        def timed_work(*arguments: object) -> _Item:
            outer = self.switch(stage)
            result = work(*arguments)
            self.switch(outer)
            return result

        return timed_work


class TimedCrew:
    """Takes in turn the tasks that a full crew would take side by side, and notes the longest of each block."""

    size = 4

    def __init__(self, watch: Stopwatch) -> None:
        self._watch, self.longest = watch, 0.0

    def run(self, tasks: Sequence[Callable[[], _Item]]) -> list[_Item]:
        results, times = [], []
        for task in tasks:
            started = time.process_time()
            results.append(self._watch.timed("lanes", task)())
            times.append(time.process_time() - started)
        self.longest += max(times)
        return results


def main(path: str) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    bytes(16 << 20)  # as the command does, so that glibc keeps freed buffers
    from rdmascope import reading
    from rdmascope.analysis.one_pass import Analysis
    from rdmascope.facts.settings import Settings
    from rdmascope.files.source import FileSource
    from rdmascope.pipeline import Stage, run_pipeline
    from rdmascope.threads import limit_threads
    from rdmascope.transports.bth import dispatch

    def run_timed(items: Iterable[object], stages: Sequence[Stage]) -> None:
        watch.switch("reading")
        run_pipeline(items, [stage._replace(work=watch.timed(stage.name, stage.work)) for stage in stages])

    limit_threads(1)
    crew = TimedCrew(watch := Stopwatch())
    dispatch.Crew, reading.run_pipeline = lambda: crew, run_timed
    analysis = Analysis(Settings())
    reading.decode_into(analysis.stages, FileSource([path]).batches(), reading.Decoding())
    watch.switch("judging")
    analysis.finish()
    watch.switch("")
    print(json.dumps({"stages": watch.seconds, "longest of the crew": crew.longest}))


if __name__ == "__main__":
    main(sys.argv[1])
