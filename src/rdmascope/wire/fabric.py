"""What the layer walk concludes about a packet."""

from enum import IntEnum

from rdmascope.layout import Is


class Fabric(IntEnum):
    NONE = 0
    INFINIBAND = 1
    ROCE_V1 = 2
    ROCE_V2 = 3
    OPA_9B = 4
    OPA_16B = 5
    IWARP = 6  # the walk sees only TCP; decode/iwarp tells it from the stream


FABRIC_TITLES = {
    Fabric.INFINIBAND: "InfiniBand",
    Fabric.ROCE_V1: "RoCE v1",
    Fabric.ROCE_V2: "RoCE v2",
    Fabric.OPA_9B: "Omni-Path 9B",
    Fabric.OPA_16B: "Omni-Path 16B",
    Fabric.IWARP: "iWARP",
}


# The walk sums up a batch in bits: 1 << fabric for each fabric that it holds, and these.
HOLDS_TCP = 1 << 8
HOLDS_MAD = 1 << 9
HOLDS_DC = 1 << 10
HOLDS_CUT_BTH = 1 << 11  # a packet that ends before its BTH does

NO_OPCODE = 0xFF  # for a packet without one; as a real opcode it is a maker's own, and has no headers either


class Status(IntEnum):
    WHOLE = 0
    SNAPPED = 1  # the capture or a mirror kept only the start
    SHORT = 2  # shorter on the wire than its length field says
    MALFORMED = 3  # its length field leaves no room for its own headers


class Note(IntEnum):
    """The walk sums up each packet in a byte, so that a pass can skip its layers. The low bits hold its `Fabric`."""

    FABRIC = 7
    SNAPPED = 8
    HAS_ICRC = 16  # among the captured bytes
    FLAWED = 32  # RDMA that lacks a BTH, or part of the headers after it


class Check(IntEnum):
    """The state of a CRC."""

    UNCHECKED = 0
    GOOD = 1
    BAD = 2


def on(*fabrics: Fabric) -> Is:
    return Is("rdma.fabric", fabrics)


IBTA = on(Fabric.INFINIBAND, Fabric.ROCE_V1, Fabric.ROCE_V2)
OMNI_PATH = on(Fabric.OPA_9B, Fabric.OPA_16B)
