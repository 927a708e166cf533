"""What can be said of the capture itself: its size, its span, and how whole its packets are."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Mask
from rdmascope.decode.decoded import Decoded
from rdmascope.track.tally import Evidence
from rdmascope.wire.fabric import Check, Fabric, Status

FRAMES_KEPT = 12


def note_all(evidence: Evidence, decoded: Decoded, mask: Mask) -> None:
    """Counts every packet of a mask, and keeps the first frames."""
    if count := int(np.count_nonzero(mask)):
        if evidence.count < FRAMES_KEPT:
            rows = np.flatnonzero(mask)[: FRAMES_KEPT - evidence.count]
            evidence.frames += decoded.batch.frames["number"][rows].tolist()
        evidence.count += count


class QualityTracker:
    def __init__(self) -> None:
        self.packets = self.wire_bytes = self.first_ns = self.last_ns = 0
        self.fabrics: Counter[Fabric] = Counter()
        self.good_icrcs = self.bad_icrcs = 0
        self.snapped, self.malformed, self.unreadable = Evidence(), Evidence(), Evidence()
        self.backwards = Evidence()  # `total` is the longest step
        self.mads_without_bth = 0
        self.stray_udp_ports: Counter[int] = Counter()  # where datagrams look like RoCE, while no RDMA has been seen
        # Told by the source.
        self.dropped: int | None = None
        self.quirks: list[str] = []
        self._previous_ns = 0

    @property
    def rdma_packets(self) -> int:
        return self.fabrics.total()

    def observe(self, decoded: Decoded) -> None:
        frames, layers = decoded.batch.frames, decoded.layers
        if not len(frames):
            return
        self._observe_times(decoded, np.ascontiguousarray(frames["time_ns"]))
        self.packets += len(frames)
        self.wire_bytes += int(frames["wire"].sum())
        fabrics = layers["fabric"].astype(np.uint8)
        for fabric in range(max(1, fabrics.min()), fabrics.max() + 1):
            self.fabrics += Counter({Fabric(fabric): int(np.count_nonzero(fabrics == fabric))})
        if not self.fabrics:
            self._observe_other_udp(decoded)
            return
        self.good_icrcs += int(np.count_nonzero(decoded.icrc == Check.GOOD.value))
        self.bad_icrcs += int(np.count_nonzero(decoded.icrc == Check.BAD.value))
        status = layers["status"].astype(np.uint8) * (fabrics != 0)
        snapped = status == Status.SNAPPED.value
        note_all(self.snapped, decoded, snapped)
        note_all(self.malformed, decoded, status == Status.MALFORMED.value)
        if frames["captured"].min(where=snapped, initial=1 << 30) < 128 or layers["gre"].max() >= 0:
            note_all(
                self.unreadable, decoded, snapped & ((layers["payload"] < 0) | (layers["payload"] > layers["limit"]))
            )
        if self.fabrics[Fabric.OPA_16B]:
            self.mads_without_bth += int(np.count_nonzero((layers["mad"] >= 0) & (layers["bth"] < 0)))

    def _observe_times(self, decoded: Decoded, times: NDArray[Any]) -> None:
        if not self.packets:
            self.first_ns = self.last_ns = self._previous_ns = int(times[0])
        steps = np.diff(times, prepend=self._previous_ns)
        if (step := int(steps.min())) < 0:
            note_all(self.backwards, decoded, steps < 0)
            self.backwards.total = max(self.backwards.total, -step)
        self.first_ns, self.last_ns = min(self.first_ns, int(times.min())), max(self.last_ns, int(times.max()))
        self._previous_ns = int(times[-1])

    def _observe_other_udp(self, decoded: Decoded) -> None:
        """A BTH of RC with the default partition key, where a UDP payload starts."""
        batch, layers = decoded.batch, decoded.layers
        rows = np.flatnonzero((layers["udp"] >= 0) & (layers["udp"] + 24 <= batch.frames["captured"]))
        udp = decoded.offsets[rows] + layers["udp"][rows]
        port_high, port_low, opcode, flags, key_high, key_low = (batch.data[udp + at] for at in (2, 3, 8, 9, 10, 11))
        likely = (opcode <= 0x17) & (flags & 15 == 0) & (key_high & 0x7F == 0x7F) & (key_low == 0xFF)
        ports, counts = np.unique((port_high.astype(np.int64) << 8 | port_low)[likely], return_counts=True)
        self.stray_udp_ports.update(dict(zip(ports.tolist(), counts.tolist(), strict=True)))
