"""Follows the management plane: transactions, traps, port counters and the subnet's shape."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.facts.facts import TopicFacts
from rdmascope.facts.followed import Step
from rdmascope.facts.ports import CounterChange, Link
from rdmascope.facts.settings import Settings, Threshold
from rdmascope.kernel.rows import Table
from rdmascope.topics.management import ledger, scan, sift
from rdmascope.topics.management.counters import PortCounters
from rdmascope.topics.management.ledger import OpenTransactions, Settled
from rdmascope.topics.management.places import PLACE_BYTES, Places
from rdmascope.topics.management.reassembly import Transfer, Transfers
from rdmascope.topics.management.survey import SURVEYED_RECORDS, SubnetAnswers
from rdmascope.topics.management.tables import MAD_ROW, Effect, Picks, Subject
from rdmascope.topics.management.tally import Tally
from rdmascope.topics.management.topology import Topology
from rdmascope.topics.management.traps import Traps
from rdmascope.wire.fabric import HOLDS_MAD
from rdmascope.wire.mad.management import data_offset
from rdmascope.wire.mad.names import RESPONSE_BIT, Method

TIMEOUT = Threshold(
    "mad-unanswered.wait", 1e9, "duration", "How long the capture must go on to call a request unanswered"
)

# Takes transactions as they settle, and their data by transaction number.
Listener = Callable[[Settled, dict[int, Transfer]], None]


class Scanned:
    """The MADs of a batch that can be matched, with the hash of each one's two ends."""

    def __init__(self, decoded: Decoded) -> None:
        rows = np.flatnonzero(decoded.layers["mad"] >= 0) if decoded.contents & HOLDS_MAD else np.zeros(0, np.intp)
        self.decoded = decoded
        self.mads, self.hashes, self.cm_messages, self.cut_short = self._scan(rows, np.empty(2 * PLACE_BYTES, np.uint8))

    def places(self, first: int, ends: Ints) -> NDArray[np.uint8]:
        """The bytes of some ends, which count from those of MAD `first`. Few are ever wanted, so they are read anew."""
        places = np.empty((len(ends), 2, PLACE_BYTES), np.uint8)
        self._scan(self.mads["row"][first + ends // 2].astype(np.int64), places.ravel())
        return places[np.arange(len(ends)), ends % 2]

    def _scan(self, rows: Ints, places: NDArray[np.uint8]) -> tuple[Table, Ints, int, int]:
        batch, mads, hashes = self.decoded.batch, np.empty(len(rows), MAD_ROW), np.empty(2 * len(rows), np.int64)
        count, cm_messages, cut = scan.scan(batch.data, batch.frames, self.decoded.layers, rows, mads, places, hashes)
        return mads[:count], hashes, cm_messages, cut


@dataclass(frozen=True, eq=False)
class ManagementFacts(TopicFacts):
    tally: Tally
    places: Places
    traps: Traps
    counters: PortCounters
    topology: Topology

    @property
    def names(self) -> dict[int, str]:
        """Node descriptions by LID."""
        return self.topology.names

    def host_names(self) -> dict[str, str]:
        return {str(lid): name for lid, name in self.names.items()}

    def counter_changes(self) -> list[CounterChange]:
        return self.counters.changes(self.names)

    def links(self) -> list[Link]:
        return self.topology.links()


class ManagementTracker:
    """Every result may be read at any time, and is then what it would be if the capture ended there."""

    def __init__(self, settings: Settings, listener: Listener | None = None, *, keep_data: bool = False) -> None:
        self._timeout_ns, self._listener, self._keep_data = settings[TIMEOUT], listener, keep_data
        self._ledger: OpenTransactions | None = None  # it is large, and most captures never need it
        self.places = Places()
        self._tally, self._survey = Tally(), SubnetAnswers(self.places)
        self._end_ns = 0
        self._topology: Topology | None = None
        self.transfers, self.counters, self.traps = Transfers(), PortCounters(self.places), Traps()
        self.cm_messages = 0  # the transport follows these
        self.cut_short = 0  # MADs without a whole common header

    def observe(self, decoded: Decoded) -> Step:
        return partial(self.follow, Scanned(decoded))

    def follow(self, scanned: Scanned) -> None:
        """Called for every batch, in order."""
        if len(frames := scanned.decoded.batch.frames):
            self._end_ns = int(frames["time_ns"][-1])
        self.cm_messages += scanned.cm_messages
        self.cut_short += scanned.cut_short
        for first in range(0, len(scanned.mads), ledger.STEP):
            mads = scanned.mads[first : first + ledger.STEP]
            hashes = scanned.hashes[2 * first : 2 * (first + len(mads))]
            self._match(scanned.decoded, mads, self.places.number(hashes, partial(scanned.places, first)))

    def finish(self) -> None:
        """Called once, when input ends."""
        for settled in self._ledger.rest(self._end_ns) if self._ledger else ():
            self._settle(settled)
        self._ledger = None

    def freeze(self, *, final: bool) -> ManagementFacts:
        if final:
            self.finish()
        found = self.tally(), self.places, self.traps, self.counters, self._fabric()
        return ManagementFacts(*(found if final else copy.deepcopy(found)))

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
        return self._fabric().names if len(self.places) > 1 else {}

    def _fabric(self) -> Topology:
        if self._topology is None:
            for transfer in filter(_describes_fabric, self.transfers.open.values()):
                self._survey.add_table(transfer)
            self._topology = Topology(self._survey)
        return self._topology

    def _match(self, decoded: Decoded, mads: Table, ends: Ints) -> None:
        self._ledger = self._ledger or OpenTransactions(self.places, self._timeout_ns)
        self._topology = None
        self._ledger.add(mads, ends)
        buffer = decoded.batch.data
        for subject, picks in _sifted(decoded, mads):
            if subject == Subject.SMP:
                self._survey.add_smps(buffer, picks)
            elif subject == Subject.RECORD:
                self._survey.add_records(buffer, picks)
            elif subject == Subject.TRAP:
                self.traps.add(decoded, mads.take(picks.indexes))
            elif subject != Subject.TABLE:
                self.counters.add(subject, buffer, picks)
            elif not self._keep_data:
                self._keep(decoded, mads.take(picks.indexes))
        if self._keep_data:  # but not the echo of a notice in place of the notice
            self._keep(decoded, mads[~np.isin(mads["method"], (Method.TRAP_REPRESS, Method.REPORT | RESPONSE_BIT))])
        for settled in self._ledger.left_behind(self._end_ns):
            self._settle(settled)

    def _keep(self, decoded: Decoded, mads: Table) -> None:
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
        end = settled.first + len(settled)
        numbers = sorted(number for number in self.transfers.open if number < end)
        data = {number: transfer for number in numbers if (transfer := self.transfers.take(number))}
        for transfer in filter(_describes_fabric, data.values()):
            self._survey.add_table(transfer)
        if self._listener:
            self._listener(settled.copy(), data)


def _sifted(decoded: Decoded, mads: Table) -> Iterator[tuple[Subject, Picks]]:
    subjects, picks = np.empty(len(mads), np.uint8), np.empty((len(Picks._fields), len(mads)), np.int64)
    subjects = subjects[: sift.sift(decoded.batch.data, mads, subjects, picks)]
    for subject in np.flatnonzero(np.bincount(subjects)).tolist():
        yield Subject(subject), Picks(*picks.take(np.flatnonzero(subjects == subject), axis=1))


def _describes_fabric(transfer: Transfer) -> bool:
    """A query holds a record too, but only as a pattern."""
    return transfer.attribute in SURVEYED_RECORDS and transfer.method >= RESPONSE_BIT
