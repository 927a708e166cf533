"""The time accounts of all transports, looked up by flow."""

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.facts.facts import Facts
from rdmascope.facts.flows import FlowFacts
from rdmascope.facts.time_spent import SPENT_ROW, TimeSpent
from rdmascope.kernel.rows import Table

_NO_TIME = TimeSpent()


def accounts(facts: Facts) -> tuple[Table, Ints]:
    """Rows of `SPENT_ROW`, and for each its row in `facts.connections.flows`. Call it through `facts.derived`."""
    spent = np.concatenate([own.spent for own in facts.connections.transports], dtype=SPENT_ROW)
    _, own, rows = np.intersect1d(spent["serial"], facts.connections.flows["serial"], return_indices=True)
    return spent[own], rows


def _places(facts: Facts) -> dict[int, int]:
    return {serial: place for place, serial in enumerate(facts.derived(accounts)[0]["serial"].tolist())}


def time_spent(facts: Facts, flow: FlowFacts) -> TimeSpent:
    if (place := facts.derived(_places).get(flow.serial)) is not None:
        return TimeSpent._make(facts.derived(accounts)[0].item(place))
    if flow.packets < 2:
        return _NO_TIME
    data = [some for (response, _), some in flow.priorities.items() if some.total or not response]
    span_ns = max((some.last_ns for some in data), default=0) - min((some.first_ns for some in data), default=0)
    return TimeSpent(unknown=max(0, span_ns))


def link_speed(facts: Facts) -> int | None:
    """Bits a second: as given, or else the fastest port that the spacing of packets shows."""
    return facts.settings.link_speed or max(own.link_bps for own in facts.connections.transports) or None
