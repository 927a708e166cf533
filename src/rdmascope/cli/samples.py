"""For the commands that need every packet, and so cannot use sFlow's samples."""

from collections.abc import Iterable, Iterator

from rdmascope.cli.streams import warn
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.sflow.samples import PassedOver


def telling_of_samples(batches: Iterable[Decoded]) -> Iterator[Decoded]:
    passed = PassedOver()
    yield from passed.counting(batches)
    if passed.datagrams:
        warn(passed.words)
