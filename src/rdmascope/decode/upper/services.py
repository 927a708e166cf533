"""The map from queue pairs to upper protocols, and batches labelled with it."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.decode.iwarp.verbs import Verbs, copy_labels
from rdmascope.decode.labels import Labels
from rdmascope.decode.upper import detector, flows, label
from rdmascope.errors import RdmascopeError
from rdmascope.kernel.rows import UPPER
from rdmascope.wire.upper.services import PROTOCOL_WORDS, Service

_BY_WORD = {service.word: service for service in Service} | {"nfs": Service.RPC, "nvme-of": Service.NVME}


class DecodeAs(NamedTuple):
    """The user's word on what a QP, or every connection to an RDMA-CM port, carries."""

    service: Service
    number: int
    by_port: bool = False
    address: str | None = None

    @classmethod
    def parse(cls, text: str) -> "DecodeAs":
        """From `[ADDRESS/]QPN=PROTOCOL` or `[ADDRESS/]port:PORT=PROTOCOL`."""
        subject, _, word = "".join(text.lower().split()).rpartition("=")
        address, _, number = subject.rpartition("/")
        by_port, digits = number.startswith("port:"), number.removeprefix("port:").removeprefix("qp:")
        try:
            value = int(digits, 16 if digits.startswith("0x") else 10)
            if address:
                flows.key_of(address)
        except ValueError:
            raise RdmascopeError(
                f"cannot read {text!r}: write it like 360=nvme, 192.0.2.2/360=nvme or port:4421=nvme"
            ) from None
        if not 0 <= value <= (0xFFFF if by_port else 0xFFFFFF):
            raise RdmascopeError(f"{digits} is not a {'port' if by_port else 'QP number'}")
        if (service := _BY_WORD.get(word.replace("_", "-"))) is None:
            raise RdmascopeError(f"no protocol is named {word!r}; choose from {PROTOCOL_WORDS}")
        return cls(service, value, by_port, address or None)


class Services:
    """Learns from batches in order. What it has learnt labels any of them again, in any order."""

    def __init__(self, rules: Iterable[DecodeAs] = (), *, roce: bool = True) -> None:
        """Without `roce`, only InfiniBand and Omni-Path packets are looked at."""
        rows = [
            (detector.BY_PORT if rule.by_port else detector.BY_QPN, flows.key_of(rule.address or "0"), rule.number,
             rule.service)
            for rule in rules
        ]  # fmt: skip
        self._detector = detector.ProtocolDetector(np.array(rows, np.int64).reshape(-1, 4), roce)
        self._verbs = Verbs()
        self._held: deque[Decoded] = deque()

    def label(self, decoded: Decoded) -> Decoded:
        """Sets `decoded.upper`. Call it before any field is read."""
        known = self._detector.flows
        if known.any_has_service():
            rows = np.zeros(len(decoded), UPPER)
            if label.label(known, decoded.batch.data, decoded.batch.frames, decoded.layers, rows):
                decoded.upper = Labels(rows, known.table)
            if decoded.verbs:
                self.label(decoded.verbs)
                copy_labels(decoded)
        return decoded

    def add(self, decoded: Decoded) -> Iterator[Decoded]:
        """Gives batches back labelled. It holds one while a verdict that is still to come could reach it."""
        for some in filter(None, (decoded, self._verbs.translate(decoded))):
            self._detector.observe(some.batch.data, some.batch.frames, some.layers, some.opcodes)
        self._held.append(decoded)
        open_from = self._detector.open_from()
        while self._held and (open_from is None or not _reaches(self._held[0], open_from)):
            yield self.label(self._held.popleft())

    def release(self) -> Iterator[Decoded]:
        while self._held:
            yield self.label(self._held.popleft())


def _reaches(decoded: Decoded, frame: int) -> bool:
    return len(decoded) > 0 and int(decoded.batch.frames["number"][-1]) >= frame
