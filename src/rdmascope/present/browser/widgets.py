"""The browser's panes. All draw `Text` objects, so nothing from the wire is ever read as markup."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Tree

from rdmascope.decode.detail import Node
from rdmascope.present.lines import hex_lines

_SIDESTEP = 16
_HEX_AT, _ASCII_AT, _BYTES_A_LINE = 6, 56, 16  # in `hex_lines`


class Pane(ScrollView, can_focus=True):
    """Asks only for the lines on the screen, however many there are."""

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.count = 0
        self._line: Callable[[int], Text] = lambda position: Text()

    def show(self, count: int, line: Callable[[int], Text]) -> None:
        self.count, self._line = count, line
        self.virtual_size = Size(self.virtual_size.width, count)
        self.refresh()

    def reveal(self, position: int, lines: int = 1) -> None:
        region = Region(self.scroll_offset.x, position, 1, lines)
        self.scroll_to_region(region, animate=False, force=True, immediate=True)

    def text(self, position: int) -> Text:
        return self._line(position) if 0 <= position < self.count else Text()

    def render_line(self, y: int) -> Strip:
        return self.strip(self.text(self.scroll_offset.y + y))

    def strip(self, text: Text) -> Strip:
        left, width = self.scroll_offset.x, self.size.width
        if text.cell_len > self.virtual_size.width:
            self.virtual_size = Size(text.cell_len, self.count)
        padded = text.copy()
        padded.pad_right(max(0, left + width - text.cell_len))
        padded.stylize_before(padded.style)
        return Strip(padded.render(self.app.console)).apply_style(self.rich_style).crop(left, left + width)


class _FromRows(Message):
    def __init__(self, rows: "Rows") -> None:
        super().__init__()
        self.rows = rows

    @property
    def control(self) -> "Rows":
        return self.rows


class Rows(Pane):
    """A pane with a cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)", show=False),
        Binding("down,j", "step(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown,space", "page(1)", show=False),
        Binding("home", "edge(0)", show=False),
        Binding("end,G", "edge(1)", show=False),
        Binding("left", "sidestep(-1)", show=False),
        Binding("right", "sidestep(1)", show=False),
        Binding("enter", "choose", show=False),
    ]

    class Moved(_FromRows):
        """The cursor was placed."""

    class Chosen(_FromRows):
        """Enter, or a double click."""

    cursor = 0

    def move(self, position: int, *, context: int = 0) -> None:
        """`context` lines stay in view on each side."""
        self.cursor = max(0, min(position, self.count - 1))
        self.reveal(max(0, self.cursor - context), 1 + 2 * context)
        self.refresh()
        self.post_message(self.Moved(self))

    def render_line(self, y: int) -> Strip:
        position = self.scroll_offset.y + y
        text = self.text(position)
        return self.strip(Text(text.plain, "reverse") if position == self.cursor < self.count else text)

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self.move(self.scroll_offset.y + offset.y)
            if event.chain > 1:
                self.action_choose()

    def action_step(self, lines: int) -> None:
        self.move(self.cursor + lines)

    def action_page(self, pages: int) -> None:
        self.move(self.cursor + pages * self.size.height)

    def action_edge(self, end: int) -> None:
        self.move(end * self.count)

    def action_sidestep(self, steps: int) -> None:
        self.scroll_relative(x=steps * _SIDESTEP, animate=False)

    def action_choose(self) -> None:
        if self.count:
            self.post_message(self.Chosen(self))


class Octets(Pane):
    def light(self, raw: bytes, start: int = 0, size: int = 0) -> None:
        lines, end = hex_lines(raw), min(start + size, len(raw))

        def line(position: int) -> Text:
            text, at = Text(lines[position]), position * _BYTES_A_LINE
            first, last = max(start - at, 0), min(end - at, _BYTES_A_LINE)
            shift = len(f"{at:04x}") - 4
            text.stylize("dim", 0, 4 + shift)
            if first < last:
                text.stylize("reverse", shift + _HEX_AT + 3 * first, shift + _HEX_AT + 3 * last - 1)
                text.stylize("reverse", shift + _ASCII_AT + first, shift + _ASCII_AT + last)
            return text

        self.show(len(lines), line)
        self.reveal(start // _BYTES_A_LINE, 2 if size > 1 else 1)


class Fields(Tree[Node]):
    """Keeps the open headers and the chosen field from packet to packet."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "open(True)", show=False),
        Binding("left", "open(False)", show=False),
        Binding("k", "cursor_up", show=False),
        Binding("j", "cursor_down", show=False),
    ]

    def __init__(self, id: str) -> None:
        super().__init__("", id=id)
        self.show_root, self.guide_depth = False, 2
        self._folded = {"frame", "eth", "vlan", "ip", "ipv6", "udp", "sll", "invariant", "variant"}
        self._chosen = self._placed = "bth"  # by the user, and the nearest that the last packet had

    @property
    def chosen(self) -> Node | None:
        return self.cursor_node.data if self.cursor_node else None

    def show(self, nodes: list[Node]) -> None:
        for branch in self.root.children:
            if branch.data and branch.allow_expand:
                (self._folded.discard if branch.is_expanded else self._folded.add)(branch.data.name)
        if self.chosen and self.chosen.name != self._placed:
            self._chosen = self.chosen.name
        self.clear()
        visible = []
        for node in nodes:
            is_open = node.name not in self._folded
            branch = self.root.add(Text(node.text, "bold"), node, expand=is_open, allow_expand=bool(node.children))
            for child in node.children:
                branch.add_leaf(Text(child.text), child)
            visible += [node.name, *(child.name for child in node.children if is_open)]
        nearest = [name for name in (self._chosen, self._chosen.partition(".")[0], "bth") if name in visible]
        if nodes:
            self._placed = (nearest or visible)[0]
            self.move_cursor_to_line(visible.index(self._placed))
            self.call_after_refresh(self._show_header)

    def _show_header(self) -> None:
        """An open header at the foot of the pane would hide its fields."""
        if self.cursor_node and self.cursor_node.children and not self.has_focus:
            self.scroll_to(y=self.cursor_line, animate=False)

    def action_open(self, wanted: bool) -> None:
        if node := self.cursor_node:
            branch = node.parent if node.parent and not node.parent.is_root else node
            if wanted:
                branch.expand()
            else:
                self.move_cursor(branch.collapse())
