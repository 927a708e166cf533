"""All flows, connections and exchanges of a capture. Choose among them by their rows, and then ask for objects."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.found import Ints
from rdmascope.facts.connection import Connection
from rdmascope.facts.exchange import Exchange
from rdmascope.facts.flows import FlowFacts, flow_facts
from rdmascope.facts.followed import Followed
from rdmascope.facts.rows import FLOW_ROW, SERIALS_EACH, PairedBy
from rdmascope.identify.key import Route
from rdmascope.kernel.rows import Table

# Row n is connection n + 1. The first three are rows of flows and of exchanges, or -1.
CONNECTION_ROW = np.dtype([
    ("opener", np.int32), ("other", np.int32), ("exchange", np.int32), ("shares_keys", np.bool_),
    ("first_frame", np.int64), ("last_frame", np.int64),
])  # fmt: skip


@dataclass(frozen=True, eq=False)
class Connections:
    transports: Sequence[Followed]
    rows: Table  # of `CONNECTION_ROW`
    flows: Table  # of `FlowRow` (rows.pxd), of all transports in turn
    exchanges: Table  # of `ExchangeRow`, likewise
    exchange_connections: Ints  # the id for each of those, or 0

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Connection]:
        return map(self.by_id, range(1, len(self) + 1))

    def by_id(self, number: int) -> Connection:
        opener, other, exchange, shares_keys, first_frame, last_frame = self.rows.item(number - 1)
        first = self.flows[opener]
        return Connection(
            number,
            (self.flow(opener),) if other < 0 else (self.flow(opener), self.flow(other)),
            PairedBy(first["paired_by"]),
            None if exchange < 0 else self.exchange(exchange),
            first_frame,
            last_frame,
            bool(first["tied"]),
            shares_keys,
            other < 0 and bool(first["peer"]),
            int(first["route"]) in self._routes_with_tenants,
        )

    @cached_property
    def _routes_with_tenants(self) -> set[int]:
        if not self.flows["scope"].any():
            return set()
        sent = self.flows["packets"] > 0
        # Without counts, `unique` imports numpy.ma, which takes longer than all the rest.
        pairs, _ = np.unique(
            self.flows["route"][sent].astype(np.int64) << 32 | self.flows["scope"][sent], return_counts=True
        )
        routes, scopes = np.unique(pairs >> 32, return_counts=True)
        return set(routes[scopes > 1].tolist())

    def where(self, chosen: Mask) -> Iterator[Connection]:
        """`chosen` has a value for each connection."""
        return map(self.by_id, (np.flatnonzero(chosen) + 1).tolist())

    def summed(self, values: Table) -> Ints:
        """From a value for each flow, the sum for each connection."""
        others = self.rows["other"]
        sums: Ints = values[self.rows["opener"]].astype(np.int64) + np.where(others >= 0, values[others], 0)
        return sums

    def with_flows(self, chosen: Mask) -> Iterator[Connection]:
        """Those with a flow for which `chosen` is true."""
        return self.where(self.summed(chosen) > 0)

    def route(self, number: int) -> Route:
        return self.transports[number // SERIALS_EACH].routes[number]

    def on_routes(self, is_wanted: Callable[[Route], bool]) -> Mask:
        """For each flow, whether its route is wanted."""
        wanted = [number for own in self.transports for number, route in own.routes.items() if is_wanted(route)]
        return np.isin(self.flows["route"], wanted)

    def flow(self, row: int) -> FlowFacts:
        values = self.flows.item(row)
        serial = values[_SERIAL]
        own = self.transports[serial // SERIALS_EACH]
        row -= sum(len(earlier.flows) for earlier in self.transports[: serial // SERIALS_EACH])
        return flow_facts(own.routes[values[_ROUTE]], values, own.details[row], own.troubles.get(serial), own.dialect)

    def flows_where(self, chosen: Mask) -> Iterator[FlowFacts]:
        return map(self.flow, np.flatnonzero(chosen).tolist())

    def troubled(self) -> Mask:
        """For each flow, whether it has any events, or saw a NAK or a resend."""
        return np.isin(self.flows["serial"], [serial for own in self.transports for serial in own.troubles])

    def exchange(self, row: int) -> Exchange:
        found, connection = self.exchanges[row], int(self.exchange_connections[row])
        number, route = int(found["serial"]) // SERIALS_EACH, self.route(int(found["route"]))
        row -= sum(len(earlier.exchanges) for earlier in self.transports[:number])
        own = self.transports[number]
        return Exchange.unpack(route, int(found["fabric"]), connection, own.messages[row], own.bodies[row])

    def exchanges_where(self, chosen: Mask) -> Iterator[Exchange]:
        return map(self.exchange, np.flatnonzero(chosen).tolist())


_SERIAL, _ROUTE = map((FLOW_ROW.names or ()).index, ("serial", "route"))
