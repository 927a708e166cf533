"""Connections, findings and calls as Arrow tables. Their schemas do not depend on the capture."""

import json
from collections.abc import Iterable

from rdmascope.analysis.rows import ConnectionRow
from rdmascope.api.arrow import pa, schema_of
from rdmascope.facts.finding import Finding
from rdmascope.facts.time_spent import PARTS
from rdmascope.topics.calls.calls import Columns

_TEXT, _COUNT, _SMALL = pa.string(), pa.uint64(), pa.uint32()
_INSTANT, _DURATION = pa.timestamp("ns", "UTC"), pa.duration("ns")


def _all(kind: pa.DataType, names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names.split(), kind)


def _spread(kind: pa.DataType) -> pa.DataType:
    return pa.struct({"samples": _COUNT} | _all(kind, "min median p99 max"))


_TRAFFIC = _all(_COUNT, "packets messages payload_bytes goodput_bps retransmitted_packets naks rnr_naks cnps")
_DIRECTION = pa.struct(
    _all(_TEXT, "source destination")
    | _TRAFFIC
    | {"estimated_bytes": _COUNT, "acked_bytes": _COUNT, "time_lost_ns": _DURATION, "message_bytes": _spread(_COUNT)}
    | _all(_spread(_DURATION), "ack_latency_ns read_first_latency_ns read_latency_ns")
    | {"time_ns": pa.struct(dict.fromkeys(PARTS, _DURATION)), "limited_by": _TEXT}
    | _all(_COUNT, "rate_bps link_bps")
)
CONNECTIONS = schema_of(
    {"id": _COUNT}
    | _all(_TEXT, "transport fabric protocol paired_by scope")
    | {"address_a": _TEXT, "qpn_a": _SMALL, "address_b": _TEXT, "qpn_b": _SMALL}
    | _all(_TEXT, "host_a host_b process_a process_b")
    | _all(_SMALL, "rank_a rank_b")
    | {"first_frame": _COUNT, "last_frame": _COUNT, "start_ns": _INSTANT, "duration_ns": _DURATION}
    | _TRAFFIC
    | {"time_lost_ns": _DURATION, "limited_by": _TEXT, "filter": _TEXT, "directions": pa.list_(_DIRECTION)}
)
FINDINGS = schema_of(
    _all(_TEXT, "code severity confidence")
    | {"connection": _COUNT, "count": _COUNT, "frames": pa.list_(_COUNT)}
    | _all(_TEXT, "summary advice filter details caused_by")
    | {"time_ns": _INSTANT, "culprit": _TEXT, "victims": pa.list_(_TEXT)}
    | {"evidence": pa.list_(pa.struct({"file": _TEXT, "line": _COUNT}))}
)
CALLS = schema_of(
    _all(_TEXT, "protocol operation")
    | _all(_COUNT, "bytes request_frame response_frame")
    | {"status": _TEXT, "status_code": _SMALL, "latency_ns": _DURATION, "state": _TEXT, "time_ns": _INSTANT}
    | {"client": _TEXT, "server": _TEXT, "qpn": _SMALL}
    | _all(_COUNT, "id namespace lba blocks program version procedure offset credits")
    | _all(_COUNT, "rdma_reads rdma_writes rdma_bytes first_data_frame last_data_frame")
    | {"damaged": pa.bool_()}
)


def connections_table(connections: Iterable[ConnectionRow]) -> pa.Table:
    rows = [row.to_dict() for row in connections]
    for row in rows:
        row |= {
            f"{key}_{side}": value for side, end in zip("ab", row["ends"], strict=True) for key, value in end.items()
        }
    return pa.Table.from_pylist(rows, CONNECTIONS)


def findings_table(findings: Iterable[Finding]) -> pa.Table:
    """`details` differs by code, so it is JSON text."""
    rows = [finding.to_dict() | {"details": json.dumps(finding.details)} for finding in findings]
    return pa.Table.from_pylist(rows, FINDINGS)


def calls_table(pages: Iterable[Columns]) -> pa.Table:
    return pa.Table.from_batches([pa.RecordBatch.from_pydict(page, CALLS) for page in pages], CALLS)
