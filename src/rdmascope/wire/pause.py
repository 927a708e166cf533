"""Ethernet flow control: 802.3x pause, and priority flow control (PFC)."""

from enum import IntEnum

from rdmascope.layout import Field, Header, Is, Kind, Place, names_of
from rdmascope.wire.link import EtherType

QUANTUM_BITS = 512
PRIORITIES = range(8)


class Control(IntEnum):
    PAUSE = 0x0001
    PFC = 0x0101


MAC_CONTROL = Header("macc", "MAC control", 2, "IEEE 802.3, annex 31A", (
    Field("opcode", 0, 16, "Kind of control frame", Kind.HEX, names=names_of(Control)),
))  # fmt: skip

PAUSE = Header("macc", "Pause", 2, "IEEE 802.3, annex 31B", (
    Field("pause_time", 0, 16, "Quanta of 512 bit times for which to stop the whole link; 0 resumes"),
))  # fmt: skip

PFC = Header("macc.cbfc", "Priority flow control", 18, "IEEE 802.3, annex 31D", (
    Field("enbv", 0, 16, "Bit n is set if the frame speaks for priority n", Kind.HEX),
    *(Field(f"enbv.c{n}", 15 - n, 1, f"The frame speaks for priority {n}", part=True) for n in PRIORITIES),
    *(Field(f"pause_time.c{n}", 16 + 16 * n, 16, f"Quanta for which to stop priority {n}") for n in PRIORITIES),
))  # fmt: skip

PLACES = (
    Place(MAC_CONTROL, "network", when=(Is("frame.ethertype", [EtherType.MAC_CONTROL]),)),
    Place(PAUSE, MAC_CONTROL, 2, when=(Is("macc.opcode", [Control.PAUSE]),)),
    Place(PFC, MAC_CONTROL, 2, when=(Is("macc.opcode", [Control.PFC]),)),
)
