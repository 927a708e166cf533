"""Kernel: gather CM messages into exchanges."""

from typing import Any

import cython
import numpy as np
from cython import address

from rdmascope.facts.exchange import MESSAGE, unpack_bodies
from rdmascope.facts.rows import EXCHANGE_ROW
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.wire.mad import cm
from rdmascope.wire.transport import MTUS

if not cython.compiled:
    from rdmascope.facts.rows import Ending, ExchangePointer, ExchangeTable, Priorities
    from rdmascope.kernel.native import Bytes, address, be16, be32, i64, part, size_of, spread, u8, whole
    from rdmascope.tally.packing import Packer, copy_of, inside
    from rdmascope.transports.bth.pairing.routes import RouteState
    from rdmascope.transports.bth.records import RecordRow
    from rdmascope.wire.mad.cm import Message

MAX_EXCHANGES: i64 = cython.declare(i64, 200_000)
MESSAGES_BYTES: i64 = cython.declare(i64, 63 * MESSAGE.size)  # and then the latest one

_IS_MESSAGE = bytes([code in cm.MESSAGES for code in range(256)])
IS_MESSAGE: Bytes = cython.declare(Bytes, whole(_IS_MESSAGE))


def _place(kind: int, name: str) -> int:
    """A field's first bit and its width, as `_field` takes them."""
    field = cm.MESSAGES[kind][name]  # type: ignore[index]
    return field.at << 8 | field.bits


REQ_QPN: i64 = cython.declare(i64, _place(Message.REQ, "localqpn"))
REQ_TRANSPORT: i64 = cython.declare(i64, _place(Message.REQ, "transpsvctype"))
REQ_MTU: i64 = cython.declare(i64, _place(Message.REQ, "pppmtu"))
REQ_SL: i64 = cython.declare(i64, _place(Message.REQ, "prim_sl"))
REQ_CLASS: i64 = cython.declare(i64, _place(Message.REQ, "prim_tfcclass"))
REP_QPN: i64 = cython.declare(i64, _place(Message.REP, "localqpn"))
SIDR_STATUS: i64 = cython.declare(i64, _place(Message.SIDR_REP, "status"))
SIDR_QPN: i64 = cython.declare(i64, _place(Message.SIDR_REP, "qpn"))
# No rule reads an alternate path, or the private data of these two.
REQ_KEPT: i64 = cython.declare(i64, _place(Message.REQ, "alt_locallid") >> 11)
REP_KEPT: i64 = cython.declare(i64, (_place(Message.REP, "localcaguid") >> 11) + 8)
RD_SERVICE: i64 = cython.declare(i64, 2)


@cython.cfunc
def _field(body: Bytes, place: i64) -> i64:
    """-1 if it is cut off."""
    end: i64 = (place >> 8) + (place & 255)
    if end > 8 * size_of(body):
        return -1
    value: i64 = 0
    at: i64
    for at in range(place >> 11, end + 7 >> 3):
        value = value << 8 | u8(body, at)
    return value >> (-end & 7) & (1 << (place & 255)) - 1


@cython.cfunc
def _digest(digest: i64, body: Bytes, start: i64, end: i64) -> i64:
    at: i64
    for at in range(start, min(end, size_of(body))):
        digest = spread(digest ^ digest >> 32 ^ u8(body, at) + 1)
    return digest


@cython.cfunc
def _bits(kind: i64) -> i64:
    """Of `ExchangeState.sent`: the lower is from the passive side."""
    return 3 << 2 * (kind - Message.REQ)


class ExchangeState:
    """exchanges.pxd describes the attributes."""

    def __init__(self, serial: i64, route: RouteState, fabric: i64) -> None:
        self.serial, self.route, self.fabric, self.refusal = serial, route, fabric, route.number
        self.messages = self.bodies = b""
        self.first_frame = self.last_frame = self.last_ns = self.sent = self.priority = self.ending = 0
        self.irregular = self.closed = False
        self.active_qpn = self.passive_qpn = self.mtu = self.announced = -1
        self.flow_serial = self.flow_queue = 0

    def has(self, kind: i64) -> cython.bint:
        return self.sent & _bits(kind) != 0

    def add(self, kind: i64, from_active: cython.bint, packet: RecordRow, packer: Packer) -> i64:
        """Returns whether that side had sent such a message before."""
        bit: i64 = _bits(kind) & (0x2AAAAAAA if from_active else 0x15555555)
        repeated: cython.bint = self.sent & bit != 0
        if not self.sent:
            self.first_frame, self.priority = packet.frame, packet.priority
        elif packet.priority != self.priority:
            self.priority = Priorities.MIXED
        self.sent |= bit
        self.irregular |= repeated or (self.has(Message.REJ) and (self.has(Message.REP) or kind != Message.REJ))
        self.last_frame, self.last_ns = packet.frame, packet.time_ns
        packer.raw(part(inside(self.messages), 0, min(len(self.messages), MESSAGES_BYTES)))
        packer.fixed(kind | from_active << 8, 2)
        packer.fixed(packet.priority, 4)
        packer.fixed(packet.frame, 8)
        packer.fixed(packet.time_ns, 8)
        self.messages = packer.take()
        self.ending = Ending.CLEAN if kind in (Message.RTU, Message.DREP, Message.SIDR_REP) else Ending.OPEN
        if kind == Message.REJ and not from_active:
            self.ending = Ending.REFUSED
        return repeated

    def read(self, kind: i64, body: Bytes, packer: Packer) -> i64:
        """The first message of a kind that says more than its IDs."""
        kept: i64 = size_of(body)
        if kind in (Message.REQ, Message.REP):
            kept = min(kept, REQ_KEPT if kind == Message.REQ else REP_KEPT)
        stored: i64 = kept
        while stored and not u8(body, stored - 1):
            stored -= 1
        packer.raw(inside(self.bodies))
        packer.fixed(kind | kept << 8 | stored << 16, 3)
        packer.raw(part(body, 0, stored))
        self.bodies = packer.take()
        if kind in (Message.REQ, Message.SIDR_REQ):
            self.refusal = _digest(self.refusal ^ kind << 40, body, 8, 16)  # the service
        if kind == Message.REQ:
            self.active_qpn = _field(body, REQ_QPN)
            self.mtu = 0 if _field(body, REQ_TRANSPORT) == RD_SERVICE else MTUS.get(_field(body, REQ_MTU), 0)
            self.announced = _field(body, REQ_SL) << 8 | _field(body, REQ_CLASS) if _field(body, REQ_SL) >= 0 else -1
        elif kind == Message.REP:
            self.passive_qpn = _field(body, REP_QPN)
        elif kind == Message.REJ:
            self.refusal = _digest(self.refusal ^ kept << 40, body, 8, stored)
        elif kind == Message.SIDR_REP:
            self.refusal = _digest(self.refusal, body, 4, 20)
            self.passive_qpn = -1 if _field(body, SIDR_STATUS) else max(_field(body, SIDR_QPN), 0)
            self.irregular |= _field(body, SIDR_STATUS) > 0
        return 0


class Exchanges:
    def __init__(self, first_serial: i64) -> None:
        self.all: dict[int, ExchangeState] = {}
        self.untracked: list[int] = []
        self._serial, self.news, self._packer = first_serial, 0, Packer()

    def add(self, route: RouteState, packet: RecordRow, held: Bytes) -> ExchangeState | None:
        """Returns the exchange, unless this repeats a message or cannot be placed. `held` has its bytes."""
        mad: Bytes = part(held, packet.address, packet.length)
        if size_of(mad) < 32 or be16(mad, 16) > 255 or not u8(IS_MESSAGE, be16(mad, 16)):
            return None
        kind: i64 = be16(mad, 16)
        opens: cython.bint = kind in (Message.REQ, Message.SIDR_REQ)
        answers: cython.bint = kind in (Message.REP, Message.SIDR_REP)
        from_passive: cython.bint = answers or kind in (Message.REJ, Message.MRA)
        own: i64 = 0 if kind == Message.SIDR_REP else be32(mad, 24)
        theirs: i64 = 0 if opens else be32(mad, 24 if kind == Message.SIDR_REP else 28)
        body: Bytes = part(mad, 24, size_of(mad) - 24)
        exchange: ExchangeState | None = route.back.exchanges.get(theirs) or route.exchanges.get(own)
        if exchange is None or (opens and _is_another_attempt(exchange, kind, copy_of(body))):
            if len(self.all) >= MAX_EXCHANGES:
                self.untracked[FRAMES_KEPT - 1 :] = [packet.frame]
                return None
            self._serial += 1
            exchange = ExchangeState(self._serial, route.back if from_passive else route, packet.fabric)
            self.all[self._serial] = exchange
        if own:
            route.exchanges[own] = exchange
        if theirs:
            route.back.exchanges[theirs] = exchange
        if (opens or from_passive) and not exchange.has(kind):
            exchange.read(kind, body, self._packer)
        self.news = kind
        return None if exchange.add(kind, route is exchange.route and not answers, packet, self._packer) else exchange

    def forget(self, before_ns: i64, connected: set[int], routes: list[RouteState]) -> None:
        """`connected` has the serials of those whose connections go on."""
        exchange: ExchangeState
        route: RouteState
        for exchange in list(self.all.values()):
            if exchange.last_ns < before_ns and exchange.serial not in connected:
                del self.all[exchange.serial]
        for route in routes:
            route.exchanges = {name: found for name, found in route.exchanges.items() if found.serial in self.all}

    def routes(self) -> set[int]:
        return {cython.cast(ExchangeState, exchange).route.number for exchange in self.all.values()}

    def freeze(self) -> tuple[Any, list[bytes], list[bytes]]:
        """Their rows, messages and bodies."""
        table = np.zeros(len(self.all), EXCHANGE_ROW)
        rows: ExchangeTable = table
        messages: list[bytes] = []
        bodies = []
        exchange: ExchangeState
        for exchange in self.all.values():
            row: ExchangePointer = address(rows[len(messages)])
            row.serial, row.route, row.flow = exchange.serial, exchange.route.number, exchange.flow_serial
            row.first_frame, row.last_frame, row.last_ns = exchange.first_frame, exchange.last_frame, exchange.last_ns
            row.fabric, row.priority, row.announced = exchange.fabric, exchange.priority, exchange.announced
            row.ending, row.refusal = Ending.OPEN if exchange.irregular else exchange.ending, exchange.refusal
            messages.append(exchange.messages)
            bodies.append(exchange.bodies)
        return table, messages, bodies


@cython.cfunc
def _is_another_attempt(exchange: ExchangeState, kind: i64, raw: bytes) -> cython.bint:
    """A stack may hand out a communication ID again. A retry repeats every byte of the request."""
    earlier = dict(unpack_bodies(exchange.bodies)).get(kind)  # type: ignore[call-overload]
    if earlier is None:
        return exchange.has(Message.DREQ) or exchange.has(Message.DREP)
    shared = min(len(earlier), len(raw), cm.MESSAGES[kind].size)  # type: ignore[index]
    return earlier[:shared] != raw[:shared] or exchange.has(Message.DREQ)
