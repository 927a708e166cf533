"""Lines for management datagrams outside the CM's own messages."""

from collections.abc import Iterator

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.decoded import Decoded
from rdmascope.layout import Kind, View, plain_value
from rdmascope.wire.mad import administration, cm, general, names, notice, subnet
from rdmascope.wire.mad.common import MAD
from rdmascope.wire.mad.general import RmppType
from rdmascope.wire.mad.management import attribute_headers
from rdmascope.wire.mad.names import Class, Method
from rdmascope.wire.mad.performance import FAULT_COUNTERS

# What a line shows of each attribute, by its header's name: a label and a field.
_SHOWN = {
    "nodedescription": {"name": "nodestring"},
    "nodeinfo": {"type": "nodetype", "guid": "nodeguid", "ports": "numports"},
    "portinfo": {"lid": "lid", "state": "portstate", "width": "linkwidthactive", "mtu": "neighbormtu"},
    "sminfo": {"guid": "guid", "state": "smstate", "priority": "priority"},
    "informinfo": {"action": "subscribe", "trap": "trapnumberdeviceid"},
    "pathrecord": {"slid": "slid", "dlid": "dlid", "sl": "sl", "mtu": "mtu", "rate": "rate"},
    "mcmemberrecord": {"mgid": "mgid", "mlid": "mlid"},
    "portcounters": {"port": "portselect"},
    "portcounters_ext": {"port": "portselect"},
}
_SA_AT = MAD.size + general.RMPP.size
_FAULT_FIELDS = sorted(name.lower() for name in FAULT_COUNTERS)
_METHODS_WITH_DATA = (Method.SET, Method.TRAP, Method.REPORT, Method.DELETE, Method.GET | names.RESPONSE_BIT)


class ManagementDescriber:
    def notes(self, decoded: Decoded, wanted: Mask) -> Iterator[tuple[int, str]]:
        if not decoded.locate("mad"):
            return
        is_message = decoded.meets(cm.IS_CM) & np.isin(decoded.column("mad.attributeid").values, list(cm.MESSAGES))
        layers = decoded.layers
        for row in np.flatnonzero(wanted & (layers["mad"] >= 0) & ~is_message).tolist():
            if raw := decoded.batch.packet(row)[layers["mad"][row] : layers["limit"][row]]:
                yield row, _describe(raw)


def _describe(raw: bytes) -> str:
    common = MAD.view(raw, 0)
    key, method = common["attribute"], common["method"]
    if key is None:
        known = f"{names.class_name(names.attribute_key(raw[0], raw[1], 0))} " if len(raw) > 1 else ""
        return f"{known}MAD, cut after {len(raw)} bytes"
    mgmt_class = names.class_of(key)
    parts = [names.operation_name(key, method), f"tid={common['transactionid']:#x}"]
    if common["attributemodifier"]:
        parts.append(f"modifier={common['attributemodifier']}")
    if mgmt_class == Class.DIRECTED:
        parts += _path(raw)
    status = names.status_words(mgmt_class, common["status"]) if method & names.RESPONSE_BIT else "success"
    if segment := _segment(general.RMPP.view(raw, MAD.size)) if mgmt_class in general.RMPP_CLASSES else "":
        parts.append(segment)
    elif status == "success" and method in _METHODS_WITH_DATA:
        parts += _figures(raw, key)
    elif mgmt_class == Class.ADMINISTRATION and (mask := administration.SA.view(raw, _SA_AT)["componentmask"]):
        parts.append(f"by {administration.component_words(mask, key) or hex(mask)}")
    return " ".join(filter(None, parts)) + ("" if status == "success" else f" [{status}]")


def _path(raw: bytes) -> list[str]:
    header = {names.IB_VERSION: subnet.DIRECTED, names.OPA_VERSION: subnet.OPA_DIRECTED}.get(raw[0])
    if header is None:
        return []
    first, hops = header["initialpath"].at // 8, header.view(raw)["hopcount"]
    path = raw[first : first + min(hops + 1, subnet.MAX_PATH)]
    return [f"path={plain_value(Kind.PATH, path)!s}" if len(path) > hops else f"hops={hops}"]


def _segment(rmpp: View) -> str:
    kind, flags = rmpp["rmpptype"], rmpp["rmppflags"]
    if rmpp["data2"] is None or not flags & general.RMPP_ACTIVE:
        return ""
    if kind == RmppType.DATA:
        return f"RMPP segment {rmpp['data1']}" + (", last" if flags & general.RMPP_LAST else "")
    if kind == RmppType.ACK:
        return f"RMPP ACK segment={rmpp['data1']} window={rmpp['data2']}"
    return f"RMPP {RmppType(kind).name}: {rmpp.text('rmppstatus')}" if kind in (RmppType.STOP, RmppType.ABORT) else ""


def _figures(raw: bytes, key: int) -> Iterator[str]:
    mgmt_class = names.class_of(key)
    if found := notice.notice_in(raw):
        yield notice.notice_words(found, mgmt_class)
    for header, offset in administration.in_a_row(attribute_headers(key)):
        body = header.view(raw, general.DATA_OFFSETS[mgmt_class] + offset)
        shown = _SHOWN.get(header.name, {})
        if header.name.startswith("portcounters"):
            shown = shown | {name: name for name in _FAULT_FIELDS if body[name]}
        yield from (f"{label}={text}" for label, name in shown.items() if (text := body.text(name)))
        if header is subnet.PORT_INFO and (speed := subnet.speed_words(body)):
            yield f"speed={speed}"
