"""From a source to decoded batches: the one path that every command and the Python API take."""

import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from rdmascope.batch import Batch
from rdmascope.decode.catalog import Entry, upper_anchors
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.labels import INFINIBAND_ONLY
from rdmascope.track.upper.services import DecodeAs, Services
from rdmascope.wire.transport import ROCE_PORT

_Item = TypeVar("_Item")

BATCHES_AHEAD = 4


@dataclass(frozen=True)
class Decoding:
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
    decoded = (Decoded(batch, decoding.roce_port) for batch in batches)
    anchors = None if fields is None else {anchor for entry in fields for anchor in upper_anchors(entry)}
    if services is None and anchors != set():
        services = Services(decoding.decode_as, roce=anchors is None or not anchors <= INFINIBAND_ONLY)
    return services.labelled(decoded) if services else decoded


def decode_ahead(
    batches: Iterable[Batch], decoding: Decoding, fields: Iterable[Entry] | None = None
) -> Iterator[Decoded]:
    """`decode`, with reading and decoding each in a thread of its own."""
    return read_ahead(decode(read_ahead(batches), decoding, fields))


def in_parallel(jobs: Iterable[Callable[[], _Item]]) -> Iterator[_Item]:
    """The jobs' results, in order. It pays for jobs that spend their time in kernels."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(min(BATCHES_AHEAD, os.cpu_count() or 1)) as pool:
        for future in read_ahead(map(pool.submit, jobs)):
            yield future.result()


def read_ahead(items: Iterable[_Item]) -> Iterator[_Item]:
    """The same items and exceptions, made in a second thread. The kernels release the GIL, so the two overlap."""
    ready: queue.SimpleQueue[tuple[_Item] | BaseException | None] = queue.SimpleQueue()
    room: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def produce() -> None:
        try:
            for item in items:
                ready.put((item,))
                if not room.get():
                    return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    for _ in range(BATCHES_AHEAD):
        room.put(True)
    # A daemon, as it may be blocked on a pipe when the consumer stops.
    threading.Thread(target=produce, name="read-ahead", daemon=True).start()
    try:
        while (message := ready.get()) is not None:
            if isinstance(message, BaseException):
                raise message
            room.put(True)
            yield message[0]
    finally:
        room.put(False)
