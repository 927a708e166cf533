"""Each exchange's priorities by role and direction, as a table or as plain data."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rdmascope.facts.facts import Facts
from rdmascope.facts.priority import Priority
from rdmascope.present.fitting import fitted
from rdmascope.present.terminal import PIPE, Terminal
from rdmascope.topics.priority import audit
from rdmascope.topics.priority.conversations import Conversation, PacketRole, Use, every_conversation
from rdmascope.wire.fabric import Fabric

_HEADINGS: dict[PacketRole, str] = {"cm": "CM", "data": "Data", "response": "Resp", "cnp": "CNP"}
_LEAST_USEFUL_FIRST = ("Type", "Flagged", "Frame", "CNP A", "CNP B", "REQ says", "Resp A", "Resp B", "CM A", "CM B")


class Audited(NamedTuple):
    conversation: Conversation
    faults: dict[str, list[Use]]  # by the code of their finding

    def is_flagged(self, use: Use) -> bool:
        return any(use is flagged for uses in self.faults.values() for flagged in uses)

    @property
    def transport(self) -> str | None:
        known = self.conversation.connection or self.conversation.exchange
        if known and known.fabric == Fabric.IWARP:
            return "iWARP"
        return known.transport.name if known else None

    def to_dict(self) -> dict[str, Any]:
        conversation, path = self.conversation, audit.announced(self.conversation)
        return {
            "connection": conversation.connection.id if conversation.connection else None,
            "transport": self.transport,
            "first_frame": conversation.first_frame,
            "hosts": conversation.hosts,
            "announced": path and {"sl": path.sl, "dscp": path.dscp},
            "findings": list(self.faults),
            "uses": [
                {"role": use.role, "sender": use.sender, **use.priority._asdict()}
                | {"packets": use.packets, "frames": use.frames, "flagged": self.is_flagged(use)}
                for use in conversation.uses
            ],
        }


def audited(facts: Facts) -> Iterator[Audited]:
    checks = audit.checks(facts.settings)
    for conversation in facts.derived(every_conversation):
        found = {code: [difference.use for difference in check(conversation)] for code, check in checks.items()}
        yield Audited(conversation, {code: uses for code, uses in found.items() if uses})


def _values(priority: Priority, fields: Sequence[str]) -> str:
    values = priority._asdict() | ({"pcp": "untagged"} if priority.tagged is False else {})
    return "/".join("?" if values[name] is None else str(values[name]) for name in fields)


def _cell(row: Audited, role: PacketRole, side: int, fields: Sequence[str]) -> str:
    hosts = row.conversation.hosts
    uses = [use for use in row.conversation.of(role) if hosts.index(use.sender) == side]
    return ",".join(_values(use.priority, fields) + "*" * row.is_flagged(use) for use in uses)


def _path_cell(conversation: Conversation) -> str:
    path = audit.announced(conversation)
    return "" if path is None else f"SL {path.sl}" + ("" if path.dscp is None else f" DSCP {path.dscp}")


def table_lines(facts: Facts, rows: Sequence[Audited], terminal: Terminal = PIPE) -> list[str]:
    shown = {use.priority for row in rows for use in row.conversation.uses}
    fields = [name for name in ("pcp", "dscp", "sl") if any(getattr(one, name) is not None for one in shown)]
    columns = {
        "Frame": [str(row.conversation.first_frame) for row in rows],
        "Id": [str(connection.id) if (connection := row.conversation.connection) else "" for row in rows],
        "Type": [row.transport or "" for row in rows],
        "A": [facts.host(row.conversation.hosts[0]) for row in rows],
        "B": [facts.host(row.conversation.hosts[1]) for row in rows],
        "REQ says": [_path_cell(row.conversation) for row in rows],
        **{
            f"{heading} {name}": [_cell(row, role, side, fields) for row in rows]
            for role, heading in _HEADINGS.items()
            for side, name in enumerate("AB")
        },
        "Flagged": [", ".join(code.removeprefix("priority-") for code in row.faults) for row in rows],
    }
    filled = {heading: [cell or "-" for cell in cells] for heading, cells in columns.items() if any(cells)}
    unflagged = [heading for heading in _LEAST_USEFUL_FIRST if not any("*" in cell for cell in columns[heading])]
    table = fitted(filled, terminal.columns, right={"Frame"}, spare=unflagged, addresses=("A", "B"))
    legend = f"Each cell is {'/'.join(fields).upper() or 'empty'} of what host A or B sent; * marks what differs."
    return [*table, "", *terminal.wrapped(legend)]
