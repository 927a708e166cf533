"""Kernel: the flows of all iWARP connections, and the segments and PDUs that go to each."""

from typing import Any

import cython
import numpy as np
from cython import address

from rdmascope.facts.rows import FLOW_ROW
from rdmascope.identify.address import Address, Family
from rdmascope.identify.key import Route

if not cython.compiled:
    from rdmascope.decode.iwarp.rows import PduRow, PduTable, SegmentRow, SegmentTable, ahead
    from rdmascope.facts.rows import FlowTable
    from rdmascope.identify.table import family_of, host_word, queue_word, scope_of
    from rdmascope.kernel.native import ByteArray, Bytes, IntTable, OutArray, address, i64, part, whole
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.tally.events import Occurrences
    from rdmascope.tally.packing import Packer
    from rdmascope.transports.iwarp.flow import TcpFlow
    from rdmascope.transports.iwarp.port import Port
    from rdmascope.transports.iwarp.sent import Placed, Sent

MOST_FLOWS = 262_144


class TcpFlows:
    def __init__(self, first_serial: i64, link_bps: i64) -> None:
        self.flows: dict[int, TcpFlow] = {}  # by stream, in the order of their serials
        self.routes: dict[int, Route] = {}
        self.untracked = Occurrences()
        self._route_numbers: dict[Route, int] = {}
        self._serial = self._route = first_serial
        self._link_bps = link_bps
        self._ports: dict[Address, Port] = {}

    def add_segments(
        self,
        buffer: ByteArray,
        frames: FrameTable,
        layers: LayersTable,
        segments: SegmentTable,
        outcomes: OutArray,
        placed: IntTable,
    ) -> None:
        """Sets each packet's outcome to how it was `Sent`, and its row of `Placed` if that table has rows."""
        data: Bytes = whole(buffer)
        flow: TcpFlow = None  # type: ignore[assignment]
        stream: i64 = 0
        row: i64
        for row in range(frames.shape[0]):
            segment: SegmentRow = address(segments[row])
            if not segment.stream:
                continue
            frame: FrameRow = address(frames[row])
            if segment.stream != stream:
                is_peer: cython.bint = flow is not None and segment.stream == stream ^ 1
                stream = segment.stream
                flow = flow.peer if is_peer else self.flows.get(stream)  # type: ignore[assignment]
            if flow is None and len(self.flows) < MOST_FLOWS:
                flow = self._open(part(data, frame.offset, frame.captured), address(layers[row]), segment)
            if flow is None:
                self.untracked.add(frame.number, frame.time_ns, 0, 0)
                continue
            if not flow.packets:
                flow.scope = scope_of(part(data, frame.offset, frame.captured), address(layers[row]))
            acked: i64 = flow.peer.sender.acked
            outcomes[row] = flow.add(segment, frame)
            if placed.shape[0] and outcomes[row] != Sent.COPY:
                placed[row, Placed.SERIAL] = flow.serial
                if outcomes[row] != Sent.PROBE:
                    placed[row, Placed.DATA] = flow.sender.high + ahead(segment.seq, flow.sender.high)
                is_telling: cython.bint = not segment.length or segment.sack_start != segment.sack_end
                if flow.peer.sender.acked > acked > 0 or (is_telling and flow.peer.sender.in_flight()):
                    placed[row, Placed.ACK] = flow.peer.sender.acked

    def add_pdus(self, pdus: PduTable, heads: ByteArray) -> None:
        data: Bytes = whole(heads)
        flow: TcpFlow = None  # type: ignore[assignment]
        stream: i64 = 0
        row: i64
        for row in range(pdus.shape[0]):
            pdu: PduRow = address(pdus[row])
            if pdu.stream != stream:
                stream, flow = pdu.stream, self.flows.get(pdu.stream)  # type: ignore[assignment]
            if flow is not None:
                flow.messages.add(pdu, part(data, pdu.head, pdu.kept), flow.peer.messages)

    def finish(self, quiet_before_ns: int | None, end_ns: i64) -> None:
        flow: TcpFlow
        for flow in self.flows.values():
            if quiet_before_ns is None or flow.quiet_ns() < quiet_before_ns:
                flow.finish(end_ns)

    def forget(self, quiet_before_ns: i64) -> None:
        kept, routes = {}, {}
        flow: TcpFlow
        for stream, flow in self.flows.items():
            if flow.quiet_ns() >= quiet_before_ns:
                kept[stream], routes[flow.route] = flow, self.routes[flow.route]
        self.flows, self.routes = kept, routes
        self._route_numbers = {route: number for number, route in routes.items()}
        self._ports = {route.source: self._ports[route.source] for route in routes.values()}

    def link_bps(self) -> int:
        """The fastest that was measured."""
        return max([cython.cast(Port, port).measured_bps() for port in self._ports.values()], default=0)

    def freeze(self) -> tuple[Any, list[bytes], dict[int, Any], list[Any], int]:
        """The rows, the details, the troubles, the time accounts, and the number of FPDUs."""
        table = np.zeros(len(self.flows), FLOW_ROW)
        rows: FlowTable = table
        packer: Packer = Packer()
        details: list[bytes] = []
        troubles, spent = {}, []
        fpdus: i64 = 0
        flow: TcpFlow
        for flow in self.flows.values():
            flow.fill(address(rows[len(details)]))
            details.append(flow.details(packer))
            if (trouble := flow.trouble()) is not None:
                troubles[flow.serial] = trouble
            if flow.pace.packets:
                spent.append(flow.pace.frozen(flow.serial))
            fpdus += flow.messages.fpdus
        return table, details, troubles, spent, fpdus

    def _open(self, packet: Bytes, found: LayersRow, segment: SegmentRow) -> TcpFlow:
        family = Family(family_of(found))
        source = Address.of(family, host_word(packet, found, 0, 0), host_word(packet, found, 0, 1))
        route = Route(
            family, source, Address.of(family, host_word(packet, found, 1, 0), host_word(packet, found, 1, 1))
        )
        there: i64 = queue_word(segment.destination_port, segment.source_port)
        back: i64 = queue_word(segment.source_port, segment.destination_port)
        flow: TcpFlow = TcpFlow(self._serial + 1, self._number(route), there, self._port(route.source))
        flow.peer = TcpFlow(self._serial + 2, self._number(route.way_back), back, self._port(route.destination))
        flow.peer.peer, flow.opens = flow, True
        self._serial += 2
        self.flows[int(segment.stream)], self.flows[int(segment.stream) ^ 1] = flow, flow.peer
        return flow

    def _port(self, host: Any) -> Port:
        if host not in self._ports:
            self._ports[host] = Port(self._link_bps)
        return self._ports[host]

    def _number(self, route: Any) -> i64:
        if route not in self._route_numbers:
            self._route += 1
            self._route_numbers[route], self.routes[self._route] = self._route, route
        return self._route_numbers[route]
