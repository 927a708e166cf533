"""Follows the management plane: transactions, traps, port counters and the subnet's shape."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.rows import Table
from rdmascope.track.management import ledger, scan
from rdmascope.track.management.counters import PortCounters
from rdmascope.track.management.ledger import Ledger, Settled
from rdmascope.track.management.places import PLACE_BYTES, Places
from rdmascope.track.management.reassembly import Transfer, Transfers
from rdmascope.track.management.survey import SURVEYED_RECORDS, Survey
from rdmascope.track.management.tables import MAD_ROW, Effect
from rdmascope.track.management.tally import Tally
from rdmascope.track.management.topology import Topology
from rdmascope.track.management.traps import Traps
from rdmascope.track.settings import Settings, Threshold
from rdmascope.wire.mad.management import data_offset
from rdmascope.wire.mad.names import RESPONSE_BIT, Method

TIMEOUT = Threshold("mad-timeout", 1e9, "duration", "How long the capture must go on to call a request unanswered")

# Takes transactions as they settle, and their data by transaction number.
Listener = Callable[[Settled, dict[int, Transfer]], None]


class ManagementTracker:
    """Every result may be read at any time, and is then what it would be if the capture ended there."""

    def __init__(self, settings: Settings, listener: Listener | None = None, *, keep_data: bool = False) -> None:
        self._timeout_ns, self._listener, self._keep_data = settings[TIMEOUT], listener, keep_data
        self._ledger: Ledger | None = None  # it is large, and most captures never need it
        self.places = Places()
        self._tally, self._survey = Tally(), Survey(self.places)
        self._end_ns = 0
        self._topology: Topology | None = None
        self.transfers, self.counters, self.traps = Transfers(), PortCounters(self.places), Traps()
        self.cm_messages = 0  # the connection tracker follows these
        self.cut_short = 0  # MADs without a whole common header

    def observe(self, decoded: Decoded) -> None:
        """Called for every batch, in order."""
        if not len(decoded):
            return
        self._end_ns = int(decoded.batch.frames["time_ns"][-1])
        rows = np.flatnonzero(decoded.layers["mad"] >= 0)
        if not len(rows):
            return
        mads, places = np.empty(len(rows), MAD_ROW), np.zeros((2 * len(rows), PLACE_BYTES), np.uint8)
        batch = decoded.batch
        count, cm_messages, cut_short = scan.scan(batch.data, batch.frames, decoded.layers, rows, mads, places.ravel())
        self.cm_messages += cm_messages
        self.cut_short += cut_short
        if count:
            self.places.number(mads[:count], places)
        for first in range(0, count, ledger.STEP):
            self._follow(decoded, mads[first : min(first + ledger.STEP, count)])

    def finish(self) -> None:
        """Called once, when input ends."""
        for settled in self._ledger.rest(self._end_ns) if self._ledger else ():
            self._settle(settled)
        self._ledger = None

    def tally(self) -> Tally:
        if not self._ledger:
            return self._tally
        tally = copy.deepcopy(self._tally)
        for settled in self._ledger.rest(self._end_ns):
            tally.add(settled)
        return tally

    def summary(self) -> list[dict[str, Any]]:
        """Transactions by class, attribute and method: the `summary` of `mads --json`."""
        return self.tally().summary()

    def topology(self) -> dict[str, Any]:
        """What `topology --json` prints."""
        return self._fabric().to_dict()

    @property
    def names(self) -> dict[int, str]:
        """Node descriptions by LID. They come from the wire, so they may hold anything."""
        return self._fabric().names

    def _fabric(self) -> Topology:
        if self._topology is None:
            for transfer in filter(_describes_fabric, self.transfers.open.values()):
                self._survey.add_table(transfer)
            self._topology = Topology(self._survey)
        return self._topology

    def _follow(self, decoded: Decoded, mads: Table) -> None:
        self._ledger = self._ledger or Ledger(self.places, self._timeout_ns)
        self._topology = None
        settled = self._ledger.add(mads, self._end_ns)
        answers = mads.take(np.flatnonzero((mads["effect"] & Effect.ANSWERED > 0) & (mads["status"] == 0)))
        self._survey.observe(decoded.batch.data, answers)
        self.counters.observe(decoded.batch.data, answers)
        self.traps.observe(decoded, mads)
        self._keep(decoded, mads)
        if settled:
            self._settle(settled)

    def _keep(self, decoded: Decoded, mads: Table) -> None:
        if self._keep_data:  # but not the echo of a notice in place of the notice
            mads = mads[~np.isin(mads["method"], (Method.TRAP_REPRESS, Method.REPORT | RESPONSE_BIT))]
        elif len(mads := mads.take(np.flatnonzero(mads["segment"]))):
            mads = mads[np.isin(mads["attribute"], SURVEYED_RECORDS) & (mads["is_reply"] > 0)]
        mads = mads[(mads["effect"] & Effect.ADDED > 0) & (mads["is_reply"] * mads["status"] == 0)]
        for mad in (dict(zip(MAD_ROW.names or (), values, strict=True)) for values in mads.tolist()):
            if mad["effect"] != Effect.ADDED:
                self.transfers.begin(
                    mad["transaction"], Transfer(mad["attribute"], mad["method"], mad["frame"], mad["stride"])
                )
            raw = decoded.batch.data[mad["start"] : mad["start"] + mad["held"]].tobytes()
            data = raw[data_offset(mad["attribute"]) :]
            self.transfers.add(mad["transaction"], mad["segment"], data[: mad["size"]] if mad["segment"] else data)

    def _settle(self, settled: Settled) -> None:
        self._tally.add(settled)
        end = settled.first + len(settled.rows)
        numbers = sorted(number for number in self.transfers.open if number < end)
        data = {number: transfer for number in numbers if (transfer := self.transfers.take(number))}
        for transfer in filter(_describes_fabric, data.values()):
            self._survey.add_table(transfer)
        if self._listener:
            self._listener(settled, data)


def _describes_fabric(transfer: Transfer) -> bool:
    """A query holds a record too, but only as a pattern."""
    return transfer.attribute in SURVEYED_RECORDS and transfer.method >= RESPONSE_BIT
