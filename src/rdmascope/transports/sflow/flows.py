"""From the tallies to flows. Nothing in a sample tells which flow runs the other way, so each is its own connection."""

from dataclasses import replace

import numpy as np

from rdmascope.batch import Mask
from rdmascope.facts.followed import Followed
from rdmascope.facts.rows import FLOW_ROW, Priorities
from rdmascope.facts.sampling import FLOW, ROUTE, SAMPLED_FLOW, Sighted, best_estimates, grouped, route_of
from rdmascope.identify.key import Route
from rdmascope.kernel.rows import Table
from rdmascope.wire.opcodes import Transport

_OF_PACKETS = (Sighted.TRAFFIC, Sighted.NAK, Sighted.RNR_NAK, Sighted.CNP)


def _reduced(how: np.ufunc, values: Table, firsts: Table, groups: Table) -> Table:
    result = np.zeros(len(firsts), np.int64) if how is np.add else values[firsts].astype(np.int64)
    how.at(result, groups, values.astype(np.int64))
    return result


def with_tallies(own: Followed, kept: Mask, first_serial: int) -> Followed:
    """As if only the samples of these tallies had come."""
    assert own.sampling
    rows = own.sampling.rows[kept]
    flows, scaled, routes = flows_of(rows[:0] if own.sampling.beside_rdma else rows, first_serial)
    traffic = rows[rows["what"] == Sighted.TRAFFIC]
    sampling = replace(
        own.sampling,
        rdma_samples=int(traffic["count"].sum()),
        rdma_estimated=int(traffic["estimated"].sum()),
        rows=rows,
        frames=own.sampling.frames[kept],
        flows=scaled,
    )
    return replace(own, routes=routes, flows=flows, details=own.details[: len(flows)], sampling=sampling)


def flows_of(tallies: Table, first_serial: int) -> tuple[Table, Table, dict[int, Route]]:
    """Rows of `FlowRow`, by serial; a `SAMPLED_FLOW` for each; and their routes."""
    rows = tallies[np.isin(tallies["what"], _OF_PACKETS)]
    firsts, groups = grouped(rows, FLOW)
    route_firsts, routes = grouped(rows[firsts], ROUTE)
    flows = np.zeros(len(firsts), FLOW_ROW)

    def counts(what: Sighted) -> Table:
        return np.where(rows["what"] == what, rows["count"], 0)

    for name, how, values in (
        ("packets", np.add, counts(Sighted.TRAFFIC)),
        ("naks", np.add, counts(Sighted.NAK)),
        ("rnr_naks", np.add, counts(Sighted.RNR_NAK)),
        *((name, np.add, rows[name]) for name in ("wire_bytes", "payload_bytes")),
        *((name, np.minimum, rows[name]) for name in ("first_frame", "first_ns")),
        *((name, np.maximum, rows[name]) for name in ("last_frame", "last_ns", "fabric", "transport")),
        ("port", np.maximum, rows["udp_port"]),
    ):
        flows[name] = _reduced(how, values, firsts, groups)
    flows["transport"][flows["transport"] < 0] = Transport.CNP
    flows["queue"], flows["quiet_ns"] = rows["queue"][firsts], flows["last_ns"]
    flows["serial"] = first_serial + rows["serial"][firsts]
    flows["route"] = first_serial + routes
    flows["opener"] = flows["serial"] * _reduced(np.maximum, rows["connected"], firsts, groups)
    flows["priority"], flows["largest_acked"] = Priorities.NO_PRIORITY, -1
    scaled, traffic = np.zeros(len(flows), SAMPLED_FLOW), rows.copy()
    traffic["estimated"] *= rows["what"] == Sighted.TRAFFIC
    scaled["serial"], scaled["cnps"] = flows["serial"], _reduced(np.add, counts(Sighted.CNP), firsts, groups)
    scaled["packets"], scaled["payload_bytes"] = (
        best_estimates(traffic, name, groups) for name in ("estimated", "estimated_bytes")
    )
    return (
        flows,
        scaled,
        {first_serial + number: route_of(row) for number, row in enumerate(rows[firsts[route_firsts]])},
    )
