"""PSNs, or TCP's sequence numbers, against time, as assets/sequence.js takes it.

Times count from the first packet.
"""

import numpy as np

from rdmascope.facts.connection import Connection, RequestStream
from rdmascope.facts.facts import Facts
from rdmascope.facts.rows import SERIALS_EACH
from rdmascope.facts.traces import PointKind, Traces
from rdmascope.identify.key import Socket
from rdmascope.present.html.page import Chart
from rdmascope.wire.transport import PSN_MASK

_OF_BTH: Chart = {"number": "PSN", "wrap": PSN_MASK + 1, "labels": {"nak": "NAK"}}
_OF_TCP: Chart = {"number": "TCP sequence number", "wrap": 1 << 32, "labels": {"request": "Segment", "nak": "SACK"}}


def _stream_chart(facts: Facts, traces: Traces, stream: RequestStream) -> Chart | None:
    requests, responses = traces.lane(stream.forward, responses=False), traces.lane(stream.backward, responses=True)
    over_tcp = isinstance(stream.requester, Socket)
    if over_tcp and requests.packets < 2:  # only its MPA request or reply
        return None
    if len(requests.points) and len(responses.points) and not over_tcp:
        # Each lane unwraps from its own first packet, and those may lie on either side of a wrap.
        first = responses.points[0]
        near = requests.points[max(0, int(np.searchsorted(requests.points["frame"], first["frame"])) - 1)]
        responses.points["psn"] += round(int(near["psn"] - first["psn"]) / (PSN_MASK + 1)) * (PSN_MASK + 1)
    points = np.concatenate([requests.points, responses.points])
    if not len(points):
        return None
    points = points[np.lexsort((points["frame"], points["time_ns"]))]
    return (_OF_TCP if over_tcp else _OF_BTH) | {
        "title": f"{facts.end(stream.requester)} to {facts.end(stream.responder)}",
        "packets": requests.packets + responses.packets,
        "troubled": bool((points["kind"] >= PointKind.RESENT.value).any()),
        "names": [kind.name.lower() for kind in PointKind],
        "kinds": points["kind"].tolist(),
        "times": (points["time_ns"] - facts.capture.first_ns).tolist(),
        "psns": points["psn"].tolist(),
        "frames": points["frame"].tolist(),
    }


def traces_of(facts: Facts, connection: Connection) -> Traces | None:
    """None for samples."""
    return facts.connections.transports[connection.flows[0].serial // SERIALS_EACH].traces


def charts(facts: Facts, connection: Connection) -> list[Chart]:
    """One for each direction of requests."""
    traces = traces_of(facts, connection)
    found = [chart for stream in connection.streams if traces and (chart := _stream_chart(facts, traces, stream))]
    return sorted(found, key=lambda chart: (not chart["troubled"], -chart["packets"]))
