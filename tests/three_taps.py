"""Taps at the requester, in the middle and at the responder of a simulated link, which knows what it dropped."""

import packets as p
from simulator import Network, frame

# By segment and direction, the taps before and after.
AROUND = {("near", True): "ab", ("near", False): "ba", ("far", True): "bc", ("far", False): "cb"}


class ThreeTaps(Network):
    def __init__(self, seed, loss=0.0, **options):
        super().__init__(seed, **{"queue_pairs": 3, "messages": 60} | options)
        self.seen, self.dropped, self.loss = {"a": [], "b": [], "c": []}, [], loss

    def _cross(self, packet, segment, arrive, wait=0):
        before, after = AROUND[segment, packet.forward]
        self.seen[before].append((self.now + wait, packet))
        if self.random.random() < self.loss:
            qp = packet.qp
            self.dropped.append((before, after, qp.qpns[packet.forward], (qp.first_psn + packet.psn) % 2**24))
            return
        if after != "b":
            self.seen[after].append((self.now + wait + self.delays[segment], packet))
        self.after(wait + self.delays[segment], arrive, packet)


def padded(seen):
    """With other traffic long before and after, so that the capture is known to cover the whole run."""
    rows = sorted(((time, frame(packet)) for time, packet in seen), key=lambda row: row[0])
    other = p.ethernet(0x0806, bytes(28))
    return [(-(10**9), other), *rows, (5 * 10**9, other)]


def lost(found):
    return sorted((one["seen_in"], one["missing_in"], one["qpn"], one["psn"]) for one in found["lost"])
