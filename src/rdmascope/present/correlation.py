"""What `correlate` found, as text or as a page."""

import os
from collections.abc import Iterator

from rdmascope import units
from rdmascope.correlate.result import Correlation, Lost, Segment
from rdmascope.present.sections import Section, section_lines
from rdmascope.present.terminal import Terminal
from rdmascope.wire.opcodes import opcode_words

ROWS_ON_SCREEN = 8

_NEXT = "Next: read the discard, CRC and pause counters of the ports between those capture points, in that direction."
_ASSUMED = "?: the traffic does not show which capture point is first, so the one that saw more is taken to."
_TCP = "For iWARP, QPN is the TCP port, and PSN the sequence number."
_UNDECIDED = "Undecided: missing from a capture that drops packets itself, with nothing to show whether they arrived."


def _short_names(found: Correlation) -> dict[str, str]:
    names = [tap.file for tap in found.taps]
    short = {name: os.path.basename(name) for name in names}
    return short if len(set(short.values())) == len(names) else {name: name for name in names}


def _in_scope(hosts: str, scope: str | None) -> str:
    return f"{hosts} ({scope})" if scope else hosts


def _changes(segment: Segment) -> Iterator[tuple[str, str, str]]:
    for what, frames in segment.frames.items():
        if count := getattr(segment, what):
            yield what, f"{count:,}", ", ".join(map(str, frames[:5]))
    for mark in segment.remarked:
        yield f"{mark.field.upper()} {mark.before} to {mark.after}", f"{mark.packets:,}", ""


def _packet_words(packet: Lost) -> str:
    if packet.opcode is not None:
        return opcode_words(packet.opcode)
    return f"TCP, {units.counted(packet.tcp_bytes, 'byte')}" if packet.tcp_bytes else "TCP ACK"


def _sections(found: Correlation) -> Iterator[Section]:
    short, segments = _short_names(found), found.segments

    def place(one: Segment) -> tuple[str, str]:
        doubt = " ?" if one.ordered_by == "assumed" else ""
        return _in_scope(
            f"{one.source} > {one.destination}", one.scope
        ), f"{short[one.upstream]} > {short[one.downstream]}{doubt}"

    def figures(one: Segment) -> Iterator[str]:
        yield from (f"{one.matched:,}", f"{one.lost:,}", f"{100 * one.loss_share:.3g}%", f"{one.undecided:,}")
        delay = one.delay_ns
        yield from map(units.duration, (delay.median, delay.p99)) if delay else "--"

    notes = {
        _ASSUMED: any(one.ordered_by == "assumed" for one in segments),
        _UNDECIDED: found.totals["undecided"],
        _NEXT: found.lost,
    }
    yield Section(
        "By direction and segment",
        ("Hosts", "Captures", "Passed>", "Lost>", "Loss>", "Undecided>", "Delay>", "p99>"),
        ((*place(one), *figures(one)) for one in segments),
        len(segments),
        " ".join(note for note, applies in notes.items() if applies),
        spare=("p99", "Passed", "Delay", "Loss", *["Undecided"] * (not found.totals["undecided"])),
    )
    yield Section(
        "Lost packets",
        ("Last seen in", "Frame>", "Missing in", "To", "QPN>", "PSN>", "Packet", "Confidence"),
        (
            (
                short[p.seen_in],
                p.frame,
                short[p.missing_in],
                _in_scope(p.destination, p.scope),
                p.qpn,
                p.psn,
                _packet_words(p),
                p.confidence,
            )
            for p in found.lost
        ),
        len(found.lost),
        _TCP * any(packet.opcode is None for packet in found.lost),
        spare=("Packet", "To"),
    )
    changes = [(*place(one), *change) for one in segments for change in _changes(one)]
    yield Section(
        "Changed on the way",
        ("Hosts", "Captures", "Change", "Packets>", "Frames at the later point"),
        changes,
        len(changes),
    )
    yield Section(
        "QPs that only one capture has",
        ("File", "Hosts", "QPN>", "Packets>"),
        (
            (short[one.file], _in_scope(f"{one.source} > {one.destination}", one.scope), one.qpn, f"{one.packets:,}")
            for one in found.unshared
        ),
        len(found.unshared),
    )
    outside = sum(one.outside for one in segments)
    yield Section(
        "Captures",
        ("File", "RDMA packets>", "Missed by the capture>"),
        ((short[tap.file], f"{tap.rdma_packets:,}", f"{max(tap.missed, tap.dropped or 0):,}") for tap in found.taps),
        len(found.taps),
        f"Not judged: {units.counted(outside, 'packet')} from outside the time that both captures cover."
        * bool(outside),
    )
    clocks = [
        (
            short[c.file],
            short[c.reference],
            units.duration(c.offset_ns),
            f"{c.drift_ppm:+.1f} ppm" if c.drift_ppm else "-",
        )
        for c in found.clocks
    ]
    yield Section("Clocks", ("File", "Against", "Ahead by>", "Drift>"), clocks, len(clocks))


def _mood(found: Correlation) -> str:
    return "warning" if any(segment.eventful for segment in found.segments) else "good"


def text_lines(found: Correlation, terminal: Terminal, *, everything: bool = False) -> Iterator[str]:
    yield from (terminal.styled(line, _mood(found)) for line in terminal.wrapped(found.verdict))
    yield from section_lines(_sections(found), terminal, None if everything else ROWS_ON_SCREEN)


def html_page(found: Correlation) -> str:
    from rdmascope.present.html.page import MAX_ROWS, render

    sections = _sections(found)
    return render("correlation.html.j2", verdict=found.verdict, mood=_mood(found), sections=sections, most=MAX_ROWS)
