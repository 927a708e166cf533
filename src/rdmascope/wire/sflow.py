"""sFlow version 5: its port, and the reasons that a switch gives for a drop."""

SFLOW_PORT = 6343

DROP_REASONS = {
    0: "network unreachable", 1: "host unreachable", 2: "protocol unreachable", 3: "port unreachable",
    4: "fragmentation needed", 5: "source route failed", 6: "no route", 7: "host unknown", 8: "source isolated",
    9: "reject route", 10: "host prohibited", 11: "no route for the ToS", 12: "host unreachable for the ToS",
    13: "administratively prohibited", 14: "precedence violation", 15: "precedence cut-off",
    256: "no reason given", 257: "TTL expired", 258: "ACL", 259: "no buffer space", 260: "RED", 261: "traffic shaping",
    262: "larger than the MTU", 263: "multicast source MAC", 264: "VLAN tag mismatch", 265: "ingress VLAN filter",
    266: "spanning tree", 267: "no egress port", 268: "egress port is the ingress port", 269: "black hole route",
    270: "not IP", 271: "unicast IP in a multicast frame", 275: "corrupt IP header", 279: "unresolved neighbour",
    280: "multicast reverse path check", 281: "not routable", 282: "decapsulation error", 284: "a layer 2 check",
    285: "a layer 3 check", 286: "a layer 3 exception", 287: "a buffer limit", 288: "a tunnel check",
    289: "a layer 4 check", 291: "MLAG port isolation", 292: "black hole neighbour", 301: "egress VLAN filter",
    302: "reverse path check", 303: "split horizon", 304: "locked port", 305: "destination MAC filter",
    306: "black hole next hop", 324: "too small", 325: "unhandled protocol", 329: "bad checksum",
    331: "device not ready", 335: "reverse path filter", 363: "tap filter", 364: "tap transmit filter",
    365: "tc ingress", 366: "tc egress", 367: "XDP", 368: "CPU backlog", 371: "socket filter",
}  # fmt: skip

# A spare copy is dropped for these: one that was flooded, or that went to a sniffer. Linux gives no reason for a
# packet that a driver, such as Soft-RoCE, frees after use.
_NO_PROOF_OF_LOSS = frozenset({256, 266, 267, 268, 280, 291, 303, 325, 363, 364, 371})
_LAST_KNOWN_REASON = 371


def drop_words(reason: int) -> str:
    return DROP_REASONS.get(reason, f"reason {reason}")


def means_loss(reason: int) -> bool:
    return (reason <= 15 or 256 <= reason <= _LAST_KNOWN_REASON) and reason not in _NO_PROOF_OF_LOSS
