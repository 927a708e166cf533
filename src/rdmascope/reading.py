"""From a source to decoded batches: the one path that every command and the Python API take."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple, TypeVar

from rdmascope.batch import Batch
from rdmascope.decode.catalog import Entry, needs_streams, upper_anchors
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.iwarp.streams import Streams
from rdmascope.decode.labels import INFINIBAND_ONLY
from rdmascope.decode.upper.services import DecodeAs, Services
from rdmascope.threads import in_parallel, read_ahead, workers
from rdmascope.wire.numbers import ROCE_PORT

_Result = TypeVar("_Result")

LONG_PACKET_BYTES = 512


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
    decoded: Iterator[Decoded] = (Decoded(batch, decoding.roce_port) for batch in batches)
    if _needs_streams(fields):
        decoded = Streams().framed(decoded)
    services = services or _services_for(decoding, fields)
    return services.labelled(decoded) if services else decoded


def decode_ahead(
    batches: Iterable[Batch], decoding: Decoding, fields: Iterable[Entry] | None = None
) -> Iterator[Decoded]:
    """`decode`, in other threads."""
    return map_decoded(lambda decoded: decoded, batches, decoding, fields)


def decode_checked(batches: Iterable[Batch], decoding: Decoding) -> Iterator[Decoded]:
    """`decode` and the ICRCs, in other threads. What needs no order is shared among several."""
    return read_ahead(Services(decoding.decode_as).labelled(Streams().framed(_checked(iter(batches), decoding))))


def _checked(batches: Iterator[Batch], decoding: Decoding) -> Iterator[Decoded]:
    def check(batch: Batch) -> Decoded:
        decoded = Decoded(batch, decoding.roce_port)
        decoded.check_icrcs()
        return decoded

    for first in islice(batches, 1):
        # With short packets, recording and following fill two cores, and more batches under way only cost memory.
        is_shared = workers() > 2 or int(first.frames["captured"].sum()) > LONG_PACKET_BYTES * len(first)
        yield check(first)
        del first
        yield from in_parallel(check, batches, spare=0) if is_shared else map(check, batches)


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
    decoded = Streams().framed(in_parallel(walk, batches)) if streams else in_parallel(walk, batches)
    return in_parallel(work, services.labelled(decoded) if services else decoded, threads=1)


def _needs_streams(fields: list[Entry] | None) -> bool:
    return fields is None or any(map(needs_streams, fields))


def _services_for(decoding: Decoding, fields: Iterable[Entry] | None) -> Services | None:
    if fields is None:
        return Services(decoding.decode_as)
    anchors = {anchor for entry in fields for anchor in upper_anchors(entry)}
    return Services(decoding.decode_as, roce=not anchors <= INFINIBAND_ONLY) if anchors else None
