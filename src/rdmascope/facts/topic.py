"""A topic: some rules, and a tracker if they need more than the facts that all share.

Its package's `__init__.py` declares it, and says when the rest is worth loading: most captures need few topics.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from typing import Protocol

from rdmascope.decode.decoded import Decoded
from rdmascope.facts.facts import Facts, TopicFacts, Unneeded
from rdmascope.facts.finding import Finding, Rule
from rdmascope.facts.followed import Step
from rdmascope.facts.settings import Settings


class Tracker(Protocol):
    def observe(self, decoded: Decoded) -> Step | None:
        """Called for every batch, in order, from the first that concerns it. It needs no other tracker.

        It may leave part of its work as a step. Those are taken in order, but maybe later and in another thread.
        """

    def freeze(self, *, final: bool) -> TopicFacts:
        """Unless it is `final`, this changes nothing, and more batches may follow."""


@dataclass(frozen=True, eq=False)
class Tracking:
    start: Callable[[Settings], Tracker]  # a function of the package, which imports the tracker
    concerns: Callable[[Decoded], bool]  # False only if a new tracker would learn nothing from the batch
    at_once: Callable[[Settings], bool] = lambda settings: False  # whether it starts without one


@dataclass(frozen=True, eq=False)
class Topic:
    title: str
    package: str  # its rules.py has `RULES`, and may have a `review`
    # Whether a rule could fire, with the default thresholds, although no batch has concerned its tracker.
    applies: Callable[[Facts], bool]
    tracking: Tracking | None = None

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(import_module(f"{self.package}.rules").RULES)

    @property
    def is_loaded(self) -> bool:
        return "rules" in vars(self)

    @property
    def codes(self) -> set[str]:
        return {rule.code for rule in self.rules}

    @property
    def tracker(self) -> Callable[[Settings], Tracker] | None:
        return partial(_OnDemand, self.package, self.tracking) if self.tracking else None

    def may_fire(self, facts: Facts) -> bool:
        was_tracked = self.tracking is not None and self.package not in facts.unneeded
        return was_tracked or bool(facts.settings.thresholds) or self.applies(facts)

    def review(self, facts: Facts, findings: list[Finding]) -> list[Finding]:
        """Takes the findings of all rules, and gives them back amended."""
        amend = getattr(import_module(f"{self.package}.rules"), "review", None)
        return amend(facts, findings) if amend else findings


class _OnDemand:
    def __init__(self, package: str, tracking: Tracking, settings: Settings) -> None:
        self._package, self._tracking, self._settings = package, tracking, settings
        self._started = tracking.start(settings) if tracking.at_once(settings) else None

    def observe(self, decoded: Decoded) -> Step | None:
        if self._started is None and self._tracking.concerns(decoded):
            self._started = self._tracking.start(self._settings)
        return None if self._started is None else self._started.observe(decoded)

    def freeze(self, *, final: bool) -> TopicFacts:
        if self._started is None:
            return Unneeded(self._package, self._tracking.start)
        return self._started.freeze(final=final)
