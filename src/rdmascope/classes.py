"""`dataclass` and `NamedTuple`, for the modules that every analysis loads.

The standard ones write and compile methods for each class, which came to a quarter of the time on a small file.
These close over the names of the fields instead. To a type checker they are the standard ones.
"""

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

__all__ = ["NamedTuple", "dataclass"]

_set = object.__setattr__
_new_tuple = tuple.__new__


def _binder(
    title: str,
    names: Sequence[str],
    positional: Sequence[str],
    defaults: Mapping[str, Any],
    factories: Mapping[str, Callable[[], Any]],
) -> Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]:
    """From the arguments of a call, the value of each field, in their order."""
    blank = {name: defaults.get(name) for name in names}
    required = blank.keys() - defaults.keys() - factories.keys()

    def bind(args: tuple[Any, ...], given: dict[str, Any]) -> dict[str, Any]:
        count = len(args) + len(given)
        given.update(zip(positional, args, strict=False))
        values = blank | given
        if len(given) != count or len(values) != len(blank) or not required <= given.keys():
            raise TypeError(f"{title} takes {', '.join(names)}, but got {count} values, for {', '.join(given)}")
        for name in factories:
            if name not in given:
                values[name] = factories[name]()
        return values

    return bind


def _text(instance: object, names: Sequence[str]) -> str:
    return f"{type(instance).__qualname__}({', '.join(f'{name}={getattr(instance, name)!r}' for name in names)})"


def _initializer(kind: type, fields: Sequence["Field[Any]"]) -> Callable[..., None]:
    from dataclasses import MISSING

    names, positional = [one.name for one in fields], [one.name for one in fields if not one.kw_only]
    defaults = {one.name: one.default for one in fields if one.default is not MISSING}
    factories = {one.name: one.default_factory for one in fields if one.default_factory is not MISSING}
    bind, afterwards = _binder(kind.__name__, names, positional, defaults, factories), hasattr(kind, "__post_init__")

    def __init__(self: Any, /, *args: Any, **given: Any) -> None:
        is_plain = not given and len(args) == len(names) == len(positional)
        for name, value in zip(names, args, strict=False) if is_plain else bind(args, given).items():
            _set(self, name, value)
        if afterwards:
            self.__post_init__()

    return __init__


def _comparisons(names: Sequence[str], *, hashable: bool) -> dict[str, Any]:
    key = attrgetter(*names) if names else type

    def __eq__(self: object, other: object) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    return {"__eq__": __eq__, "__hash__": (lambda self: hash(key(self))) if hashable else None}


def _refuse(self: object, name: str, value: object = None) -> None:
    from dataclasses import FrozenInstanceError

    raise FrozenInstanceError(f"cannot change {name!r}")


def _restore_slots(self: object, state: tuple[None, dict[str, Any]]) -> None:
    for name, value in state[1].items():
        _set(self, name, value)


def _dataclass(
    kind: Any = None, /, *, frozen: bool = False, eq: bool = True, slots: bool = False, kw_only: bool = False
) -> Any:
    import dataclasses  # only now, as it loads `inspect`, which a plain capture can do without

    if kind is None:
        return lambda kind: _dataclass(kind, frozen=frozen, eq=eq, slots=slots, kw_only=kw_only)
    kind.__doc__ = kind.__doc__ or kind.__name__  # or `dataclasses` would work out a signature for it
    kind = dataclasses.dataclass(kind, init=False, repr=False, eq=False, slots=slots, kw_only=kw_only)
    fields = dataclasses.fields(kind)
    methods: dict[str, Any] = {
        "__init__": _initializer(kind, fields),
        "__repr__": lambda self: _text(self, [one.name for one in fields if one.repr]),
    }
    if eq:
        methods |= _comparisons([one.name for one in fields if one.compare], hashable=frozen)
    if frozen:
        methods |= {"__setattr__": _refuse, "__delattr__": _refuse}
    if frozen and slots:
        methods["__setstate__"] = _restore_slots
    for name in methods.keys() - vars(kind).keys():
        setattr(kind, name, methods[name])
    return kind


class _Tuple(tuple[Any, ...]):
    __slots__ = ()
    _fields: tuple[str, ...]

    @classmethod
    def _make(cls, values: Any) -> Any:
        made = _new_tuple(cls, values)
        if len(made) != len(cls._fields):
            raise TypeError(f"{cls.__name__} takes {len(cls._fields)} values, but got {len(made)}")
        return made

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def _replace(self, /, **changes: Any) -> Any:
        made = _new_tuple(type(self), map(changes.pop, self._fields, self))
        if changes:
            raise TypeError(f"{type(self).__name__} has no field {next(iter(changes))!r}")
        return made

    def __repr__(self) -> str:
        return _text(self, self._fields)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)


_MOST_FIELDS = 32
# The standard getters are twice as fast as a property, and serve any tuple.
_Numbered = namedtuple("_Numbered", [f"at{place}" for place in range(_MOST_FIELDS)])  # type: ignore[misc]


class _Declared(type):
    """Turns a class with `NamedTuple` for its base into a tuple with those fields."""

    def __new__(cls, title: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        names = tuple(type(title, (), body).__annotations__)
        defaults = {name: body[name] for name in names if name in body}
        bind, count = _binder(title, names, names, defaults, {}), len(names)
        trailing = tuple(defaults.values())
        fewest = count - len(trailing)

        def __new__(kind: type[_Tuple], /, *args: Any, **given: Any) -> Any:
            if given or not fewest <= len(args) <= count:
                return _new_tuple(kind, bind(args, given).values())
            return _new_tuple(kind, args + trailing[len(args) - fewest :])

        getters = {name: vars(_Numbered)[f"at{place}"] for place, name in enumerate(names)}
        own = {"__slots__": (), "__new__": __new__, "__match_args__": names, "_fields": names}
        return type(title, (_Tuple,), body | getters | own)


if TYPE_CHECKING:
    from dataclasses import Field, dataclass
    from typing import NamedTuple
else:
    dataclass = _dataclass
    NamedTuple = type.__new__(_Declared, "NamedTuple", (), {})
