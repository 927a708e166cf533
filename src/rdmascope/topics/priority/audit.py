"""What differs among the priorities of one exchange. The priority rules and the `priorities` command both ask here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rdmascope.facts.facts import Facts
from rdmascope.facts.priority import Priority
from rdmascope.facts.rows import Priorities
from rdmascope.facts.settings import Settings
from rdmascope.topics.priority.conversations import BurstFacts, Conversation, Use, of_connection
from rdmascope.wire.fabric import Fabric
from rdmascope.wire.mad.cm import Message

FIRST_RESERVED_SL = 8  # on Ethernet


class Difference(NamedTuple):
    use: Use
    wanted: Priority
    reference: Use | None = None  # the packets that show `wanted`, unless a REQ or the user stated it

    @property
    def fields(self) -> list[str]:
        return differing(self.use.priority, self.wanted)


Check = Callable[[Conversation], Iterable[Difference]]


def differing(one: Priority, other: Priority) -> list[str]:
    """The fields that both show, with other values. No tag is not PCP 0."""
    pairs = (("dscp", one.dscp, other.dscp), ("sl", one.sl, other.sl))
    tags = ["pcp"] if one.tagged is not None and other.tagged is not None and one.pcp != other.pcp else []
    return tags + [name for name, mine, theirs in pairs if mine != theirs and mine is not None and theirs is not None]


def priority_words(priority: Priority, fields: Iterable[str]) -> str:
    values = priority._asdict()
    return " and ".join("no VLAN tag" if values[name] is None else f"{name.upper()} {values[name]}" for name in fields)


def _busiest(uses: list[Use]) -> Use:
    return max(uses, key=lambda use: use.packets)


def _streams(conversation: Conversation) -> list[list[Use]]:
    streams = defaultdict(list)
    for use in conversation.of("data", "response"):
        streams[use.sender, use.role].append(use)
    return list(streams.values())


def cm_against_data(conversation: Conversation) -> Iterator[Difference]:
    for use in conversation.of("cm"):
        own = [other for other in conversation.of("data", "response") if other.sender == use.sender]
        if own and all(differing(use.priority, other.priority) for other in own):
            reference = _busiest(own)
            yield Difference(use, reference.priority, reference)


def announced(conversation: Conversation) -> Priority | None:
    """What the REQ's primary path makes of a packet's fields. On Ethernet, `sl` is only for the record."""
    if not (exchange := conversation.exchange):
        return None
    sl, traffic_class = (exchange.value(Message.REQ, name) for name in ("prim_sl", "prim_tfcclass"))
    if sl is None or traffic_class is None:
        return None
    if exchange.fabric in (Fabric.ROCE_V1, Fabric.ROCE_V2):
        return Priority(True, sl & 7, traffic_class >> 2, sl)
    return Priority(None, None, None, sl)


def data_against_path(conversation: Conversation) -> Iterator[Difference]:
    if path := announced(conversation):
        for use in conversation.of("data", "response"):
            # An SL shows on Ethernet only in a tag, and a link may well have none.
            wanted = path if use.priority.tagged else path._replace(tagged=None, pcp=None)
            if differing(use.priority, wanted) or is_reserved(wanted):
                yield Difference(use, wanted)


def is_reserved(path: Priority) -> bool:
    return path.dscp is not None and (path.sl or 0) >= FIRST_RESERVED_SL


def mixed_conversations(facts: Facts) -> list[Conversation]:
    """Those that may be at odds with themselves. Of the many that use one priority throughout, few are built."""
    connections = facts.connections
    rows, exchanges = connections.rows, connections.exchanges
    of_flows = np.append(connections.flows["priority"], Priorities.NO_PRIORITY)
    of_exchanges = np.append(exchanges["priority"], Priorities.NO_PRIORITY)
    used = np.array([of_flows[rows["opener"]], of_flows[rows["other"]], of_exchanges[rows["exchange"]]])
    has_data, highest = (used[:2] != Priorities.NO_PRIORITY).any(axis=0), used.max(axis=0)
    mixed = has_data & ((used != highest) & (used != Priorities.NO_PRIORITY) | (used == Priorities.MIXED)).any(axis=0)
    # With one priority, only the REQ's path can be at odds with it. One connection answers for all its like.
    uniform = np.flatnonzero(has_data & ~mixed & (rows["exchange"] >= 0))
    paths = exchanges[rows["exchange"][uniform]]
    likeness = (highest[uniform].astype(np.int64) << 8 | paths["fabric"]) << 32 | paths["announced"] + 1
    _, firsts, like = np.unique(likeness, return_index=True, return_inverse=True)
    examples = (of_connection(connections.by_id(row + 1)) for row in uniform[firsts].tolist())
    mixed[uniform] = np.array([any(data_against_path(example)) for example in examples], np.bool_)[like]
    cut = facts.tracked(BurstFacts)
    return [*map(of_connection, connections.where(mixed)), *(cut.bursts if cut else ())]


def between_directions(conversation: Conversation) -> Iterator[Difference]:
    """Streams that share no priority at all; one that has a second one has changed instead."""
    for earlier, later in combinations(_streams(conversation), 2):
        if all(differing(one.priority, other.priority) for one in earlier for other in later):
            reference = _busiest(earlier)
            yield Difference(_busiest(later), reference.priority, reference)


def over_time(conversation: Conversation) -> Iterator[Difference]:
    connection = conversation.connection
    # A burst may hold several QPs, and a capture with copies may see each packet on both sides of a re-marking.
    if connection and not any(flow.doubled for flow in connection.flows):
        for first, *later in _streams(conversation):
            yield from (
                Difference(use, first.priority, first) for use in later if differing(use.priority, first.priority)
            )


def policy_of(settings: Settings) -> Priority:
    return Priority(None if settings.expect_pcp is None else True, settings.expect_pcp, settings.expect_dscp, None)


def against_policy(policy: Priority) -> Check:
    return lambda conversation: (
        Difference(use, policy) for use in conversation.of("cm", "data", "response") if differing(use.priority, policy)
    )


def checks(settings: Settings) -> dict[str, Check]:
    """By the code of their finding."""
    return {
        "priority-cm-mismatch": cm_against_data,
        "priority-path-mismatch": data_against_path,
        "priority-asymmetric": between_directions,
        "priority-changed": over_time,
        "priority-unexpected": against_policy(policy_of(settings)),
    }


def shifted_pcps(differences: Iterable[Difference]) -> dict[int, int]:
    """Each right PCP with a wrong one, if all fit an SL that was read one bit off; else nothing.

    A driver that takes PPP0 for 0PPP doubles the value, and keeps three bits of it or (for CM packets) two. The
    opposite slip halves it. Wrong values that are all 0 are better explained by no marking at all.
    """
    pairs = {(found.wanted.pcp, found.use.priority.pcp) for found in differences if "pcp" in found.fields}
    tagged = sorted((right, wrong) for right, wrong in pairs if right is not None and wrong is not None)
    doubled = all(wrong in (right << 1 & 7, right << 1 & 3) for right, wrong in tagged)
    halved = all(wrong == right >> 1 for right, wrong in tagged)
    fits = len(tagged) == len(pairs) and (doubled or halved) and any(wrong for _, wrong in tagged)
    return dict(tagged) if fits else {}
