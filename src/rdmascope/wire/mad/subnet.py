"""Subnet management packets, LID-routed and directed, and their attributes."""

from enum import IntEnum

from rdmascope.layout import Field, Header, Kind, Place, Reserved, Scaled, View
from rdmascope.wire.mad.common import IB_LAYOUT, MAD, OPA_LAYOUT, flag_words, holds, in_class
from rdmascope.wire.mad.names import SMP_CLASSES, Class, status_words
from rdmascope.wire.transport import MTU_NAMES, show_timeout

_SPEC = "OpenSM ib_types.h"
SMP_DATA = 64  # where the attribute starts, and its size
MAX_PATH = 64


class Attribute(IntEnum):
    NODE_DESCRIPTION = 0x10
    NODE_INFO = 0x11
    PORT_INFO = 0x15


def _lifetime(exponent: int) -> str:
    return "unlimited" if exponent > 19 else show_timeout(exponent)


def _path(name: str, at: int, doc: str) -> Field:
    return Field(name, at, MAX_PATH * 8, doc, Kind.PATH, length=Scaled("smpdirected.hopcount", plus=1))


LID_ROUTED = Header("smplid", "LID-Routed SMP", 8, "Linux ib_smi.h", (
    Field("mkey", 0, 64, "Management key", Kind.HEX),
))  # fmt: skip

# Offsets count from the start of the MAD, as the class gives its own meaning to two fields of the common header.
_DIRECTED_OPENING = (
    Reserved(0, 32),
    Field("d", 32, 1, "Direction", names={0: "outbound", 1: "returning"}),
    Field("smpstatus", 33, 15, "Status", Kind.HEX, show=lambda status: status_words(Class.DIRECTED, status)),
    Field("hoppointer", 48, 8, "How far along the path it is"),
    Field("hopcount", 56, 8, "Hops in the path"),
    Reserved(64, 128),
    Field("mkey", 192, 64, "Management key", Kind.HEX, aliases=("smplid.mkey",)),
)
_DR_SLID = "Source of a LID-routed start; all ones if there is none"
_DR_DLID = "Destination of a LID-routed end; all ones if there is none"
_INITIAL, _RETURN = "The port to leave by at each hop", "The port that it came in by at each hop"

DIRECTED = Header("smpdirected", "Directed-Route SMP", 256, "Linux ib_smi.h", (
    *_DIRECTED_OPENING,
    Field("drslid", 256, 16, _DR_SLID),
    Field("drdlid", 272, 16, _DR_DLID),
    Reserved(288, 736),
    _path("initialpath", 1024, _INITIAL),
    _path("returnpath", 1536, _RETURN),
))  # fmt: skip

OPA_DIRECTED = Header("smpdirected", "Omni-Path Directed-Route SMP", 168, "Linux opa_smi.h", (
    *_DIRECTED_OPENING,
    Field("drslid", 256, 32, _DR_SLID),
    Field("drdlid", 288, 32, _DR_DLID),
    _path("initialpath", 320, _INITIAL),
    _path("returnpath", 832, _RETURN),
))  # fmt: skip

NODE_DESCRIPTION = Header("nodedescription", "NodeDescription", 64, _SPEC, (
    Field("nodestring", 0, 512, "What the node calls itself", Kind.TEXT),
))  # fmt: skip

SWITCH = 2
NODE_TYPES = {1: "CA", SWITCH: "Switch", 3: "Router"}

NODE_INFO = Header("nodeinfo", "NodeInfo", 40, _SPEC, (
    Field("baseversion", 0, 8, "Highest MAD format supported"),
    Field("classversion", 8, 8, "Highest SMP version supported"),
    Field("nodetype", 16, 8, "Kind of node", names=NODE_TYPES),
    Field("numports", 24, 8, "Physical ports"),
    Field("systemimageguid", 32, 64, "GUID of the system that holds the node", Kind.HEX),
    Field("nodeguid", 96, 64, "GUID of the node", Kind.HEX),
    Field("portguid", 160, 64, "GUID of this port", Kind.HEX),
    Field("partitioncap", 224, 16, "Entries in the partition table"),
    Field("deviceid", 240, 16, "The vendor's device ID", Kind.HEX),
    Field("revision", 256, 32, "The vendor's revision", Kind.HEX),
    Field("localportnum", 288, 8, "Port that the request came in by"),
    Field("vendorid", 296, 24, "The vendor's OUI", Kind.HEX),
))  # fmt: skip

SWITCH_INFO = Header("switchinfo", "SwitchInfo", 20, _SPEC, (
    Field("linearfdbcap", 0, 16, "Entries in the linear forwarding table"),
    Field("randomfdbcap", 16, 16, "Entries in the random forwarding table"),
    Field("multicastfdbcap", 32, 16, "Entries in the multicast forwarding table"),
    Field("linearfdbtop", 48, 16, "Highest LID in the linear forwarding table"),
    Field("defaultport", 64, 8, "Port for LIDs that the random table lacks"),
    Field("defaultmulticastprimaryport", 72, 8, "Port for unknown multicast LIDs"),
    Field("defaultmulticastnotprimaryport", 80, 8, "Port for those that came in by the primary one"),
    Field("lifetimevalue", 88, 5, "Longest life of a packet in the switch", show=_lifetime),
    Field("portstatechange", 93, 1, "A port has gone down or come up"),
    Field("optimizedsltovlmappingprogramming", 94, 2, "One Set may map several ports"),
    Field("lidsperport", 96, 16, "LID and LMC pairs that a port can have"),
    Field("partitionenforcementcap", 112, 16, "Entries in each port's partition table"),
    Field("inboundenforcementcap", 128, 1, "Can enforce partitions inbound"),
    Field("outboundenforcementcap", 129, 1, "Can enforce partitions outbound"),
    Field("filterrawinboundcap", 130, 1, "Can drop raw packets inbound"),
    Field("filterrawoutboundcap", 131, 1, "Can drop raw packets outbound"),
    Field("enhancedportzero", 132, 1, "Port 0 is a full end port"),
    Reserved(133, 11),
    Field("multicastfdbtop", 144, 16, "Highest LID in the multicast forwarding table"),
))  # fmt: skip

GUID_INFO = Header("guidinfo", "GUIDInfo", 64, _SPEC, (
    Field("guid", 0, 64, "A block of the port's GUIDs", Kind.HEX, count=8, aliases=("switchinfo.guid",)),
))  # fmt: skip

_CAPABILITIES = {
    1: "IsSM", 2: "NoticeSupported", 3: "TrapSupported", 4: "OptionalIPDSupported", 5: "AutomaticMigrationSupported",
    6: "SLMappingSupported", 7: "MKeyNVRAM", 8: "PKeyNVRAM", 9: "LEDInfoSupported", 10: "SMDisabled",
    11: "SystemImageGUIDSupported", 12: "PKeySwitchExternalPortTrapSupported", 13: "CableInfoSupported",
    14: "ExtendedSpeedsSupported", 15: "CapabilityMask2Supported", 16: "CommunicationManagementSupported",
    17: "SNMPTunnelingSupported", 18: "ReinitSupported", 19: "DeviceManagementSupported", 20: "VendorClassSupported",
    21: "DRNoticeSupported", 22: "CapabilityMaskNoticeSupported", 23: "BootManagementSupported",
    24: "LinkRoundTripLatencySupported", 25: "ClientRegistrationSupported", 26: "OtherLocalChangesNoticeSupported",
    27: "LinkSpeedWidthPairsTableSupported", 28: "VendorSpecificMadsTableSupported",
    29: "MulticastPKeyTrapSuppressionSupported", 30: "MulticastFDBTopSupported", 31: "HierarchyInfoSupported",
}  # fmt: skip
capability_words = flag_words(_CAPABILITIES)

DOWN = 1
PORT_STATES = {0: "NoChange", DOWN: "Down", 2: "Init", 3: "Armed", 4: "Active"}
_PHYSICAL_STATES = dict(enumerate((
    "NoChange", "Sleep", "Polling", "Disabled", "PortConfigurationTraining", "LinkUp", "LinkErrorRecovery", "PhyTest",
)))  # fmt: skip
WIDTHS = {1: "1X", 2: "4X", 4: "8X", 8: "12X", 16: "2X"}
SPEEDS = {1: "SDR", 2: "DDR", 4: "QDR"}
EXTENDED_SPEEDS = {1: "FDR", 2: "EDR", 4: "HDR", 8: "NDR"}
_LANES = {1: "VL0", 2: "VL0-1", 3: "VL0-3", 4: "VL0-7", 5: "VL0-14"}


def _choices(name: str, at: int, bits: int, doc: str, choices: dict[int, str]) -> Field:
    """A mask of widths or speeds. In a Set, all ones enables every one that the port supports."""
    words = flag_words({value.bit_length() - 1: word for value, word in choices.items()})
    special = {(1 << bits) - 1: "all supported"} if name.endswith("enabled") else {}
    return Field(name, at, bits, doc, names=choices | special, show=words)


PORT_INFO = Header("portinfo", "PortInfo", 64, _SPEC, (
    Field("m_key", 0, 64, "Management key", Kind.HEX),
    Field("gidprefix", 64, 64, "Subnet prefix", Kind.HEX, aliases=("portinfo.guid",)),
    Field("lid", 128, 16, "Base LID"),
    Field("mastersmlid", 144, 16, "LID of the master subnet manager"),
    Field("capabilitymask", 160, 32, "What the port can do", Kind.HEX),
    *(Field(f"capabilitymask.{name.lower()}", 191 - bit, 1, name, part=True) for bit, name in _CAPABILITIES.items()),
    Field("diagcode", 192, 16, "Diagnostic code; 0 is ready", Kind.HEX),
    Field("m_keyleaseperiod", 208, 16, "Seconds of the M_Key's lease"),
    Field("localportnum", 224, 8, "Port that the request came in by"),
    _choices("linkwidthenabled", 232, 8, "Widths that the link may use", WIDTHS),
    _choices("linkwidthsupported", 240, 8, "Widths that the port supports", WIDTHS),
    _choices("linkwidthactive", 248, 8, "Width in use", WIDTHS),
    _choices("linkspeedsupported", 256, 4, "Speeds up to QDR that the port supports", SPEEDS),
    Field("portstate", 260, 4, "Logical state", names=PORT_STATES),
    Field("portphysicalstate", 264, 4, "Physical state", names=_PHYSICAL_STATES),
    Field("linkdowndefaultstate", 268, 4, "Physical state after the link goes down", names=_PHYSICAL_STATES),
    Field("m_keyprotectbits", 272, 2, "How the M_Key guards reads"),
    Reserved(274, 3),
    Field("lmc", 277, 3, "The port has 2 to this power of LIDs"),
    _choices("linkspeedactive", 280, 4, "Speed in use, unless linkspeedextactive gives one", SPEEDS),
    _choices("linkspeedenabled", 284, 4, "Speeds up to QDR that the link may use", SPEEDS),
    Field("neighbormtu", 288, 4, "MTU in use", names=MTU_NAMES),
    Field("mastersmsl", 292, 4, "Service level to the master subnet manager"),
    Field("vlcap", 296, 4, "Data lanes supported", names=_LANES),
    Field("inittype", 300, 4, "Initialisation asked for", Kind.HEX),
    Field("vlhighlimit", 304, 8, "Limit of high-priority traffic, in 4 KiB"),
    Field("vlarbitrationhighcap", 312, 8, "Entries in the high-priority table"),
    Field("vlarbitrationlowcap", 320, 8, "Entries in the low-priority table"),
    Field("inittypereply", 328, 4, "Initialisation done", Kind.HEX),
    Field("mtucap", 332, 4, "Largest MTU supported", names=MTU_NAMES),
    Field("vlstallcount", 336, 3, "Drops in a row that stall a lane"),
    Field("hoqlife", 339, 5, "Longest wait at the head of a queue", show=_lifetime),
    Field("operationalvls", 344, 4, "Data lanes in use", names=_LANES),
    Field("partitionenforcementinbound", 348, 1, "Partitions are enforced inbound"),
    Field("partitionenforcementoutbound", 349, 1, "Partitions are enforced outbound"),
    Field("filterrawinbound", 350, 1, "Raw packets are dropped inbound"),
    Field("filterrawoutbound", 351, 1, "Raw packets are dropped outbound"),
    Field("m_keyviolations", 352, 16, "SMPs with a bad M_Key"),
    Field("p_keyviolations", 368, 16, "Packets with a bad P_Key"),
    Field("q_keyviolations", 384, 16, "Packets with a bad Q_Key"),
    Field("guidcap", 400, 8, "GUIDs that the port can have"),
    Field("clientreregister", 408, 1, "Clients must register with the SA again"),
    Field("multicastpkeytrapsuppression", 409, 2, "No P_Key traps for multicast"),
    Field("subnettimeout", 411, 5, "Longest time across the subnet", show=show_timeout),
    Reserved(416, 3),
    Field("resptimevalue", 419, 5, "Longest time to answer an SMP", show=show_timeout),
    Field("localphyerrors", 424, 4, "Threshold of physical errors"),
    Field("overrunerrors", 428, 4, "Threshold of buffer overruns"),
    Field("maxcredithint", 432, 16, "Credits that the port can use"),
    Reserved(448, 8),
    Field("linkroundtriplatency", 456, 24, "Round trip of the link, in 4 ns"),
    Field("capabilitymask2", 480, 16, "More of what the port can do", Kind.HEX),
    _choices("linkspeedextactive", 496, 4, "Speed in use, from FDR up", EXTENDED_SPEEDS),
    _choices("linkspeedextsupported", 500, 4, "Speeds from FDR up that the port supports", EXTENDED_SPEEDS),
    Reserved(504, 3),
    _choices("linkspeedextenabled", 507, 5, "Speeds from FDR up that the link may use", EXTENDED_SPEEDS | {30: "none"}),
))  # fmt: skip


def speed_words(port: View) -> str | None:
    """The speed in use, from a PortInfo."""
    if extended := port["linkspeedextactive"]:
        return EXTENDED_SPEEDS.get(extended)
    return None if extended is None else SPEEDS.get(port["linkspeedactive"])


P_KEY_TABLE = Header("p_keytable", "P_KeyTable", 64, _SPEC, (
    Field("p_key", 0, 16, "A block of partition keys", Kind.HEX, count=32),
    Field("membershiptype", 0, 1, "1 for a full member, 0 for a limited one", part=True, count=32, stride=16),
    Field("p_keybase", 1, 15, "The keys without their membership bit", Kind.HEX, part=True, count=32, stride=16),
))  # fmt: skip

SL_TO_VL = Header("sltovlmappingtable", "SLtoVLMappingTable", 8, _SPEC, (
    Field("vl", 0, 4, "The lane of each service level", count=16),
    Field("sltovlhighbits", 0, 4, "The lanes of the even service levels", part=True, count=8, stride=8),
    Field("sltovllowbits", 4, 4, "The lanes of the odd service levels", part=True, count=8, stride=8),
))  # fmt: skip

VL_ARBITRATION = Header("vlarbitrationtable", "VLArbitrationTable", 64, _SPEC, (
    Field("", 0, 4, "Reserved", count=32, stride=16),
    Field("vl", 4, 4, "The lane of each entry", count=32, stride=16),
    Field("weight", 8, 8, "The weight of each entry, in 64 bytes", count=32, stride=16),
))  # fmt: skip

LINEAR_FORWARDING = Header("linearforwardingtable", "LinearForwardingTable", 64, _SPEC, (
    Field("port", 0, 8, "The exit port of each of a block of 64 LIDs; 255 is none", count=64),
))  # fmt: skip

RANDOM_FORWARDING = Header("randomforwardingtable", "RandomForwardingTable", 64, "IBA vol. 1, 14.2.5.11", (
    Field("lid", 0, 16, "The base LID of each entry", count=16, stride=32),
    Field("valid", 16, 1, "Whether each entry is in use", count=16, stride=32),
    Field("lmc", 17, 3, "The LMC of each entry", count=16, stride=32),
    Field("", 20, 4, "Reserved", count=16, stride=32),
    Field("port", 24, 8, "The exit port of each entry", count=16, stride=32),
))  # fmt: skip

MULTICAST_FORWARDING = Header("multicastforwardingtable", "MulticastForwardingTable", 64, _SPEC, (
    Field("portmask", 0, 16, "The exit ports of each of a block of 32 multicast LIDs", Kind.HEX, count=32),
))  # fmt: skip

SM_INFO = Header("sminfo", "SMInfo", 21, _SPEC, (
    Field("guid", 0, 64, "GUID of the subnet manager's port", Kind.HEX),
    Field("sm_key", 64, 64, "Subnet manager key", Kind.HEX),
    Field("actcount", 128, 32, "Rises while the subnet manager works"),
    Field("priority", 160, 4, "The highest becomes master"),
    Field("smstate", 164, 4, "State", names={0: "NotActive", 1: "Discovering", 2: "Standby", 3: "Master"}),
))  # fmt: skip

LED_INFO = Header("ledinfo", "LedInfo", 1, "IBA vol. 1, 14.2.5.15", (
    Field("ledmask", 0, 1, "The LED is on"),
    Reserved(1, 7),
))  # fmt: skip

ATTRIBUTES = {
    Attribute.NODE_DESCRIPTION: NODE_DESCRIPTION, Attribute.NODE_INFO: NODE_INFO, 0x12: SWITCH_INFO, 0x14: GUID_INFO,
    Attribute.PORT_INFO: PORT_INFO, 0x16: P_KEY_TABLE, 0x17: SL_TO_VL, 0x18: VL_ARBITRATION, 0x19: LINEAR_FORWARDING,
    0x1A: RANDOM_FORWARDING, 0x1B: MULTICAST_FORWARDING, 0x20: SM_INFO, 0x31: LED_INFO,
}  # fmt: skip

PLACES = (
    Place(LID_ROUTED, MAD, MAD.size, (in_class(Class.SUBNET),)),
    Place(DIRECTED, MAD, 0, (in_class(Class.DIRECTED), IB_LAYOUT)),
    Place(OPA_DIRECTED, MAD, 0, (in_class(Class.DIRECTED), OPA_LAYOUT)),
    *(Place(header, MAD, SMP_DATA, (holds(code, *SMP_CLASSES),)) for code, header in ATTRIBUTES.items()),
)
