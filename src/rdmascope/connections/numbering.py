"""From the transports' flows to connections, numbered in the order of their first frames."""

from collections.abc import Sequence

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.found import Ints
from rdmascope.facts.connections import CONNECTION_ROW, Connections
from rdmascope.facts.followed import Followed
from rdmascope.kernel.rows import Table

_NEVER = np.iinfo(np.int64).max


def numbered(transports: Sequence[Followed]) -> Connections:
    flows = _joined([own.flows for own in transports])
    exchanges = _joined([own.exchanges for own in transports])
    openers = np.flatnonzero(flows["opener"] == flows["serial"])
    peers = _rows_of(flows, flows["peer"][openers])
    rows = np.zeros(len(openers), CONNECTION_ROW)
    rows["opener"], rows["other"] = openers, np.where(peers == openers, -1, peers)
    rows["exchange"] = _rows_of(exchanges, flows["exchange"][openers])

    def both(values: Table, absent: int) -> list[Ints]:
        return [_at(values, rows[flow], absent) for flow in ("opener", "other")]

    first_frames = both(np.where(flows["packets"] > 0, flows["first_frame"], _NEVER), _NEVER)
    rows["first_frame"] = np.minimum.reduce([*first_frames, _at(exchanges["first_frame"], rows["exchange"], _NEVER)])
    last_frames = both(flows["last_frame"], 0)
    rows["last_frame"] = np.maximum.reduce([*last_frames, _at(exchanges["last_frame"], rows["exchange"], 0)])
    rows["shares_keys"] = np.maximum.reduce(both(_shares_its_key(flows), 0))
    rows = rows[np.argsort(rows["first_frame"], kind="stable")]

    numbers = np.arange(1, len(rows) + 1)
    flows["connection"][rows["opener"]] = numbers
    flows["connection"][rows["other"][rows["other"] >= 0]] = numbers[rows["other"] >= 0]
    return Connections(
        transports, rows, flows, exchanges, _at(flows["connection"], _rows_of(flows, exchanges["flow"]), 0)
    )


def _joined(tables: list[Table]) -> Table:
    """Most captures hold one transport, whose table then serves as it is."""
    filled = [table for table in tables if len(table)] or tables[:1]
    return filled[0] if len(filled) == 1 else np.concatenate(filled, dtype=filled[0].dtype)


def _rows_of(table: Table, serials: Table) -> Ints:
    """-1 for a serial that the table lacks."""
    rows = np.searchsorted(table["serial"], serials)
    return np.where(_at(table["serial"], rows, -1) == serials, rows, -1)


def _at(values: Table, rows: Table, absent: int) -> Ints:
    """`absent` for the rows just before and just after the table."""
    return np.append(values.astype(np.int64), absent)[rows]


def _shares_its_key(flows: Table) -> Mask:
    order = np.lexsort((flows["queue"], flows["route"]))
    same = (np.diff(flows["queue"][order]) == 0) & (np.diff(flows["route"][order]) == 0)
    shares = np.zeros(len(flows), np.bool_)
    shares[order[:-1][same]] = shares[order[1:][same]] = True
    return shares
