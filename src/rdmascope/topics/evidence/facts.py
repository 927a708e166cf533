"""All that the files of `--with` tell."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

from rdmascope.decode.decoded import Decoded
from rdmascope.facts.connections import Connections
from rdmascope.facts.facts import TopicFacts
from rdmascope.facts.ports import Citation, CounterChange, Link, Owner
from rdmascope.facts.settings import Settings
from rdmascope.identify.key import End
from rdmascope.topics.evidence.logged import Accusation, Logged
from rdmascope.units import counted

if TYPE_CHECKING:  # every analysis imports this module, and few need the readers
    from rdmascope.topics.evidence.origins import Origin
    from rdmascope.topics.evidence.readers.names import QueuePair

MOST_ADDRESSES = 4096  # of a capture or of the logs, whose names a resolver is asked for


@dataclass(frozen=True, eq=False)
class EvidenceFacts(TopicFacts):
    alone: bool = False  # there is no capture
    files: Sequence[str] = ()  # of a known kind
    logs: int = 0
    names: Mapping[str, str] = field(default_factory=dict)
    logged: Logged = field(default_factory=Logged)
    queue_pairs: Sequence[tuple["Origin", "QueuePair"]] = ()
    counters: Sequence[CounterChange] = ()  # also those that did not move
    listed_links: Sequence[Link] = ()
    problems: Sequence[str] = ()  # safe to print
    is_partial: bool = False  # something that may show a fault was not judged
    resolver: Callable[[Sequence[str]], dict[str, str]] | None = None  # for the addresses that no file names
    # A run's logs are judged once. Each capture is given what they say, and the run then the lines that captures show.
    accusations: Sequence[Accusation] | None = None
    tied: frozenset[Citation] = frozenset()

    def resolved(self, addresses: Iterable[str]) -> "EvidenceFacts":
        if not self.resolver:
            return self
        nameless = [address for address in dict.fromkeys(addresses) if address not in self.names]
        return replace(self, names=self.resolver(nameless[:MOST_ADDRESSES]) | dict(self.names))

    def host_names(self) -> Mapping[str, str]:
        """RoCE v1 has an IPv4 address inside a GID."""
        return {f"::ffff:{address}": name for address, name in self.names.items() if "." in address} | dict(self.names)

    def owners(self, connections: Connections) -> Mapping[End, Owner]:
        if not self.files:
            return {}
        from rdmascope.topics.evidence.owners import owners

        return owners(connections, self.names, self.logged, self.queue_pairs)

    def counter_changes(self) -> Sequence[CounterChange]:
        return self.counters

    def links(self) -> Sequence[Link]:
        return self.listed_links

    def counter_rows(self) -> list[dict[str, Any]]:
        """The `counters` of a report."""
        return [
            {"host": it.port.node, "device": it.port.device or None, "port": it.port.number, "lid": it.port.lid}
            | {"name": it.name, "change": it.change, "reset": it.fell, "saturated": it.saturated}
            for it in self.counters
            if it.change or it.fell
        ]

    @property
    def overview(self) -> str:
        moved = sum(bool(change.change) for change in self.counters)
        figures = (
            self.logs and counted(self.logs, "log"),
            self.counters and f"{counted(len(self.counters), 'counter')} compared ({moved:,} moved)",
            self.listed_links and counted(len(self.listed_links), "link"),
            self.names and counted(len(set(self.names.values())), "name"),
        )
        told = ", ".join(map(str, filter(None, figures)))
        return f"{counted(len(self.files), 'file')} read{': ' if told else ''}{told}."

    @property
    def all_clear(self) -> str:
        """The verdict when there is no capture and no fault."""
        if not (self.logs or self.counters or self.listed_links):
            return "Cannot tell: there is no log, and no counter was read twice."
        if self.logged.watchdog:
            return f"Cannot tell: a collective timed out ({self.logged.watchdog}), but no log has an RDMA error."
        if self.is_partial:
            return "Cannot tell: no fault was found, but not all of the files could be judged."
        if any(change.saturated and not change.change for change in self.counters):
            return "Cannot tell: no counter rose, but some stand at their maximum."
        return f"No fault found in {counted(len(self.files), 'file')}, with no capture."


class EvidenceTracker:
    """The files were read before the first packet."""

    def __init__(self, settings: Settings) -> None:
        self._facts = cast(EvidenceFacts, settings.evidence or EvidenceFacts())
        self._addresses: dict[str, None] = {}

    def observe(self, decoded: Decoded) -> None:
        if self._facts.resolver and len(self._addresses) < MOST_ADDRESSES:
            from rdmascope.topics.evidence.addresses import in_packets

            self._addresses |= dict.fromkeys(in_packets(decoded))

    def freeze(self, *, final: bool) -> TopicFacts:
        return self._facts.resolved(self._addresses)
