"""The link between the guests, where faults are injected."""

import collections
import struct
import threading
import time

ROCE_PORT = (4791).to_bytes(2, "big")
DELAY_SECONDS = 0.8  # longer than rc-case's ACK timeout
NARROW_MTU = 1000


def ip_start(frame):
    return 18 if frame[12:14] == b"\x81\x00" else 14


def bth_start(frame):
    """None unless the frame is RoCE v2."""
    ip = ip_start(frame)
    protocol, udp = {b"\x08\x00": (ip + 9, ip + 20), b"\x86\xdd": (ip + 6, ip + 40)}.get(frame[ip - 2 : ip], (0, 0))
    return udp + 8 if udp and frame[protocol] == 17 and frame[udp + 2 : udp + 4] == ROCE_PORT else None


def with_tos(frame, change):
    """As a router rewrites IPv4. The ICRC does not cover these bytes."""
    ip, edited = ip_start(frame), bytearray(frame)
    edited[ip + 1] = change(frame[ip + 1])
    edited[ip + 10 : ip + 12] = bytes(2)
    struct.pack_into(">H", edited, ip + 10, -sum(struct.unpack_from(">10H", edited, ip)) % 0xFFFF)
    return bytes(edited)


def delayed(frame):
    time.sleep(DELAY_SECONDS)  # the frames behind it wait too
    return [frame]


# What goes out in place of a frame.
ACTIONS = {
    "drop": lambda frame: [],
    "drop_large": lambda frame: [],  # applies only to frames over NARROW_MTU
    "reorder": lambda frame: [],  # it follows the next frame
    "duplicate": lambda frame: [frame, frame],
    "corrupt": lambda frame: [frame[:-9] + bytes([frame[-9] ^ 1]) + frame[-8:]],
    "delay": delayed,
    "mark_ce": lambda frame: [with_tos(frame, lambda tos: tos | 3)],
    "clear_dscp": lambda frame: [with_tos(frame, lambda tos: tos & 3)],
}


class Wire:
    """Relay Ethernet frames between the guests; count RoCE frames and apply the scenario's faults.

    A fault is (sender, action, which). `which` holds 1-based positions among the RoCE frames that
    sender has put on the wire in this scenario, retransmissions included.
    """

    def __init__(self, a, b):
        self.reset([])
        for args in (("a", a, b), ("b", b, a)):
            threading.Thread(target=self.relay, args=args, daemon=True).start()

    def reset(self, faults):
        self.faults, self.injected = faults, []
        self.counts = {s: collections.Counter(sent=0, delivered=0) for s in "ab"}

    def relay(self, sender, source, sink):
        stream, held = source.makefile("rb"), []
        while len(prefix := stream.read(4)) == 4:
            frame = stream.read(struct.unpack(">I", prefix)[0])
            out = [frame]
            if bth := bth_start(frame):
                if action := self.fault_for(sender, frame, bth):
                    out = ACTIONS[action](frame)
                out, held = (out, [*held, frame]) if action == "reorder" else (out + held, [])
                self.counts[sender]["delivered"] += len(out)
            for leaving in out:
                sink.sendall(struct.pack(">I", len(leaving)) + leaving)

    def fault_for(self, sender, frame, bth):
        counts = self.counts[sender]
        counts["sent"] += 1
        position = counts["sent"]
        action = next((action for side, action, which in self.faults if side == sender and position in which), None)
        if not action or (action == "drop_large" and len(frame) - ip_start(frame) <= NARROW_MTU):
            return None
        counts[action] += 1
        header = frame[bth : bth + 12].hex()
        self.injected.append({"sender": sender, "position": position, "action": action, "bth_hex": header})
        return action
