"""From a source to decoded batches: the one path that every command and the Python API take."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

from rdmascope.batch import Batch
from rdmascope.decode.catalog import Entry, needs_streams, upper_anchors
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.iwarp.streams import Streams
from rdmascope.decode.labels import INFINIBAND_ONLY
from rdmascope.decode.upper.services import DecodeAs, Services
from rdmascope.pipeline import Stage, run_pipeline
from rdmascope.threads import in_parallel
from rdmascope.wire.numbers import ROCE_PORT

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Decoding(NamedTuple):
    """What the packets cannot tell by themselves."""

    roce_port: int = ROCE_PORT
    decode_as: tuple[DecodeAs, ...] = ()


def decode(
    batches: Iterable[Batch],
    decoding: Decoding,
    fields: Iterable[Entry] | None = None,
    services: Services | None = None,
) -> Iterator[Decoded]:
    """`fields` names all that will be read, so that work for others can be skipped. None means anything.

    To decode batches again out of order, pass `Services(decoding.decode_as)` and keep it: its `label` does that.
    """
    fields = None if fields is None else list(fields)
    decoded = (Decoded(batch, decoding.roce_port) for batch in batches)
    return _recognised(decoded, _needs_streams(fields), services or _services_for(decoding, fields))


def decode_ahead(
    batches: Iterable[Batch], decoding: Decoding, fields: Iterable[Entry] | None = None
) -> Iterator[Decoded]:
    """`decode`, in other threads."""
    return map_decoded(lambda decoded: decoded, batches, decoding, fields)


def decode_into(stages: Sequence[Stage], batches: Iterable[Batch], decoding: Decoding) -> None:
    """`decode` and the ICRCs, as the start of a pipeline. The first of `stages` gets lists of decoded batches."""
    streams, services = Streams(), Services(decoding.decode_as)

    def check(batch: Batch | None) -> Decoded | None:
        if batch is None:
            return None
        decoded = Decoded(batch, decoding.roce_port)
        decoded.check_icrcs()
        return decoded

    def label(decoded: Decoded | None) -> list[Decoded]:
        framed = _through(streams, [decoded])
        return list(_through(services, framed if decoded is not None else chain(framed, [None])))

    run_pipeline(_with_end(batches), [Stage("decoding", check, in_order=False), Stage("labelling", label), *stages])


def _with_end(items: Iterable[_Item]) -> Iterator[_Item | None]:
    """None follows the last, also before a failure: the packets before a damaged record are still reported."""
    try:
        yield from items
    except (Exception, KeyboardInterrupt):
        yield None
        raise
    yield None


def _through(learner: Streams | Services, batches: Iterable[Decoded | None]) -> Iterator[Decoded]:
    for decoded in batches:
        yield from learner.release() if decoded is None else learner.add(decoded)


def map_decoded(
    work: Callable[[Decoded], _Result], batches: Iterable[Batch], decoding: Decoding, fields: Iterable[Entry] | None
) -> Iterator[_Result]:
    """`work` may run on several batches at once."""

    def walk(batch: Batch) -> Decoded:
        return Decoded(batch, decoding.roce_port)

    fields = None if fields is None else list(fields)
    services, streams = _services_for(decoding, fields), _needs_streams(fields)
    if not (services or streams):
        return in_parallel(lambda batch: work(walk(batch)), batches)
    return in_parallel(work, _recognised(in_parallel(walk, batches), streams, services), threads=1)


def _recognised(batches: Iterator[Decoded], needs_streams: bool, services: Services | None) -> Iterator[Decoded]:
    if needs_streams:
        batches = _through(Streams(), _with_end(batches))
    return _through(services, _with_end(batches)) if services else batches


def _needs_streams(fields: list[Entry] | None) -> bool:
    return fields is None or any(map(needs_streams, fields))


def _services_for(decoding: Decoding, fields: Iterable[Entry] | None) -> Services | None:
    if fields is None:
        return Services(decoding.decode_as)
    anchors = {anchor for entry in fields for anchor in upper_anchors(entry)}
    return Services(decoding.decode_as, roce=not anchors <= INFINIBAND_ONLY) if anchors else None
