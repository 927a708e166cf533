"""Traffic that repeats its headers, far enough into a capture for the recorder's shortcut to take it."""

from functools import cache, partial

import numpy as np

import packets as p

ETHERNET, INFINIBAND = 1, 247
WRAPPERS = {
    "IPv4": (partial(p.roce, ident=7), ETHERNET),
    "IPv4, tagged": (partial(p.roce, vlan=5, pcp=3, tos=0), ETHERNET),
    "IPv6": (partial(p.roce, src="2001:db8::1", dst="2001:db8::2", tos=0x6B), ETHERNET),
    "IPv6, tagged": (partial(p.roce, src="2001:db8::1", dst="2001:db8::2", vlan=5), ETHERNET),
    "InfiniBand": (partial(p.infiniband, sl=3), INFINIBAND),
}


@cache
def steady(name):
    return [WRAPPERS[name][0](p.bth(p.SEND_ONLY, 17, psn, payload=b"some")) for psn in range(730, 1000)]


def records(raws, link, long_way_from=None):
    """From that packet on, the shortcut is made to forget each packet's headers."""
    from rdmascope.batch import Batch
    from rdmascope.decode.decoded import Decoded
    from rdmascope.transports.bth.recorder import RecordMaker
    from rdmascope.transports.bth.records import RECORD

    numbers = np.arange(len(raws) + 1)
    wire = [len(raw) + 200 for raw in (*raws, b"")]
    batch = Batch.of([*raws, bytes(99)], link, number=numbers + 10**6, time_ns=numbers * 1000, wire=wire)
    decoded, maker = Decoded(batch), RecordMaker()
    made, row, written = np.zeros(len(batch), RECORD), 0, 0
    while row < len(batch):
        room = made[written : max(written + 1, long_way_from or len(batch))]
        row, count = maker.record(batch.data, batch.frames, decoded.layers, decoded.icrc, row, room)
        written += count
        maker.forget(np.ones(0, np.bool_))
    return made[:written].tolist()
