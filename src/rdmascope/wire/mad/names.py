"""What management classes, methods, attributes and statuses are called. The last three depend on the class."""

from enum import IntEnum

IB_VERSION, OPA_VERSION = 0x01, 0x80  # base versions
RESPONSE_BIT = 0x80
DIRECTION_BIT = 0x8000  # of a directed-route SMP's status


class Class(IntEnum):
    SUBNET = 0x01
    ADMINISTRATION = 0x03
    PERFORMANCE = 0x04
    BASEBOARD = 0x05
    DEVICE = 0x06
    CM = 0x07
    SNMP = 0x08
    DEVICE_ADMINISTRATION = 0x10
    BOOT = 0x11
    BOOT_INFORMATION = 0x12
    CONGESTION = 0x21
    OPA_PERFORMANCE_ADMINISTRATION = 0x32
    DIRECTED = 0x81


class Method(IntEnum):
    GET = 0x01
    SET = 0x02
    SEND = 0x03
    TRAP = 0x05
    REPORT = 0x06
    TRAP_REPRESS = 0x07
    GET_TABLE = 0x12
    GET_MULTI = 0x14
    DELETE = 0x15


SMP_CLASSES = (Class.SUBNET, Class.DIRECTED)
VENDOR_CLASSES = range(0x09, 0x10)
APPLICATION_CLASSES = range(0x10, 0x30)
OUI_CLASSES = range(0x30, 0x50)  # the second vendor range, whose MADs name their vendor

CLASS_NAMES: dict[int, str] = {
    **{code: f"Vendor {code:#04x}" for code in (*VENDOR_CLASSES, *OUI_CLASSES)},
    **{code: f"Application {code:#04x}" for code in APPLICATION_CLASSES},
    Class.SUBNET: "Subn",
    Class.DIRECTED: "SubnDirected",
    Class.ADMINISTRATION: "SubnAdm",
    Class.PERFORMANCE: "PerfMgt",
    Class.BASEBOARD: "Baseboard",
    Class.DEVICE: "DevMgt",
    Class.CM: "CM",
    Class.SNMP: "SNMP",
    Class.DEVICE_ADMINISTRATION: "DevAdm",
    Class.BOOT: "BootMgt",
    Class.BOOT_INFORMATION: "BIS",
    Class.CONGESTION: "CongestionControl",
}

_METHODS = {
    0x01: "Get", 0x02: "Set", 0x03: "Send", 0x05: "Trap", 0x06: "Report", 0x07: "TrapRepress", 0x81: "GetResp",
    0x86: "ReportResp",
}  # fmt: skip
METHOD_NAMES = _METHODS | {
    0x12: "GetTable", 0x13: "GetTraceTable", 0x14: "GetMulti", 0x15: "Delete", 0x92: "GetTableResp",
    0x94: "GetMultiResp", 0x95: "DeleteResp",
}  # fmt: skip

_COMMON = {0x01: "ClassPortInfo", 0x02: "Notice", 0x03: "InformInfo"}
_EVERY_SUBNET = {
    0x10: "NodeDescription", 0x11: "NodeInfo", 0x12: "SwitchInfo", 0x15: "PortInfo", 0x16: "P_KeyTable",
    0x18: "VLArbitrationTable", 0x19: "LinearForwardingTable", 0x1B: "MulticastForwardingTable", 0x20: "SMInfo",
    0x31: "LedInfo", 0x32: "CableInfo",
}  # fmt: skip
_IB_SUBNET = _EVERY_SUBNET | {
    0x14: "GUIDInfo", 0x17: "SLtoVLMappingTable", 0x1A: "RandomForwardingTable", 0x1C: "LinkSpeedWidthPairsTable",
    0x1D: "VendorSpecificMadsTable", 0x30: "VendorDiag", 0x33: "PortInfoExtended", 0xFF90: "MlnxExtPortInfo",
}  # fmt: skip
_OPA_SUBNET = _EVERY_SUBNET | {
    0x17: "SLtoSCMappingTable", 0x80: "Aggregate", 0x81: "SCtoSCMappingTable", 0x82: "SCtoSLMappingTable",
    0x83: "SCtoVLrMappingTable", 0x84: "SCtoVLtMappingTable", 0x85: "SCtoVLntMappingTable", 0x87: "PortStateInfo",
    0x88: "PortGroupForwardingTable", 0x89: "PortGroupTable", 0x8A: "BufferControlTable", 0x8B: "CongestionInfo",
    0x8C: "SwitchCongestionLog", 0x8D: "SwitchCongestionSetting", 0x8E: "SwitchPortCongestionSetting",
    0x8F: "HFICongestionLog", 0x90: "HFICongestionSetting", 0x91: "HFICongestionControlTable",
}  # fmt: skip
_EVERY_RECORD = {
    0x11: "NodeRecord", 0x12: "PortInfoRecord", 0x14: "SwitchInfoRecord", 0x15: "LinearForwardingTableRecord",
    0x17: "MulticastForwardingTableRecord", 0x18: "SMInfoRecord", 0x19: "LinkSpeedWidthPairsTableRecord",
    0x20: "LinkRecord", 0x31: "ServiceRecord", 0x33: "P_KeyTableRecord", 0x35: "PathRecord",
    0x36: "VLArbitrationTableRecord", 0x38: "MCMemberRecord", 0x39: "TraceRecord", 0x3A: "MultiPathRecord",
    0x3B: "ServiceAssociationRecord", 0xF3: "InformInfoRecord",
}  # fmt: skip
_IB_RECORDS = _EVERY_RECORD | {
    0x13: "SLtoVLMappingTableRecord", 0x16: "RandomForwardingTableRecord", 0x30: "GUIDInfoRecord",
}  # fmt: skip
_OPA_RECORDS = _EVERY_RECORD | {
    0x13: "SCMappingTableRecord", 0x80: "SLtoSCMappingTableRecord", 0x81: "SCtoSLMappingTableRecord",
    0x82: "SCtoVLntMappingTableRecord", 0x83: "SCtoVLtMappingTableRecord", 0x84: "SCtoVLrMappingTableRecord",
    0x85: "PortGroupForwardingTableRecord", 0x88: "CableInfoRecord", 0x89: "VFInfoRecord", 0x8A: "PortStateInfoRecord",
    0x8B: "PortGroupTableRecord", 0x8C: "BufferControlTableRecord", 0x8D: "FabricInfoRecord",
    0x90: "QuarantinedNodeRecord", 0x91: "CongestionInfoRecord", 0x92: "SwitchCongestionRecord",
    0x93: "SwitchPortCongestionRecord", 0x94: "HFICongestionRecord", 0x95: "HFICongestionControlRecord",
    0x9B: "DeviceGroupMemberRecord", 0x9C: "DeviceGroupNameRecord", 0x9D: "DeviceTreeMemberRecord",
    0xA3: "SwitchCostRecord",
}  # fmt: skip
_ATTRIBUTES: dict[tuple[int, int], dict[int, str]] = {
    **{(IB_VERSION, code): _IB_SUBNET for code in SMP_CLASSES},
    **{(OPA_VERSION, code): _OPA_SUBNET for code in SMP_CLASSES},
    (IB_VERSION, Class.ADMINISTRATION): _IB_RECORDS,
    (OPA_VERSION, Class.ADMINISTRATION): _OPA_RECORDS,
    (IB_VERSION, Class.PERFORMANCE): {
        0x10: "PortSamplesControl", 0x11: "PortSamplesResult", 0x12: "PortCounters", 0x15: "PortRcvErrorDetails",
        0x16: "PortXmitDiscardDetails", 0x17: "PortOpRcvCounters", 0x18: "PortFlowCtlCounters",
        0x19: "PortVLOpPackets", 0x1A: "PortVLOpData", 0x1B: "PortVLXmitFlowCtlUpdateErrors",
        0x1C: "PortVLXmitWaitCounters", 0x1D: "PortCountersExtended", 0x1F: "PortExtendedSpeedsCounters",
        0x30: "SwPortVLCongestion", 0x31: "PortRcvConCtrl", 0x32: "PortSLRcvFECN", 0x33: "PortSLRcvBECN",
        0x34: "PortXmitConCtrl", 0x35: "PortVLXmitTimeCong", 0x36: "PortXmitDataSL", 0x37: "PortRcvDataSL",
    },
    (OPA_VERSION, Class.PERFORMANCE): {
        0x40: "PortStatus", 0x41: "ClearPortStatus", 0x42: "DataPortCounters", 0x43: "ErrorPortCounters",
        0x44: "ErrorInfo",
    },
    (IB_VERSION, Class.DEVICE): {
        0x10: "IOUnitInfo", 0x11: "IOControllerProfile", 0x12: "ServiceEntries", 0x20: "DiagnosticTimeout",
        0x21: "PrepareToTest", 0x22: "TestDeviceOnce", 0x23: "TestDeviceLoop", 0x24: "DiagCode",
    },
    (IB_VERSION, Class.CONGESTION): {
        0x11: "CongestionInfo", 0x12: "CongestionKeyInfo", 0x13: "CongestionLog", 0x14: "SwitchCongestionSetting",
        0x15: "SwitchPortCongestionSetting", 0x16: "CACongestionSetting", 0x17: "CongestionControlTable",
        0x18: "TimeStamp",
    },
    (IB_VERSION, Class.CM): dict(enumerate(
        ("REQ", "MRA", "REJ", "REP", "RTU", "DREQ", "DREP", "SIDR_REQ", "SIDR_REP", "LAP", "APR"), 0x10
    )),
}  # fmt: skip


def attribute_key(version: int, mgmt_class: int, attribute: int) -> int:
    """The value of `mad.attribute`: an attribute ID with the base version and class that give it its meaning."""
    return version << 24 | mgmt_class << 16 | attribute


ATTRIBUTE_NAMES = {
    attribute_key(version, code, attribute): name
    for version in (IB_VERSION, OPA_VERSION)
    for code in CLASS_NAMES
    for attribute, name in (_COMMON | _ATTRIBUTES.get((version, code), {})).items()
}

BUSY, REDIRECT, UNSUPPORTED_METHOD, UNSUPPORTED_ATTRIBUTE, NO_RECORDS = 0x01, 0x02, 0x08, 0x0C, 0x0300
_INVALID = {1: "unsupported version", 2: "unsupported method", 3: "unsupported attribute", 7: "invalid value"}
_SA_STATUSES = {
    1: "no resources", 2: "invalid request", 3: "no records", 4: "too many records", 5: "invalid GID",
    6: "too few components", 7: "request denied", 8: "priority suggested",
}  # fmt: skip


def class_of(key: int) -> int:
    return key >> 16 & 0xFF


def _is_performance_administration(key: int) -> bool:
    return key >> 16 == OPA_VERSION << 8 | Class.OPA_PERFORMANCE_ADMINISTRATION


def class_name(key: int) -> str:
    if _is_performance_administration(key):
        return "PerfAdm"
    return CLASS_NAMES.get(class_of(key), f"Class {class_of(key):#04x}")


def method_name(key: int, method: int) -> str:
    has_tables = class_of(key) == Class.ADMINISTRATION or _is_performance_administration(key)
    return (METHOD_NAMES if has_tables else _METHODS).get(method, f"Method {method:#04x}")


def attribute_name(key: int) -> str:
    return ATTRIBUTE_NAMES.get(key) or _COMMON.get(key & 0xFFFF, f"Attribute {key & 0xFFFF:#06x}")


def operation_name(key: int, method: int) -> str:
    """`SubnAdm GetTable(PathRecord)`."""
    return f"{class_name(key)} {method_name(key, method)}({attribute_name(key)})"


def status_words(mgmt_class: int, status: int) -> str:
    if mgmt_class == Class.DIRECTED:
        status &= ~DIRECTION_BIT
    words = [word for bit, word in ((BUSY, "busy"), (REDIRECT, "redirect")) if status & bit]
    if invalid := status >> 2 & 7:
        words.append(_INVALID.get(invalid, f"invalid field, code {invalid}"))
    if reserved := status & 0xE0:
        words.append(f"reserved bits {reserved:#04x}")
    if own := status >> 8:
        known = _SA_STATUSES if mgmt_class == Class.ADMINISTRATION else {}
        words.append(known.get(own, f"class status {own:#04x}"))
    return ", ".join(words) or "success"
