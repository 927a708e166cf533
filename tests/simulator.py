"""An RC requester and responder, a link with faults, and a tap on it. It shares no code with the product.

requester --- near segment --- tap --- far segment --- responder
"""

import heapq
import itertools
import random
from collections import Counter
from dataclasses import dataclass, field

import packets as p

MTU = 256
TIMEOUT_NS = 4096 << 14
RNR_TIMER, RNR_WAIT_NS = 14, 1_280_000
RETRIES = 7


@dataclass
class Packet:
    qp: "QueuePair"
    forward: bool
    opcode: int
    psn: int  # counted from the QP's first
    headers: bytes = b""
    payload: int = 0
    ack_request: bool = False
    syndrome: int = p.ACK
    span: int = 1
    copy: int = 0  # how often this PSN was sent before, in this direction and role

    @property
    def is_nak(self):
        return self.syndrome != p.ACK


@dataclass
class Message:
    kind: str
    size: int
    psn: int
    address: int

    @property
    def span(self):
        return 1 if self.kind == "atomic" else max(1, -(-self.size // MTU))


@dataclass(eq=False)
class QueuePair:
    """Both ends of one connection."""

    network: "Network"
    qpns: tuple[int, int]
    first_psn: int
    port: int
    messages: list[Message]
    window: int
    not_ready: Counter = field(default_factory=Counter)  # PSN to the number of RNR NAKs that it draws
    next_psn: int = 0
    unacked: int = 0
    expected: int = 0
    completed: int = 0
    retries: int = 0
    timer: int = 0
    naked: bool = False
    retrying: bool = False
    waiting: bool = False
    pumping: bool = False
    sends: Counter = field(default_factory=Counter)

    @property
    def end(self):
        return self.messages[-1].psn + self.messages[-1].span

    def message_at(self, psn):
        return next(message for message in self.messages if message.psn <= psn < message.psn + message.span)

    def emit(self, forward, opcode, psn, **more):
        role = forward, psn, opcode == p.ACKNOWLEDGE
        self.network.send(Packet(self, forward, opcode, psn, copy=self.sends[role], **more))
        self.sends[role] += 1

    # The requester

    def wake(self):
        if not self.pumping:
            self.pumping = True
            self.network.after(self.network.random.randint(200, 900), self.pump)

    def pump(self):
        self.pumping = False
        if self.waiting or self.next_psn >= self.end or self.next_psn - self.unacked >= self.window:
            return
        message = self.message_at(self.next_psn)
        offset, psn = self.next_psn - message.psn, self.next_psn
        if message.kind == "read":
            rest = message.size - offset * MTU
            reth = p.reth(rest, message.address + offset * MTU)
            self.emit(True, p.READ_REQUEST, psn, headers=reth, ack_request=True, span=message.span - offset)
            self.next_psn = message.psn + message.span
        else:
            first, last = offset == 0, offset == message.span - 1
            step = (4 if last else 0) if first else (2 if last else 1)
            opcode = {"send": step, "write": 6 + step, "atomic": p.FETCH_ADD}[message.kind]
            headers = p.reth(message.size, message.address) if first and message.kind == "write" else b""
            if message.kind == "atomic":
                headers = p.reth(0, message.address)[:12] + bytes(16)
            payload = 0 if message.kind == "atomic" else min(MTU, message.size - offset * MTU)
            asks = last or psn + 1 - self.unacked >= self.window
            self.emit(True, opcode, psn, headers=headers, payload=payload, ack_request=asks)
            self.next_psn += 1
        if psn == self.unacked:
            self.restart_timer()
        self.wake()

    def restart_timer(self):
        self.timer += 1
        self.network.after(self.network.timeout_ns, self.time_out, self.timer)

    def time_out(self, timer):
        if timer == self.timer and self.unacked < self.next_psn and not self.waiting and self.retries < RETRIES:
            self.retries += 1
            self.rewind()

    def rewind(self):
        self.next_psn, self.waiting, self.retrying = self.unacked, False, True
        self.wake()

    def advance(self, psn):
        """Up to this PSN, but no ACK stands in for a READ's or an atomic's own response."""
        while self.unacked < psn and self.message_at(self.unacked).kind in ("send", "write"):
            self.progress()
        return self.unacked >= psn

    def progress(self):
        self.unacked, self.retries, self.retrying = self.unacked + 1, 0, False
        self.next_psn = max(self.next_psn, self.unacked)
        self.restart_timer()

    def on_response(self, packet):
        own = packet.opcode != p.ACKNOWLEDGE
        if packet.psn < self.unacked:
            return
        if not self.advance(packet.psn + (not own and not packet.is_nak)):
            if not self.retrying:
                self.rewind()
        elif own:
            self.progress()
        elif packet.syndrome == p.NAK:
            self.rewind()
        elif packet.is_nak:
            self.waiting = True
            self.network.after(RNR_WAIT_NS, self.rewind)
        self.wake()

    # The responder

    def acknowledge(self, psn, syndrome=p.ACK):
        self.emit(False, p.ACKNOWLEDGE, psn, headers=p.aeth(syndrome, self.completed), syndrome=syndrome)

    def on_request(self, packet):
        if packet.psn > self.expected:
            if not self.naked:
                self.naked = True
                self.acknowledge(self.expected, p.NAK)
            return
        message = self.message_at(packet.psn)
        if packet.psn == self.expected:
            if self.not_ready[packet.psn] > 0:
                self.not_ready[packet.psn] -= 1
                self.naked = True
                self.acknowledge(packet.psn, p.RNR_NAK | RNR_TIMER)
                return
            self.naked = False
            self.expected += packet.span
            self.completed += self.expected == message.psn + message.span
        aeth = p.aeth(msn=self.completed)
        if message.kind == "atomic":
            self.emit(False, p.ATOMIC_ACKNOWLEDGE, packet.psn, headers=aeth + bytes(8))
        elif message.kind == "read":
            for psn in range(packet.psn, packet.psn + packet.span):
                first, last = psn == packet.psn, psn == packet.psn + packet.span - 1
                opcode = (p.READ_ONLY if last else p.READ_FIRST) if first else (p.READ_LAST if last else p.READ_MIDDLE)
                payload = min(MTU, message.size - (psn - message.psn) * MTU)
                self.emit(False, opcode, psn, headers=aeth if first or last else b"", payload=payload)
        elif packet.ack_request:
            self.acknowledge(min(packet.psn, self.expected - 1))


class Network:
    """`fault(packet, segment)` gives the extra delay of each copy that crosses "near" or "far": () drops the packet."""

    def __init__(self, seed, *, queue_pairs=1, messages=30, kinds=("send", "write", "read", "atomic"), in_step=False):
        self.random = rng = random.Random(seed)
        self.fault = lambda packet, segment: (0,)
        self.timeout_ns = TIMEOUT_NS
        self.delays = {"near": rng.randint(500, 4000), "far": rng.randint(500, 4000)}
        self.tapped = []  # time and packet
        self.now, self._events, self._order, self._busy = 0, [], itertools.count(), Counter()
        self.queue_pairs = []
        for index in range(queue_pairs):
            plan, psn = [], 0
            for _ in range(messages):
                size = rng.choice([0, 1, MTU, rng.randint(1, 6 * MTU)])
                plan.append(Message(rng.choice(kinds), size, psn, rng.getrandbits(44)))
                psn += plan[-1].span
            first = 0 if in_step else rng.choice([rng.getrandbits(24), 2**24 - rng.randint(1, psn) - 4096 * index])
            port = 49152 if in_step else 50000 + index
            self.queue_pairs.append(QueuePair(self, (100 + index, 900 - index), first, port, plan, rng.randint(8, 40)))

    def after(self, delay, action, *args):
        heapq.heappush(self._events, (self.now + delay, next(self._order), action, args))

    def send(self, packet):
        self._busy[packet.forward] = max(self._busy[packet.forward], self.now) + 100
        wait = self._busy[packet.forward] - self.now
        self._cross(packet, "near" if packet.forward else "far", self._pass_tap, wait)

    def _cross(self, packet, segment, arrive, wait=0):
        for extra in self.fault(packet, segment):
            self.after(wait + self.delays[segment] + extra, arrive, packet)

    def _pass_tap(self, packet):
        self.tapped.append((self.now, packet))
        arrive = packet.qp.on_request if packet.forward else packet.qp.on_response
        self._cross(packet, "far" if packet.forward else "near", arrive)

    def run(self):
        for qp in self.queue_pairs:
            qp.wake()
        while self._events:
            self.now, _, action, args = heapq.heappop(self._events)
            action(*args)
        return self

    @property
    def truth(self):
        plan = [message for qp in self.queue_pairs for message in qp.messages]
        moved = sum(message.size for message in plan if message.kind != "atomic")
        return {"connections": len(self.queue_pairs), "messages": len(plan), "payload_bytes": moved}


def frame(packet):
    qp = packet.qp
    transport = p.bth(
        packet.opcode,
        qp.qpns[packet.forward],
        qp.first_psn + packet.psn,
        packet.headers,
        bytes(packet.payload),
        ack_request=packet.ack_request,
    )
    return p.roce(transport, *((p.A, p.B) if packet.forward else (p.B, p.A)), sport=qp.port)


def pcap(tapped, **options):
    return p.pcap([(time, frame(packet)) for time, packet in sorted(tapped, key=lambda pair: pair[0])], **options)
