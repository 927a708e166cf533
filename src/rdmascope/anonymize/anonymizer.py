"""From a decoded batch to its anonymous copy."""

import numpy as np

from rdmascope.anonymize.envelope import Envelope
from rdmascope.anonymize.handshakes import copy_handshakes
from rdmascope.anonymize.headers import copy_headers
from rdmascope.anonymize.pseudonyms import Pseudonyms
from rdmascope.anonymize.rpc import RpcCopier
from rdmascope.anonymize.scribe import Scribe
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.wire.upper.services import Part


class Anonymizer:
    """Give it the batches of one capture in order. Each packet keeps its time and its lengths."""

    def __init__(self, pseudonyms: Pseudonyms) -> None:
        self._pseudonyms, self._scribe = pseudonyms, Scribe(pseudonyms)
        self._rpc, self._envelope = RpcCopier(self._scribe), Envelope(self._scribe)

    def copy(self, decoded: Decoded) -> Batch:
        copy: Batch = self._scribe.begin(decoded.batch)
        copy_headers(self._scribe, decoded)
        copy_handshakes(decoded, copy, self._pseudonyms)
        if decoded.upper:
            self._rpc.copy(decoded.layers, decoded.upper.rows)
        carried = _starts(decoded, Part.IPOIB.name), _starts(decoded, "ethernet")
        self._envelope.copy(decoded.batch.frames, decoded.layers, *carried)
        return copy


def _starts(decoded: Decoded, anchor: str) -> Ints:
    found = decoded.locate(anchor)
    return np.full(len(decoded), -1) if found is None else found.starts
