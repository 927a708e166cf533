"""What can be said of the capture itself."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from rdmascope.formats.framer import Quirk
from rdmascope.tally.evidence import NOTHING, Evidence
from rdmascope.wire.fabric import Fabric


class Unjudged(IntEnum):
    CUT = 1  # before the end of its BTH, its AETH or its MAD header
    NO_TRANSPORT = 2  # a raw packet, or Omni-Path 8B or 10B
    VENDOR = 3
    MRC = 4
    RD = 5
    DC_CONNECT = 6
    ULTRA_ETHERNET = 7  # the only ones that the walk does not take for RDMA


@dataclass(frozen=True)
class CaptureFacts:
    packets: int
    rdma_packets: int
    wire_bytes: int
    first_ns: int
    last_ns: int
    fabrics: Sequence[Fabric]
    good_icrcs: int
    bad_icrcs: int
    mads_without_bth: int
    snapped: Evidence
    malformed: Evidence
    unreadable: Evidence  # snapped inside their transport headers
    backwards: Evidence  # its total is the longest step
    unjudged: Mapping[Unjudged, Evidence]  # each with its first opcode as the example
    stray_udp_ports: Counter[int]  # where datagrams look like RoCE, while no RDMA has been seen
    # What the source says.
    dropped: int | None = None
    quirks: Sequence[Quirk] = ()

    @property
    def ultra_ethernet(self) -> int:
        return self.unjudged.get(Unjudged.ULTRA_ETHERNET, NOTHING).count
