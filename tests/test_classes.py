"""Each class is declared twice, and the standard library's says what to expect of ours."""

import copy
import dataclasses
import pickle
import typing
from dataclasses import KW_ONLY, field

import pytest

from rdmascope import classes
from rdmascope.facts.settings import Threshold
from rdmascope.tally.evidence import Evidence

CALLS = [
    ((), {}),
    ((1,), {}),
    ((1, 2), {}),
    ((1, 2, 3), {}),
    ((1, 2, 3, 4), {}),
    ((1, 2, 3, 4, 5), {}),
    ((1,), {"psn": 2}),
    ((), {"psn": 2, "qpn": 1, "note": 7}),
    ((1, 2), {"qpn": 1}),
    ((1, 2), {"other": 1}),
    ((1,), {"note": 1}),
]
OPTIONS = [{}, {"frozen": True}, {"frozen": True, "slots": True}, {"eq": False}, {"kw_only": True, "slots": True}]


def outcome(action, *args, **given):
    try:
        return repr(action(*args, **given))
    except (TypeError, AttributeError) as error:
        return type(error)


def declared(dataclass, options):
    @dataclass(**options)
    class Sent:
        qpn: int
        psn: int
        frames: list = field(default_factory=list, compare=False)
        _: KW_ONLY
        note: int = field(default=5, repr=False)

        def __post_init__(self):
            object.__setattr__(self, "psn", self.psn + self.note)

    return Sent


def tupled(base):
    class Sent(base):
        qpn: int
        psn: int
        span: int = 1
        note: int = 5

        @property
        def last(self):
            return self.psn + self.span

    Sent.__qualname__ = "Sent"
    return Sent


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_dataclass_acts_as_the_standard_one(options):
    def behaviour(kind):
        one, same, other = (kind(qpn=1, psn=psn, frames=[frame]) for psn, frame in ((2, 1), (2, 2), (3, 1)))
        return [
            *(outcome(kind, *args, **given) for args, given in CALLS),
            (one == same, one == other, one == (1, 2), outcome(lambda: len({one, same, other}))),
            kind(qpn=1, psn=1).frames is kind(qpn=1, psn=1).frames,
            (outcome(dataclasses.replace, one, qpn=9), dataclasses.asdict(copy.deepcopy(one))),
            (outcome(setattr, one, "qpn", 4), outcome(delattr, other, "qpn"), one.qpn),
        ]

    assert behaviour(declared(classes.dataclass, options)) == behaviour(declared(dataclasses.dataclass, options))


def test_a_named_tuple_acts_as_the_standard_one():
    def behaviour(kind):
        one = kind(1, 2)
        return [
            *(outcome(kind, *args, **given) for args, given in CALLS),
            (tuple(one), one.last, one._asdict(), kind._fields, kind.__annotations__, hash(one)),
            (outcome(one._replace, span=3), outcome(kind._make, range(4)), outcome(kind._make, range(3))),
            (outcome(setattr, one, "qpn", 4), outcome(setattr, one, "other", 4), outcome(copy.deepcopy, one)),
        ]

    assert behaviour(tupled(classes.NamedTuple)) == behaviour(tupled(typing.NamedTuple))


@pytest.mark.parametrize("value", [Threshold("a", 1, "count", "b"), Evidence(2, frames=(3, 4))])
def test_both_pickle(value):
    assert pickle.loads(pickle.dumps(value)) == value
