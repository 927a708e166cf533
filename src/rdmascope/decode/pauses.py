"""Pause frames as rows: one for each priority that a frame speaks for."""

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.kernel.rows import Table
from rdmascope.wire.fabric import Fabric
from rdmascope.wire.link import EtherType
from rdmascope.wire.pause import PRIORITIES

WHOLE_LINK = -1  # in place of a priority: 802.3x
PAUSE_ROW = np.dtype([
    ("frame", np.int64), ("time_ns", np.int64), ("source", np.int64),  # a MAC address, or -1
    ("interface", np.int32), ("quanta", np.uint16), ("priority", np.int8),
])  # fmt: skip
_NONE = np.empty(0, PAUSE_ROW)


def pause_rows(decoded: Decoded) -> Table:
    """In the order of their frames. Several readers share the result, so none may change it."""
    if decoded.pauses is None:
        decoded.pauses = _read(decoded)
    return decoded.pauses


def _read(decoded: Decoded) -> Table:
    if not decoded.contents & 1 << Fabric.NONE:
        return _NONE
    found = np.flatnonzero(decoded.layers["ethertype"] == EtherType.MAC_CONTROL.value)
    if not len(found):
        return _NONE
    controls = decoded.take(found)
    frames, plain, cooked = controls.batch.frames, controls.column("eth.src"), controls.column("sll.src.eth")
    sources = np.select([plain.valid, cooked.valid], [plain.values.view(np.int64), cooked.values.view(np.int64)], -1)
    link = controls.column("macc.pause_time")
    enabled = controls.column("macc.cbfc.enbv")
    used = int(np.bitwise_or.reduce(enabled.values * enabled.valid))
    priorities = [priority for priority in PRIORITIES if used >> priority & 1]
    timers, present = [link.values], [link.valid]
    for priority in priorities:
        quanta = controls.column(f"macc.cbfc.pause_time.c{priority}")
        timers.append(quanta.values)
        present.append(quanta.valid & (enabled.values & np.uint64(1 << priority) != 0))
    own, timer = np.nonzero(np.stack(present, axis=1))
    rows = np.empty(len(own), PAUSE_ROW)
    rows["frame"], rows["time_ns"], rows["interface"] = (
        frames[name][own] for name in ("number", "time_ns", "interface")
    )
    rows["source"], rows["quanta"] = sources[own], np.stack(timers)[timer, own]
    rows["priority"] = np.array([WHOLE_LINK, *priorities])[timer]
    return rows


def by_timer(rows: Table) -> list[Table]:
    """The places of the rows of each source, interface and priority, in the order of their first."""
    order = np.lexsort((rows["priority"], rows["source"], rows["interface"]))
    changes = np.diff(rows["source"][order]) | np.diff(rows["interface"][order]) | np.diff(rows["priority"][order])
    return sorted(np.split(order, np.flatnonzero(changes) + 1), key=lambda places: places[0])
