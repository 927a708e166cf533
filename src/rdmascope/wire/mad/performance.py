"""The port counters of performance management."""

from rdmascope.layout import Field, Header, Kind, Place, Reserved
from rdmascope.wire.mad.common import MAD, holds
from rdmascope.wire.mad.general import DATA_OFFSETS
from rdmascope.wire.mad.names import Class

# Each counter as perfquery names it. In lower case, that is its field's name.
_FAULTS = {
    "SymbolErrorCounter": "Minor errors on the physical lanes",
    "LinkErrorRecoveryCounter": "Times that the link retrained and recovered",
    "LinkDownedCounter": "Times that the link failed to recover",
    "PortRcvErrors": "Packets received with an error",
    "PortRcvRemotePhysicalErrors": "Packets received already marked as bad",
    "PortRcvSwitchRelayErrors": "Packets that the switch could not forward",
    "PortXmitDiscards": "Packets dropped because the port was down or congested",
    "PortXmitConstraintErrors": "Packets not sent because of a partition or raw filter",
    "PortRcvConstraintErrors": "Packets dropped on arrival by a partition or raw filter",
    "LocalLinkIntegrityErrors": "Times that physical errors passed their threshold",
    "ExcessiveBufferOverrunErrors": "Times that buffer overruns passed their threshold",
    "VL15Dropped": "SMPs dropped for lack of buffers",
    "QP1Dropped": "General MADs dropped for lack of buffers",
}
_TRAFFIC = {
    "PortXmitWait": "Ticks in which the port had data and could not send",
    "PortXmitData": "Data sent, in 4-byte words",
    "PortRcvData": "Data received, in 4-byte words",
    "PortXmitPkts": "Packets sent",
    "PortRcvPkts": "Packets received",
    "PortUnicastXmitPkts": "Unicast packets sent",
    "PortUnicastRcvPkts": "Unicast packets received",
    "PortMulticastXmitPkts": "Multicast packets sent",
    "PortMulticastRcvPkts": "Multicast packets received",
}
COUNTER_NAMES = {name.lower(): name for name in _FAULTS | _TRAFFIC}
FAULT_COUNTERS = frozenset(_FAULTS)


def _counter(name: str, at: int, bits: int = 64) -> Field:
    return Field(name.lower(), at, bits, _FAULTS.get(name) or _TRAFFIC[name])


_SELECTION = (
    Reserved(0, 8),
    Field("portselect", 8, 8, "Port", names={0xFF: "all"}),
    Field("counterselect", 16, 16, "Counters that a Set clears", Kind.HEX),
)
_MORE_SELECTED = "More counters that a Set clears"

PORT_COUNTERS = Header("portcounters", "PortCounters", 44, "OpenSM ib_types.h", (
    *_SELECTION,
    _counter("SymbolErrorCounter", 32, 16),
    _counter("LinkErrorRecoveryCounter", 48, 8),
    _counter("LinkDownedCounter", 56, 8),
    _counter("PortRcvErrors", 64, 16),
    _counter("PortRcvRemotePhysicalErrors", 80, 16),
    _counter("PortRcvSwitchRelayErrors", 96, 16),
    _counter("PortXmitDiscards", 112, 16),
    _counter("PortXmitConstraintErrors", 128, 8),
    _counter("PortRcvConstraintErrors", 136, 8),
    Field("counterselect2", 144, 8, _MORE_SELECTED, Kind.HEX),
    _counter("LocalLinkIntegrityErrors", 152, 4),
    _counter("ExcessiveBufferOverrunErrors", 156, 4),
    _counter("QP1Dropped", 160, 16),
    _counter("VL15Dropped", 176, 16),
    _counter("PortXmitData", 192, 32),
    _counter("PortRcvData", 224, 32),
    _counter("PortXmitPkts", 256, 32),
    _counter("PortRcvPkts", 288, 32),
    _counter("PortXmitWait", 320, 32),
))  # fmt: skip

PORT_COUNTERS_EXTENDED = Header("portcounters_ext", "PortCountersExtended", 184, "OpenSM ib_types.h", (
    *_SELECTION,
    Field("counterselect2", 32, 32, _MORE_SELECTED, Kind.HEX),
    _counter("PortXmitData", 64),
    _counter("PortRcvData", 128),
    _counter("PortXmitPkts", 192),
    _counter("PortRcvPkts", 256),
    _counter("PortUnicastXmitPkts", 320),
    _counter("PortUnicastRcvPkts", 384),
    _counter("PortMulticastXmitPkts", 448),
    _counter("PortMulticastRcvPkts", 512),
    _counter("SymbolErrorCounter", 576),
    _counter("LinkErrorRecoveryCounter", 640),
    _counter("LinkDownedCounter", 704),
    _counter("PortRcvErrors", 768),
    _counter("PortRcvRemotePhysicalErrors", 832),
    _counter("PortRcvSwitchRelayErrors", 896),
    _counter("PortXmitDiscards", 960),
    _counter("PortXmitConstraintErrors", 1024),
    _counter("PortRcvConstraintErrors", 1088),
    _counter("LocalLinkIntegrityErrors", 1152),
    _counter("ExcessiveBufferOverrunErrors", 1216),
    _counter("VL15Dropped", 1280),
    _counter("PortXmitWait", 1344),
    _counter("QP1Dropped", 1408),
))  # fmt: skip

ATTRIBUTES = {0x12: PORT_COUNTERS, 0x1D: PORT_COUNTERS_EXTENDED}

PLACES = tuple(
    Place(header, MAD, DATA_OFFSETS[Class.PERFORMANCE], (holds(code, Class.PERFORMANCE),))
    for code, header in ATTRIBUTES.items()
)
