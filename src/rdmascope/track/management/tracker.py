"""Follows the management plane: transactions, traps, port counters and the subnet's shape."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.track.management import ledger
from rdmascope.track.management.counters import PortCounters
from rdmascope.track.management.ledger import Ledger, Settled
from rdmascope.track.management.messages import Messages
from rdmascope.track.management.reassembly import Transfer, Transfers
from rdmascope.track.management.survey import SURVEYED_RECORDS, Survey, records_of
from rdmascope.track.management.tables import Effect
from rdmascope.track.management.tally import Tally
from rdmascope.track.management.topology import Topology
from rdmascope.track.management.traps import Traps
from rdmascope.track.settings import Settings, Threshold
from rdmascope.wire.mad.common import MAD
from rdmascope.wire.mad.names import RESPONSE_BIT, Class, Method

TIMEOUT = Threshold("mad-timeout", 1e9, "duration", "How long the capture must go on to call a request unanswered")

# Takes transactions as they settle, and their data by transaction number.
Listener = Callable[[Settled, dict[int, Transfer]], None]


class ManagementTracker:
    """Every result may be read at any time, and is then what it would be if the capture ended there."""

    def __init__(self, settings: Settings, listener: Listener | None = None, *, keep_data: bool = False) -> None:
        self._timeout_ns, self._listener, self._keep_data = settings[TIMEOUT], listener, keep_data
        self._ledger: Ledger | None = None  # it is large, and most captures never need it
        self._tally, self._survey = Tally(), Survey()
        self._end_ns = 0
        self._topology: Topology | None = None
        self.transfers, self.counters, self.traps = Transfers(), PortCounters(), Traps()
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
        mads = decoded.take(rows)
        whole = mads.layers["limit"] - mads.layers["mad"] >= MAD.size
        is_cm = (mads.column("mad.mgmtclass").values == Class.CM) & (mads.column("mad.method").values == Method.SEND)
        self.cm_messages += int(np.count_nonzero(is_cm))
        self.cut_short += int(np.count_nonzero(~whole & ~is_cm))
        rows = np.flatnonzero(whole & ~is_cm)
        for start in range(0, len(rows), ledger.STEP):
            self._follow(Messages(mads.take(rows[start : start + ledger.STEP])))

    def finish(self) -> None:
        """Called once, when input ends."""
        if self._ledger:
            rest, self._ledger = self._ledger.rest(self._end_ns), None
            self._settle(rest)

    def tally(self) -> Tally:
        if not self._ledger:
            return self._tally
        tally = copy.deepcopy(self._tally)
        tally.add(self._ledger.rest(self._end_ns))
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
            records = dict(self._survey.records)
            for _, transfer in sorted(self.transfers.open.items()):
                records |= records_of(transfer) if _describes_fabric(transfer) else {}
            self._topology = Topology(self._survey, records)
        return self._topology

    def _follow(self, messages: Messages) -> None:
        self._ledger = self._ledger or Ledger(self._timeout_ns)
        self._topology = None
        mads = messages.mads
        settled = self._ledger.add(mads, messages.subjects, self._end_ns)
        answers = (mads["effect"] & Effect.ANSWERED > 0) & (mads["status"] == 0)
        self._survey.observe(messages, answers)
        self.counters.observe(messages, answers)
        self.traps.observe(messages)
        self._keep(messages)
        if settled:
            self._settle(settled)

    def _keep(self, messages: Messages) -> None:
        mads = messages.mads
        if self._keep_data:  # but not the echo of a notice in place of the notice
            wanted = ~np.isin(messages.methods, (Method.TRAP_REPRESS, Method.REPORT | RESPONSE_BIT))
        else:
            wanted = messages.is_reply & np.isin(messages.attributes, SURVEYED_RECORDS)
        wanted &= (mads["effect"] & Effect.ADDED > 0) & ~(messages.is_reply & (mads["status"] != 0))
        for row in np.flatnonzero(wanted).tolist():
            mad, attribute, method = mads[row], int(messages.attributes[row]), int(messages.methods[row])
            transaction = int(mad["transaction"])
            if mad["effect"] != Effect.ADDED:
                self.transfers.begin(transaction, Transfer(attribute, method, int(mad["frame"]), int(mad["stride"])))
            self.transfers.add(transaction, int(mad["segment"]), messages.data(row))

    def _settle(self, settled: Settled) -> None:
        self._tally.add(settled)
        end = settled.first + len(settled.rows)
        numbers = sorted(number for number in self.transfers.open if number < end)
        data = {number: transfer for number in numbers if (transfer := self.transfers.take(number))}
        for transfer in filter(_describes_fabric, data.values()):
            self._survey.add_records(transfer)
        if self._listener:
            self._listener(settled, data)


def _describes_fabric(transfer: Transfer) -> bool:
    """A query holds a record too, but only as a pattern."""
    return transfer.attribute in SURVEYED_RECORDS and transfer.method >= RESPONSE_BIT
