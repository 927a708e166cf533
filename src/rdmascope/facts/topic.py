"""A topic: some rules, and a tracker if they need more than the facts that all share."""

from collections.abc import Callable
from typing import Protocol

from rdmascope.classes import dataclass
from rdmascope.decode.decoded import Decoded
from rdmascope.facts.facts import Facts, TopicFacts
from rdmascope.facts.finding import Finding, Rule
from rdmascope.facts.settings import Settings


class Tracker(Protocol):
    def observe(self, decoded: Decoded) -> None:
        """Called for every batch, in order. It needs no other tracker."""

    def freeze(self, *, final: bool) -> TopicFacts:
        """Unless it is `final`, this changes nothing, and more batches may follow."""


@dataclass(frozen=True)
class Topic:
    title: str
    rules: tuple[Rule, ...]
    tracker: Callable[[Settings], Tracker] | None = None
    # Takes the findings of all rules, and gives them back amended.
    review: Callable[[Facts, list[Finding]], list[Finding]] | None = None

    @property
    def codes(self) -> set[str]:
        return {rule.code for rule in self.rules}
