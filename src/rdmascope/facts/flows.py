"""What one `Key` sent. A flow is kept as a row and a few bytes; these objects are built for the flows asked about."""

from collections.abc import Mapping
from operator import itemgetter
from typing import NamedTuple

from rdmascope.facts.recovery import Recovery
from rdmascope.facts.rows import FLOW_ROW
from rdmascope.identify.key import End, Key, Route
from rdmascope.tally.evidence import Evidence
from rdmascope.tally.histogram import EMPTY, Histogram
from rdmascope.tally.packing import Unpacker
from rdmascope.tally.seen import Seen
from rdmascope.wire.fabric import Fabric

Events = Mapping[Seen, Evidence]


class Dialect(NamedTuple):
    """The fields by which filters name a transport's packets."""

    queue: str
    source_queue: str
    sequence: str
    end: type[End] = End


class RequestFacts(NamedTuple):
    """Of one end's requests, and the responses that they drew."""

    events: Events
    recovery: Recovery | None
    sizes: Histogram = EMPTY
    ack_latency: Histogram = EMPTY
    read_first_latency: Histogram = EMPTY
    read_latency: Histogram = EMPTY
    # From here on, members of `FlowRow`.
    sent: int = 0  # packets
    answers: int = 0
    messages: int = 0
    payload_bytes: int = 0
    acked_bytes: int = 0
    largest_acked: int = -1
    resent: int = 0
    psns: int = 0  # from its first to its last, captured or not
    mtu: int = 0  # 0 if unknown


class Trouble(NamedTuple):
    """All of a flow that is not numbers. A healthy one has none."""

    events: Events
    request_events: Events
    recovery: Recovery | None
    unseen_requester: RequestFacts | None


_NO_TROUBLE = Trouble({}, {}, None, None)


class FlowFacts(NamedTuple):
    key: Key
    dialect: Dialect
    events: Events  # of single packets: marks, damage, copies
    priorities: Mapping[tuple[bool, int], Evidence]  # by whether they are responses, and their packed priority
    requests: RequestFacts
    unseen_requester: RequestFacts | None  # the requests that it answered while it had no peer
    # From here on, members of `FlowRow`.
    serial: int
    connection: int  # 0 for MADs, multicast, lone CNPs and unknown opcodes
    fabric: int
    transport: int
    port: int  # UDP source
    doubled: int  # 1 if the capture holds its packets twice
    packets: int
    wire_bytes: int
    first_frame: int
    first_ns: int
    last_frame: int
    last_ns: int
    not_ect: int  # data packets that allowed no ECN mark
    responses: int
    naks: int
    rnr_naks: int
    response_bytes: int
    response_mtu: int
    scope: int
    self_addressed: int  # 1 if its frames go to the MAC that they come from

    @property
    def payload_bytes(self) -> int:
        return self.requests.payload_bytes + self.response_bytes

    @property
    def filter(self) -> str:
        key, fields = self.key, self.dialect
        text = f"{key.route.filter} and {fields.queue} == {key.queue}"
        if key.source_queue is not None:
            text += f" and {fields.source_queue} == {key.source_queue}"
        if self.fabric == Fabric.OPA_9B:  # Wireshark has other names there
            return text.replace("infiniband.lrh.", "opa.9b.").replace("infiniband.", "opa.")
        return text


def _picker(fields: tuple[str, ...]) -> "itemgetter[tuple[int, ...]]":
    names = FLOW_ROW.names or ()
    return itemgetter(*(names.index(field) for field in fields if field in names))


_OF_FLOW, _OF_REQUESTS = _picker(FlowFacts._fields), _picker(RequestFacts._fields)
HISTOGRAMS = sum(kind is Histogram for kind in RequestFacts.__annotations__.values())


def flow_facts(
    route: Route, row: tuple[int, ...], details: bytes, trouble: Trouble | None, dialect: Dialect
) -> FlowFacts:
    """`details` holds the histograms of `RequestFacts`; then how many priorities, and the evidence for each."""
    packed, trouble = Unpacker(details), trouble or _NO_TROUBLE
    histograms = [packed.histogram() for _ in range(HISTOGRAMS)]
    marks = [packed.evidence() for _ in range(packed.number())]
    return FlowFacts._make((
        Key.of(route, row[0]),
        dialect,
        trouble.events,
        {(some.example < 0, abs(some.example) - 1): some for some in marks},
        RequestFacts._make((trouble.request_events, trouble.recovery, *histograms, *_OF_REQUESTS(row))),
        trouble.unseen_requester,
        *_OF_FLOW(row),
    ))  # fmt: skip
