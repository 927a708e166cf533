"""A stream's bytes, read or decompressed by threads of their own, for a machine with cores to spare."""

from collections.abc import Generator
from itertools import count

import numpy as np

from rdmascope.files.streams import ByteStream
from rdmascope.formats.framer import Buffer
from rdmascope.threads import in_parallel, read_ahead

HEADROOM = 1 << 16  # before each chunk, for the part of a record that the chunk before ended with


def chunks(stream: ByteStream, size: int, threads: int) -> Generator[Buffer, None, None]:
    """Each has HEADROOM unused bytes first. After the last, `fill` goes on, and meets the end or a failure."""
    if stream.is_plain_file:
        yield from _side_by_side(stream, size, threads)
    elif stream.compression and stream.size is not None:
        yield from read_ahead(_in_turn(stream, size))


def joined(rest: Buffer, chunk: Buffer) -> Buffer:
    if len(rest) > HEADROOM:
        return np.concatenate([rest, chunk[HEADROOM:]])
    chunk[HEADROOM - len(rest) : HEADROOM] = rest
    return chunk[HEADROOM - len(rest) :]


def _side_by_side(stream: ByteStream, size: int, threads: int) -> Generator[Buffer, None, None]:
    def read(place: int) -> Buffer:
        chunk = np.empty(HEADROOM + size, np.uint8)
        return chunk[: HEADROOM + stream.read_at(chunk[HEADROOM:].data, place)]

    start = stream.position() or 0
    for chunk in in_parallel(read, count(start, size), threads):
        if len(chunk) < HEADROOM + size:  # the file may have grown since, so later chunks would leave a hole
            return
        start += size
        stream.go_to(start)
        yield chunk


def _in_turn(stream: ByteStream, size: int) -> Generator[Buffer, None, None]:
    while filled := stream.fill((chunk := np.empty(HEADROOM + size, np.uint8))[HEADROOM:].data):
        yield chunk[: HEADROOM + filled]
