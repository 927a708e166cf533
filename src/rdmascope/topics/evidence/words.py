"""What the findings of this topic share in their wording."""

from collections.abc import Iterable, Sequence
from shlex import quote

from rdmascope.facts.ports import Citation, CounterChange, Port
from rdmascope.topics.evidence.counter_names import ETHTOOL_COUNTERS, RDMA_COUNTERS, Meaning
from rdmascope.units import counted, printable

NAMED = 3  # cases that a summary spells out
CITED = 20  # lines that a finding cites, and cases that its details list


def meaning_of(change: CounterChange) -> Meaning | None:
    return (ETHTOOL_COUNTERS if change.of_ethtool else RDMA_COUNTERS).get(change.name)


def amount(change: CounterChange, meaning: Meaning) -> str:
    """`at least 7 link failures (LinkDownedCounter)`."""
    least = "at least " if change.fell or change.saturated else ""
    return f"{least}{counted(change.change, *meaning.noun.split('/'))} ({change.name})"


def series(texts: Sequence[str], most: int = NAMED) -> str:
    """`a, b, c and 4 more`."""
    texts = [*texts[:most], f"{len(texts) - most:,} more"] if len(texts) > most else texts
    return " and ".join(filter(None, (", ".join(texts[:-1]), *texts[-1:])))


def capitalised(text: str) -> str:
    """Only our own words: a host's name keeps its case."""
    return "T" + text[1:] if text.startswith("the ") else text


def cited(citations: Iterable[Citation]) -> list[Citation]:
    return list(dict.fromkeys(citations))[:CITED]


def argument(text: str) -> str:
    return quote(printable(text))


def advice(what: str, command: str, host: str | None = None) -> str:
    """The command comes last, where a report never breaks it."""
    return f"{what}{f'. On {printable(host)}' if host else ''}: {command}"


def link_advice(what: str, port: Port, *, of_ethtool: bool = False) -> str:
    """With the command that shows the state of a port's link."""
    if port.lid or port.guid is not None:
        return advice(what, f"ibportstate {fabric_port(port)}")
    if not port.device or ":" in port.device:  # a PCI address
        return advice(what, "ethtool -m INTERFACE" if of_ethtool else "ibstat", port.node)
    if of_ethtool or port.number is None:
        return advice(what, f"ethtool -m {argument(port.device)}", port.node)
    return advice(what, f"ibstat {argument(port.device)} {port.number}", port.node)


def fabric_port(port: Port) -> str:
    """As the InfiniBand tools take it."""
    return f"{port.lid} {port.number}" if port.lid else f"-G {port.guid:#018x} {port.number}"


def culprit_of(port: Port, addresses: Sequence[str] = ()) -> str | None:
    """Its LID or its best address; failing those, whatever names it."""
    if port.lid:
        return str(port.lid)
    if addresses:
        return min(addresses, key=lambda address: (address.startswith("fe80:"), ":" in address))
    return port.node if port.guid is None else f"{port.guid:#018x}"


FELL = "A counter fell between the snapshots: it was reset, or the files are not of one host in time order."
