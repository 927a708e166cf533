"""Lines for connection management messages."""

from collections.abc import Iterator

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.decoded import Decoded
from rdmascope.layout import View
from rdmascope.wire.mad import cm
from rdmascope.wire.mad.cm import Message
from rdmascope.wire.mad.common import MAD
from rdmascope.wire.mad.rejection import rejection_words, sidr_words

REMEMBERED_REQUESTS = 65_536

# What each line shows after the message's name: a label and a field.
_SHOWN = {
    Message.REQ: {"qp": "localqpn", "psn": "startpsn", "mtu": "pppmtu", "sl": "prim_sl", "id": "localcommid"},
    Message.MRA: {"for": "msgmraed", "wait": "servicetimeout", "id": "remotecommid"},
    Message.REJ: {"id": "remotecommid"},
    Message.REP: {"qp": "localqpn", "psn": "startpsn", "id": "localcommid", "peer": "remotecommid"},
    Message.RTU: {"id": "localcommid", "peer": "remotecommid"},
    Message.DREQ: {"qp": "remoteqpn", "id": "localcommid", "peer": "remotecommid"},
    Message.DREP: {"id": "localcommid", "peer": "remotecommid"},
    Message.SIDR_REQ: {"id": "requestid"},
    Message.SIDR_REP: {"qp": "qpn", "id": "requestid"},
    Message.LAP: {"qp": "remoteqpn", "id": "localcommid", "peer": "remotecommid"},
    Message.APR: {"status": "status", "id": "localcommid", "peer": "remotecommid"},
}


class CmDescriber:
    def __init__(self) -> None:
        self._services: dict[tuple[int, int], int] = {}

    def notes(self, decoded: Decoded, wanted: Mask) -> Iterator[tuple[int, str]]:
        if not decoded.locate("mad"):
            return
        for row in np.flatnonzero(decoded.meets(cm.IS_CM)).tolist():
            raw, start = decoded.batch.packet(row)[: decoded.layers["limit"][row]], int(decoded.layers["mad"][row])
            common = MAD.view(raw, start)
            if common["attributeid"] not in cm.MESSAGES:
                continue
            kind = Message(common["attributeid"])
            body = cm.MESSAGES[kind].view(raw, start + MAD.size)
            if kind == Message.REQ:
                self._remember((common["transactionid"], body["localcommid"]), body["serviceid"])
            if wanted[row]:
                yield row, f"CM {kind.name.replace('_', ' ')}{self._gist(kind, common, body)}{_figures(kind, body)}"

    def _remember(self, request: tuple[int, int], service: int) -> None:
        if len(self._services) >= REMEMBERED_REQUESTS:
            self._services = dict(list(self._services.items())[REMEMBERED_REQUESTS // 2 :])
        self._services[request] = service

    def _gist(self, kind: Message, common: View, body: View) -> str:
        if kind in (Message.REQ, Message.SIDR_REQ) and body["serviceid"] is not None:
            return f" to {cm.service_words(body['serviceid'])}"
        if kind == Message.REJ and body["reason"] is not None:
            return f" {rejection_words(body, self._services.get((common['transactionid'], body['remotecommid'])))}"
        if kind == Message.SIDR_REP and body["status"]:
            return f" {sidr_words(body['status'], body['serviceid'])}"
        return ""


def _figures(kind: Message, body: View) -> str:
    text = ""
    for label, name in _SHOWN[kind].items():
        if (value := body[name]) is not None:
            text += f" {label}={body.header[name].words(value) or (hex(value) if name.endswith('id') else value)}"
    return text
