"""From a decoded batch to its anonymous copy."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rdmascope.anonymize.envelope import Envelope
from rdmascope.anonymize.handshakes import copy_handshakes
from rdmascope.anonymize.headers import copy_headers
from rdmascope.anonymize.pseudonyms import Pseudonyms
from rdmascope.anonymize.rpc import RpcCopier
from rdmascope.anonymize.scribe import Scribe
from rdmascope.anonymize.sflow import copy_datagrams
from rdmascope.anonymize.smb import copy_smb
from rdmascope.anonymize.stencil import copy_spans
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.decode.sflow.samples import Samples, samples_in
from rdmascope.errors import CaptureError
from rdmascope.wire.upper.services import Part

if TYPE_CHECKING:
    from rdmascope.anonymize.iwarp import StreamPatcher

LOOK_AHEAD_BYTES = 8 << 20  # for the end of an iWARP PDU


class Anonymizer:
    """For one capture. Each packet keeps its time and its lengths."""

    def __init__(self, pseudonyms: Pseudonyms, *, is_inner: bool = False) -> None:
        self._is_inner = is_inner  # for packets that others carry; sFlow in a sample of sFlow is wiped
        self._pseudonyms, self._scribe = pseudonyms, Scribe(pseudonyms)
        self._rpc, self._envelope = RpcCopier(self._scribe), Envelope(self._scribe)
        self._smb_compounds: dict[int, int] = {}
        self._patcher: StreamPatcher | None = None

    def copies(self, batches: Iterable[Decoded]) -> Iterator[tuple[Decoded, Batch]]:
        held: deque[Decoded] = deque()
        try:
            for decoded in batches:
                held.append(decoded)
                if decoded.iwarp:
                    self._stream_patcher().learn(decoded)
                while held and (not held[0].iwarp or _bytes_after_first(held) > LOOK_AHEAD_BYTES):
                    yield held[0], self._copy(held.popleft())
        except CaptureError:  # the packets before a damaged record are still written
            yield from ((decoded, self._copy(decoded)) for decoded in held)
            raise
        yield from ((decoded, self._copy(decoded)) for decoded in held)

    def copy(self, decoded: Decoded) -> Batch:
        """Of a capture that is one batch."""
        return next(self.copies([decoded]))[1]

    @cached_property
    def _inner(self) -> "Anonymizer":
        return Anonymizer(self._pseudonyms, is_inner=True)

    def _copy_samples(self, decoded: Decoded, samples: Samples, copy: Batch) -> None:
        copy_datagrams(self._scribe, decoded.layers, samples.datagrams)
        headers, rows = self._inner.copy(samples.packets), samples.rows["datagram"]
        places = samples.packets.offsets - decoded.offsets[rows] + copy.frames["offset"][rows]
        spans = np.stack([headers.frames["offset"], places, headers.frames["captured"]], axis=1)
        copy_spans(headers.data, copy.data, spans)

    def _stream_patcher(self) -> "StreamPatcher":
        if self._patcher is None:
            from rdmascope.anonymize.iwarp import StreamPatcher

            self._patcher = StreamPatcher(Scribe(self._pseudonyms), self._inner.copy)
        return self._patcher

    def _copy(self, decoded: Decoded) -> Batch:
        copy: Batch = self._scribe.begin(decoded.batch)
        copy_headers(self._scribe, decoded)
        copy_handshakes(decoded, copy, self._pseudonyms)
        if decoded.upper:
            self._rpc.copy(decoded.layers, decoded.upper.rows)
            copy_smb(self._scribe, decoded.layers, decoded.upper.rows, self._smb_compounds)
        if decoded.iwarp:
            self._stream_patcher().patch(decoded, copy)
        if not self._is_inner and (samples := samples_in(decoded)):
            self._copy_samples(decoded, samples, copy)
        carried = _starts(decoded, Part.IPOIB.name), _starts(decoded, "ethernet")
        self._envelope.copy(decoded.batch.frames, decoded.layers, *carried)
        return copy


def _bytes_after_first(held: deque[Decoded]) -> int:
    return sum(len(decoded.batch.data) for decoded in held) - len(held[0].batch.data)


def _starts(decoded: Decoded, anchor: str) -> Ints:
    found = decoded.locate(anchor)
    return np.full(len(decoded), -1) if found is None else found.starts
