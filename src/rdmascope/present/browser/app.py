"""The browser's screen. It polls the index and the listing, which threads fill."""

import os
import re
import threading
import time
from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual import events, on
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal, Vertical
from textual.widgets import ContentSwitcher, Input, Static

from rdmascope.decode.detail import Details
from rdmascope.errors import CaptureError, FilterError
from rdmascope.filter.evaluate import optional_filter
from rdmascope.present.browser.filter_bar import FilterBar
from rdmascope.present.browser.index import Index
from rdmascope.present.browser.listing import Listing
from rdmascope.present.browser.tabs import SEVERITY_STYLES, Connections, Findings, Jump
from rdmascope.present.browser.widgets import Fields, Octets, Rows
from rdmascope.units import counted, printable

POLL_SECONDS = 0.05
REDRAW_SECONDS = 0.5  # of counts that only grow: drawing takes the GIL from the threads that read
WIDE_COLUMNS = 120
_TABS = ("packets", "findings", "connections")
_ACTIONS = {str(number): f"tab('{name}')" for number, name in enumerate(_TABS, 1)}
_ACTIONS |= {"slash": "edit_filter", "n": "evidence(1)", "N": "evidence(-1)", "escape": "retreat"}
_ACTIONS |= {"q": "leave", "ctrl+c": "quit"}
_LINE = re.compile(
    r" *(?P<number>\d+) +(?P<time>-?\d+\.\d{6})\d* +(?P<hosts>.*?) +(?:-|IB|RoCEv\d|OPA\w+) +\d+ +(?P<rest>.*)"
)
_KEYS = {
    "packets": "/ filter|Esc clear|Tab pane|n/N evidence|←→ scroll|q quit",
    "findings": "Enter its packets|Tab pane|←→ scroll|q quit",
    "connections": "Enter its packets|s sort|Tab pane|←→ scroll|q quit",
}
# Colour only repeats what the line says.
_TROUBLE = {"NAK": "red", " REJ": "red", "[bad": "red", "[malformed": "red", "CNP": "yellow", "[CE]": "yellow"}


class Browser(App[None]):
    CSS_PATH = "browser.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#list"
    # With priority, a key acts before the next is routed, so that fast typing after "/" reaches the filter bar.
    BINDINGS: ClassVar[list[BindingType]] = [Binding(key, action, priority=True) for key, action in _ACTIONS.items()]

    def __init__(self, index: Index, listing: Listing, title: str) -> None:
        super().__init__()
        self.title = printable(title)
        self.index, self.listing = index, listing
        self.frame = 0  # of the packet whose details are shown
        self.bug: BaseException | None = None  # from a thread; the caller raises it
        self._sought: int | None = 1  # a frame to go to once it has been searched
        self._raw = b""
        self._redraw_at = 0.0
        self._reported = False
        self._total_bytes = sum(os.path.getsize(path) for path in index.source.paths if os.path.isfile(path))
        self._list, self._fields, self._octets = Rows("list"), Fields("fields"), Octets("octets")
        self._bar = FilterBar()
        self._tabs, self._status, self._keys, self._message = (
            Static(id=name) for name in ("tabs", "status", "keys", "message")
        )
        self._switcher = ContentSwitcher(initial="packets")

    def compose(self) -> ComposeResult:
        yield Horizontal(self._tabs, self._status, id="top")
        with self._switcher:
            details = Container(self._fields.add_class("pane"), self._octets.add_class("pane"), id="packet")
            yield Vertical(self._bar, self._message, self._list, details, id="packets")
            yield Findings(id="findings")
            yield Connections(id="connections")
        yield self._keys

    def on_mount(self) -> None:
        self._bar.value = self.listing.wanted.text if self.listing.wanted else ""
        self._say(Text())
        self.action_tab("packets")
        self._poll()
        self.call_after_refresh(self._start)

    def on_unmount(self) -> None:
        self.index.stopping = self.listing.stopping = True

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.width >= WIDE_COLUMNS, "wide")

    def _start(self) -> None:
        self._in_background(self.index.build)
        self._in_background(self.listing.search)
        self.set_interval(POLL_SECONDS, self._poll)

    def _in_background(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self.bug = None if self.index.stopping else error

        # A daemon, as it may be blocked on a pipe when the user quits.
        threading.Thread(target=guarded, daemon=True).start()

    def _poll(self) -> None:
        if self.bug:
            self.exit()
        if not self.is_running or self.index.stopping:
            return
        listing, report = self.listing, self.index.report
        complete, searched = listing.complete, listing.searched
        if self._sought is None and not complete and time.monotonic() < self._redraw_at:
            return
        self._redraw_at = time.monotonic() + REDRAW_SECONDS
        if len(listing) != self._list.count:
            self._list.show(len(listing), self._line)
        if self._sought is not None and len(listing) and (self._sought <= searched or complete):
            self._seek(min(self._sought, searched), complete)
        if report and not self._reported:
            self._reported = True
            self.query_one(Findings).fill(report)
            self.query_one(Connections).fill(report)
            self._list.refresh()
            self._show_packet()
            self._show_tabs()
            if trouble := [str(report.damage)] if report.damage else self.index.source.warnings():
                self._say(Text(printable("; ".join(trouble)), "bold yellow"))
        if listing.failure:
            self._say(Text(str(listing.failure), "bold red"))
        if (status := self._status_text(complete)) != self._status.content:
            self._status.update(status, layout=False)

    def _seek(self, frame: int, complete: bool) -> None:
        try:
            position = self.listing.position_of(frame)
        except CaptureError as error:
            self._say(Text(str(error), "bold red"))
            self._sought = None
            return
        if position < self._list.count or complete:
            self._sought = None
            self._list.move(position, context=2)

    def _status_text(self, complete: bool) -> Text:
        packets = counted(self.index.packets, "packet")
        words = f"{len(self.listing):,} of {packets}" if self.listing.wanted else packets
        if not self.index.report:
            share = f" {min(self.index.source.bytes_read() / self._total_bytes, 1):.0%}" if self._total_bytes else ""
            words += f", reading{share}"
        elif not complete:
            words += f", searching {self.listing.searched / self.index.packets:.0%}"
        return Text(f"{words}  {self.title} " if self.size.width >= WIDE_COLUMNS else f"{words} ")

    def _show_tabs(self) -> None:
        text, report = Text(), self.index.report
        for number, name in enumerate(_TABS, 1):
            label = Text(f" {number} {name.capitalize()} ", "bold reverse" if name == self._switcher.current else "")
            if report and name != "packets":
                style = SEVERITY_STYLES[report.severity] if name == "findings" and report.severity else ""
                label.append(f"({len(getattr(report, name)):,}) ", "" if name == self._switcher.current else style)
            text.append(label)
        self._tabs.update(text)

    def _say(self, text: Text) -> None:
        self._message.display = bool(text)
        self._message.update(text)

    def _line(self, position: int) -> Text:
        try:
            line = self.listing.line(position)
        except CaptureError as error:
            return Text(str(error), "red")
        style = next((style for word, style in _TROUBLE.items() if word in line), "")
        return Text(line if self.size.width >= WIDE_COLUMNS else _squeezed(line), style)

    @on(Rows.Moved, "#list")
    def _show_packet(self) -> None:
        try:
            packet = self.listing.packet(self._list.cursor) if self._list.count else None
        except CaptureError:  # its line says why
            packet = None
        self._raw = packet.batch.packet(0) if packet else b""
        self.frame = int(packet.batch.frames["number"][0]) if packet else self.frame
        self._fields.show(Details(packet).tree(0) if packet else [])
        self._light_field()

    @on(Fields.NodeHighlighted)
    def _light_field(self) -> None:
        node = self._fields.chosen
        self._octets.light(self._raw, *((node.start, node.size) if node else ()))
        self._octets.border_title = Text(node.name if node else "")

    @on(Rows.Chosen, "#list")
    def _enter_packet(self) -> None:
        self._fields.focus()

    @on(Input.Changed)
    def _offer(self) -> None:
        if self._bar.has_focus:
            self._say(self._bar.hint())

    @on(Input.Submitted)
    def _submit(self) -> None:
        typed = self._bar.value.strip().replace(",", "")
        if typed.isascii() and typed.isdigit() and len(typed) < 20:
            self._apply("", max(1, int(typed)))
        else:
            self._apply(self._bar.value, 1)

    @on(Jump)
    def _jump(self, jump: Jump) -> None:
        self.action_tab("packets")
        self._apply(jump.filter, jump.frame)

    def _apply(self, text: str, frame: int) -> None:
        try:
            wanted = optional_filter(text)
        except FilterError as error:
            self._say(self._bar.pointer(error))
            return
        self.set_focus(self._list)
        self._bar.value = text
        self._say(Text())
        self.listing.stopping = True
        self.listing, self._sought = Listing(self.index, wanted), frame
        self._list.show(0, self._line)
        self._list.move(0)
        self._in_background(self.listing.search)
        self._poll()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """In the filter bar, letters and digits are text."""
        return self.focused is not self._bar or action not in ("tab", "edit_filter", "evidence", "leave")

    def action_leave(self) -> None:
        self.exit()

    def action_tab(self, name: str) -> None:
        self._switcher.current = name
        self.set_focus(self.query_one(f"#{name} Rows"))
        self._show_tabs()
        keys = (entry.partition(" ") for entry in _KEYS[name].split("|"))
        self._keys.update(Text.assemble(*(part for key, _, job in keys for part in ((f" {key} ", "bold"), f"{job} "))))

    def action_edit_filter(self) -> None:
        self.action_tab("packets")
        self.set_focus(self._bar)
        self._bar.cursor_position = len(self._bar.value)

    def action_retreat(self) -> None:
        """Leaves the filter bar or a tab; else drops the filter, and stays on the same packet."""
        if self._bar.has_focus or self._switcher.current != "packets":
            self.action_tab("packets")
            self._bar.value = self.listing.wanted.text if self.listing.wanted else ""
            self._say(Text())
        elif self.listing.wanted:
            self._apply("", max(1, self.frame))

    def action_evidence(self, direction: int) -> None:
        """Goes to the next or the previous frame that some finding names."""
        findings = self.index.report.findings if self.index.report else []
        steps = [(frame - self.frame) * direction for finding in findings for frame in finding.frames]
        if ahead := [step for step in steps if step > 0]:
            frame = self.frame + direction * min(ahead)
            self.action_tab("packets")
            self._apply("", frame)
            finding = next(finding for finding in findings if frame in finding.frames)
            self._say(Text(f"Frame {frame} is evidence of {finding.code}.", SEVERITY_STYLES[finding.severity]))
        else:
            self.bell()


def _squeezed(line: str) -> str:
    """Without padding, nanoseconds, fabric and length, which the tree has, so that the PSN fits in 80 columns."""
    parts = _LINE.fullmatch(line)
    return f"{parts['number']:>4} {parts['time']} {' '.join(parts['hosts'].split())} {parts['rest']}" if parts else line
