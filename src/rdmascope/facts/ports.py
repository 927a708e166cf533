"""Ports, links and their counters, whether captured MADs or an administrator's files tell of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rdmascope.units import printable

# Gb/s on one lane.
LANE_SPEEDS = {"SDR": 2.5, "DDR": 5, "QDR": 10, "FDR10": 10.3, "FDR": 14, "EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200}


class Citation(NamedTuple):
    """A line of a file that `--with` read."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{printable(self.file)}:{self.line}"


class Owner(NamedTuple):
    """Who is behind one end of a connection, as far as it is known."""

    host: str | None = None
    process: str | None = None
    rank: int | None = None

    @property
    def words(self) -> str:
        """To follow an address and a QPN."""
        told = ", ".join(filter(None, ("" if self.rank is None else f"rank {self.rank}", self.process)))
        return f" [{printable(told)}]" if told else ""


class Port(NamedTuple):
    """Each source knows only some of these. The names may hold anything."""

    node: str | None = None  # a host's name, or a node description
    device: str = ""  # mlx5_0, or a network interface
    number: int | None = None
    lid: int | None = None
    guid: int | None = None

    @property
    def words(self) -> str:
        """`leaf1 (LID 2) port 7`, `mlx5_0 port 1 on gpu3`."""
        number = f"LID {self.lid}" if self.lid else f"{self.guid:#018x}" if self.guid is not None else ""
        node = f"{self.node} ({number})" if self.node and self.lid else self.node or number
        port = "" if self.number is None else "all ports" if self.number == ALL_PORTS else f"port {self.number}"
        if number:
            return printable(f"{node} {port}".strip())
        return printable((f"{self.device} {port}".strip() or "the adapter") + (f" on {node}" if node else ""))

    def to_dict(self) -> dict[str, Any]:
        guid = None if self.guid is None else f"{self.guid:#018x}"
        return {"guid": guid, "port": self.number, "lid": self.lid, "node": self.node, "device": self.device or None}


ALL_PORTS = 255


@dataclass(slots=True)
class CounterChange:
    """What one counter did from its first reading to its last."""

    port: Port
    name: str
    change: int = 0  # if it `fell` or is `saturated`, the least that it can be
    fell: bool = False
    saturated: bool = False
    of_ethtool: bool = False
    addresses: Sequence[str] = ()  # of its port
    start_ns: int | None = None
    end_ns: int | None = None
    frames: Sequence[int] = ()
    citations: Sequence[Citation] = ()


@dataclass(frozen=True, slots=True)
class Link:
    ends: tuple[Port, Port]
    lanes: int = 0  # 0 if unknown
    speed: str = ""  # a key of `LANE_SPEEDS`, if it is known
    between_switches: bool = False
    went_down: bool = False
    could_be: str = ""  # a better rate, at which it has run or which both ends support
    frames: Sequence[int] = ()
    citations: Sequence[Citation] = ()

    @property
    def gbps(self) -> float:
        return self.lanes * LANE_SPEEDS.get(self.speed, 0)

    @property
    def rate(self) -> str:
        return f"{self.lanes}x {self.speed}".rstrip()
