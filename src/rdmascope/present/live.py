"""One screen of the live view."""

import time
from collections.abc import Sequence

from rdmascope import units
from rdmascope.analysis.monitor import Activity, Event, Look
from rdmascope.facts.finding import Severity
from rdmascope.present.fitting import aligned
from rdmascope.present.terminal import Terminal
from rdmascope.units import counted, printable

_TROUBLES = {"retransmitted_packets": "Retrans", "naks": "NAKs", "rnr_naks": "RNR", "cnps": "CNPs"}
_SHORTEST_END = 12


def screen_lines(look: Look, source: str, remarks: Sequence[str], terminal: Terminal, height: int) -> list[str]:
    """At most `height` lines, none wider than the terminal. Findings get up to half of them."""

    def line(text: str, style: str = "") -> str:
        text = printable(text)
        text = text if len(text) <= terminal.width else text[: terminal.width - 3] + "..."
        return terminal.styled(text, style) if style else text

    dropped = "unknown" if look.dropped is None else f"{look.dropped:,}"
    rate = units.speed(_per_second(8 * look.recent["payload_bytes"], look))
    troubles = ", ".join(f"{title} {look.totals[name]:,}" for name, title in _TROUBLES.items())
    clock = f"{_clock(look.time_ns)}  " if look.time_ns else ""
    lines = [
        line(
            f"{clock}{counted(look.packets, 'packet')}, dropped: {dropped}  {source}",
            "warning" if look.dropped else "bold",
        ),
        line(f"{rate} on {counted(look.connections, 'connection')}, {look.evicted:,} evicted; {troubles}"),
        *(line(text, "warning") for remark in remarks for text in terminal.wrapped(remark)),
        "",
    ]
    events = sorted(look.events, key=lambda event: event.finding.severity == Severity.NOTE)
    room = height - len(lines)
    events = events[: max(1, (max(room // 2, room - len(look.activities) - 1) - 2) // 2)]
    shown = look.activities[: max(1, room - 3 - max(1, 2 * len(events)))]
    heading, *rows = _table(shown, look, terminal.width)
    lines.append(line(heading, "bold"))
    for activity, row in zip(shown, rows, strict=True):
        lines.append(line(row, "warning" if any(activity.recent[name] for name in _TROUBLES) else ""))
    lines += [
        "",
        line(f"Findings, newest first ({len(events)} of {len(look.events)})" if events else "No findings.", "bold"),
    ]
    for event in events:
        lines += [line(_headline(event), event.finding.severity), line(f"  {event.finding.summary}")]
    return lines[:height]


def _per_second(amount: int, look: Look) -> float:
    return amount * 1e9 / look.elapsed_ns if look.elapsed_ns > 0 else 0


def _clock(time_ns: int) -> str:
    return time.strftime("%H:%M:%S", time.localtime(time_ns // 10**9))


def _headline(event: Event) -> str:
    finding = event.finding
    sureness = "" if finding.confidence == "proved" else f" ({finding.confidence.replace('-', ' ')})"
    words = f"{_clock(event.time_ns)} {finding.severity.upper()} {finding.code}{sureness} x{finding.count:,}"
    return f"{words}  {event.where}".rstrip()


def _table(activities: list[Activity], look: Look, width: int) -> list[str]:
    """A `+` marks a count that grew since the last screen. Long addresses give way to the figures."""
    table = [["From", "To", "Goodput", "Pkt/s", *_TROUBLES.values()]]
    for row, ends, recent in activities:
        counts = (f"{getattr(row, name):,}{'+' * bool(recent[name])}" for name in _TROUBLES)
        goodput, packets = _per_second(8 * recent["payload_bytes"], look), _per_second(recent["packets"], look)
        table.append([*(end.replace(" QP ", "/") for end in ends), units.speed(goodput), f"{packets:,.0f}", *counts])
    figures = len(aligned([cells[2:] for cells in table], range(len(table[0])))[0])
    most = max(_SHORTEST_END, (width - figures - 4) // 2)
    for cells in table:
        cells[:2] = [end if len(end) <= most else f"..{end[2 - most :]}" for end in cells[:2]]
    return aligned(table, range(2, len(table[0])))
