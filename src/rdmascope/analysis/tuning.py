"""What users type to steer an analysis: thresholds, and which QPs belong together."""

import math
import os
import re
from collections.abc import Sequence

from rdmascope import units
from rdmascope.analysis.judging import THRESHOLDS
from rdmascope.errors import RdmascopeError
from rdmascope.facts.settings import Pair, QueuePair, Threshold
from rdmascope.formats.detect import user_text
from rdmascope.identify.address import Address

_SEPARATORS = r"""[\s,;/="']+"""


def threshold_text(threshold: Threshold) -> str:
    """Its default, as `--set` takes it."""
    if threshold.unit == "duration":
        return units.duration(threshold.default).replace(" ", "")
    return f"{threshold.default:.0%}" if threshold.unit == "share" else f"{threshold.default:g}"


def threshold_value(name: str, value: str | float) -> float:
    """A number is taken as it is, so a duration is then nanoseconds; text is read as on the command line."""
    if name not in THRESHOLDS:
        import difflib

        nearest = difflib.get_close_matches(name, THRESHOLDS) or THRESHOLDS
        raise RdmascopeError(f"no threshold is named {name!r}; try {', '.join(nearest)}")
    threshold = THRESHOLDS[name]
    if isinstance(value, str) and threshold.unit == "duration":
        return units.parse_duration(value)
    try:
        number = float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else float(value)
    except ValueError:
        number = math.nan
    if not 0 <= number <= (1 if threshold.unit == "share" else 1e18):
        raise RdmascopeError(f"{name} cannot be {value!r}; write it like {threshold_text(threshold)}")
    return number


def parse_threshold(text: str) -> tuple[str, float]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise RdmascopeError(f"{text!r} is not NAME=VALUE")
    return name.lower(), threshold_value(name.lower(), value)


def _number(text: str, what: str) -> int:
    if not re.fullmatch(r"\d{1,8}|0[xX][0-9a-fA-F]{1,8}", text, re.ASCII):
        raise RdmascopeError(f"{text!r} is not {what}")
    number = int(text, 16 if text[:2].lower() == "0x" else 10)
    if number >= 1 << 24:
        raise RdmascopeError(f"{text} is too large for {what}")
    return number


def queue_pair(address: str, qpn: str) -> QueuePair:
    """A GID that holds an IPv4 address is that address."""
    try:
        host = Address.parse(address).unmapped
    except ValueError:
        host = Address(_number(address, "an IP address, a GID or a LID"))  # which says what is wrong
    return host, _number(qpn, "a QPN")


def read_pairs(path: str | os.PathLike[str]) -> tuple[Pair, ...]:
    """One connection a line: address, QPN, address, QPN. Headings without digits may come first."""
    name = units.printable(os.fspath(path))
    try:
        with open(path, "rb") as file:
            raw = file.read()
    except OSError as error:
        raise RdmascopeError(f"{name}: {error.strerror}") from None
    peers: dict[QueuePair, QueuePair] = {}
    pairs: list[Pair] = []
    for number, line in enumerate(user_text(raw).splitlines(), 1):
        words = [word for word in re.split(_SEPARATORS, line.partition("#")[0]) if word]
        if not words or (not pairs and not any(word[0].isdigit() or "::" in word for word in words)):
            continue
        try:
            if len(words) != 4:
                raise RdmascopeError("write address, QPN, address, QPN")
            one, other = queue_pair(*words[:2]), queue_pair(*words[2:])
            if peers.setdefault(one, other) != other or peers.setdefault(other, one) != one:
                raise RdmascopeError("an earlier line gives one of these QPs another peer")
        except RdmascopeError as error:
            raise RdmascopeError(f"{name}, line {number}: {error}") from None
        pairs.append((one, other))
    if not pairs:
        raise RdmascopeError(f"{name}: no line holds address, QPN, address, QPN")
    return tuple(pairs)


def unused_pairs_warning(unused: Sequence[Pair]) -> str | None:
    if not unused:
        return None
    first = " ".join(f"{address} {qpn}" for address, qpn in unused[0])
    return f"no packet matches {units.counted(len(unused), 'line')} of --pairs; the first is `{first}`"
