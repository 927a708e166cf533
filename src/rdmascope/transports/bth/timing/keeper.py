"""Takes each block to the kernels, with the pause frames that fell in it, and freezes their accounts."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.pauses import by_timer, pause_rows
from rdmascope.facts.followed import Step
from rdmascope.facts.time_spent import SPENT_ROW
from rdmascope.kernel.rows import Table
from rdmascope.transports.bth.blocks import Block
from rdmascope.transports.bth.timing.accounts import MAX_TIMERS, Accounts
from rdmascope.transports.bth.timing.ports import PACE_BITS, Ports
from rdmascope.wire.pause import QUANTUM_BITS

ALWAYS_MEASURED, THEN_EVERY = 2, 32  # blocks; speeds do not change
PAUSES_HELD = 1 << 16  # while no block comes to take them
SLOWEST_BPS = 10**8  # a slower pace could overflow a time
FOREVER_NS = 10**15  # a pause at an unknown speed, until it is ended
HOLED_SHARE = 0.02
_NO_PAUSES = np.empty((0, 4), np.int64)


class Timekeeper:
    def __init__(self, link_speed: int | None) -> None:
        self._given = link_speed and max(link_speed, SLOWEST_BPS)
        self._ports = Ports()
        self._accounts = Accounts(self._ports)
        self._speeds = np.zeros((0, 2), np.int64)  # for each port: sending and receiving
        self._blocks = 0
        self._pauses = _NO_PAUSES  # rows of a frame, its time, a timer and its quanta
        self._timers: dict[object, int] = {}  # by source, interface and priority
        self.link_bps = 0  # the fastest that was measured

    def observe(self, decoded: Decoded) -> Iterator[Step]:
        if len(rows := pause_rows(decoded)):
            yield partial(self._hold, self._timed(rows))

    def watch(self, block: Block, flows: list[Any]) -> Step:
        """After the block has been followed. The step is due before the next call, and before `flows` changes."""
        ports, records = self._ports, block.records
        ports.make_room(len(block.keys))
        if self._blocks < ALWAYS_MEASURED or not self._blocks % THEN_EVERY or len(ports) > len(self._speeds):
            ports.introduce(records, 0, block.keys)
            ports.measure(records)
            self._set_speeds()
        self._blocks += 1
        return partial(self._accounts.take, records, block.keys, flows, self._pauses_before(int(records["frame"][-1])))

    def forget(self, kept_keys: Mask) -> None:
        paths, accounts = self._ports.path_rows, self._accounts.rows[: self._accounts.filled]
        paths[: len(kept_keys)][~kept_keys[: len(paths)]] = 0
        unused = accounts["serial"] != 0
        unused[paths["account"]] = False
        self._accounts.close(np.flatnonzero(unused))

    def freeze(self) -> Table:
        accounts = self._accounts.rows[: self._accounts.filled]
        used = np.flatnonzero(accounts["serial"])
        spent = np.zeros(len(used), SPENT_ROW)
        for name in set(SPENT_ROW.names or ()) & set(accounts.dtype.names or ()):
            spent[name] = accounts[name][used]
        spent["link_bps"] = np.append(self._speeds[:, 0], 0)[np.minimum(accounts["source"][used], len(self._speeds))]
        # A capture that misses packets makes a busy port look idle.
        holed = accounts["holes"][used] > HOLED_SHARE * spent["data_packets"]
        shown = np.maximum(spent["throttled_ns"], spent["crowded_ns"])
        doubtful = (spent["congestion"] - shown) * holed
        spent["congestion"] -= doubtful
        spent["unknown"] += doubtful
        return spent

    def _set_speeds(self) -> None:
        own, often = self._ports.speeds()
        self.link_bps = int(own.max())
        # A sender far from the capture point may pass a lower speed by chance.
        sending = np.maximum(own, self._given) if self._given else np.where(often, own, self.link_bps)
        # A port is full at the speed that it shows, whatever it should have.
        self._speeds = np.stack([sending, np.where(often, own, sending)], axis=1)
        paces = np.where(self._speeds, (8 * 10**9 << PACE_BITS) // np.maximum(self._speeds, 1), 0)
        rows = self._ports.port_rows[: len(paces)]
        rows["send_pace"], rows["receive_pace"] = paces.T

    def _timed(self, rows: Table) -> Table:
        timers = np.full(len(rows), -1)
        for places in by_timer(rows):
            name = rows[["source", "interface", "priority"]].item(places[0])
            if name not in self._timers and len(self._timers) < MAX_TIMERS and rows["quanta"][places].any():
                self._timers[name] = len(self._timers)
            timers[places] = self._timers.get(name, -1)
        return np.stack([rows["frame"], rows["time_ns"], timers, rows["quanta"]], axis=1).compress(timers >= 0, axis=0)

    def _hold(self, rows: Table) -> None:
        self._pauses = np.concatenate([self._pauses[-PAUSES_HELD:], rows])

    def _pauses_before(self, frame: int) -> Table:
        """With the time at which each ends in place of its quanta."""
        if not len(self._pauses):
            return _NO_PAUSES
        rows, self._pauses = np.split(self._pauses, [int(np.searchsorted(self._pauses[:, 0], frame))])
        speed, quanta = self._given or self.link_bps, rows[:, 3]
        lengths = quanta * (QUANTUM_BITS * 1e9 / speed) if speed else (quanta > 0) * FOREVER_NS
        rows[:, 3] = rows[:, 1] + lengths.astype(np.int64)
        return rows
