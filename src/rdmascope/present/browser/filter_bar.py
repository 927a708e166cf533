"""The line where filters are typed."""

import os
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.suggester import Suggester
from textual.widgets import Input

from rdmascope.errors import FilterError
from rdmascope.filter.completion import completions
from rdmascope.units import printable

_OFFERED = 24


def _offers(text: str) -> tuple[int, list[str]]:
    """Field names would only be noise where an operator comes next."""
    start, words = completions(text)
    return start, words if start < len(text) or text.rstrip().endswith(("=", "{", ",")) else []


class _Suggester(Suggester):
    async def get_suggestion(self, value: str) -> str | None:
        start, words = _offers(value)
        return value[:start] + words[0] if words and start < len(value) else None


class FilterBar(Input):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab", "complete", "Complete")]

    def __init__(self) -> None:
        super().__init__(
            placeholder="/ filters, such as aeth.syndrome.opcode == NAK; a number goes to that frame",
            suggester=_Suggester(case_sensitive=True),
            select_on_focus=False,
            id="filter",
        )

    def hint(self) -> Text:
        _, words = _offers(self.value[: self.cursor_position])
        return Text("  ".join(words[:_OFFERED]), "dim")

    def pointer(self, error: FilterError) -> Text:
        """The cause, with a caret under the offending character, to which the cursor moves."""
        self.cursor_position = error.position
        left = max(0, error.position - self.size.width // 2) if len(self.value) >= self.size.width else 0
        self.scroll_to(x=left, animate=False, force=True, immediate=True)
        column = Text(self.value[: error.position]).cell_len - self.scroll_offset.x
        return Text(f"{' ' * column}^\n{printable(error.cause)}", "bold red")

    def action_complete(self) -> None:
        """As far as the candidates agree, as a shell does."""
        start, words = _offers(self.value[: self.cursor_position])
        if words:
            self.replace(os.path.commonprefix(words), start, self.cursor_position)  # noqa: RUF071 (not paths)
        elif not self.value:
            self.screen.focus_next()
