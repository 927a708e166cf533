"""Quantities as people write and read them."""

import re

from rdmascope.errors import RdmascopeError

_QUANTITY = r"\s*(\d+\.?\d*|\.\d+)\s*([a-zµ/]*)\s*"
_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9, "": 10**9}
_NANOSECONDS |= {"m": 60 * 10**9, "min": 60 * 10**9, "h": 3600 * 10**9, "d": 86400 * 10**9}
_PREFIXES = ("", "k", "m", "g", "t")
_BYTES = {prefix + tail: 1024**power for power, prefix in enumerate(_PREFIXES) for tail in ("", "b", "ib")}
_BITS_PER_SECOND = {
    prefix + tail: 1000**power
    for power, prefix in enumerate(_PREFIXES)
    for tail in ("", "b", "be", "bps", "b/s", "bit", "bit/s")
    if power
}


def _parse(text: str, units: dict[str, int], examples: str) -> int:
    match = re.fullmatch(_QUANTITY, text.lower())
    if not match or match[2] not in units or len(match[1]) > 20:
        raise RdmascopeError(f"cannot read {text!r}: write it like {examples}")
    return round(float(match[1]) * units[match[2]])


def parse_duration(text: str) -> int:
    """Nanoseconds. A bare number is seconds."""
    return _parse(text, _NANOSECONDS, "250us, 1.5s or 10m")


def parse_size(text: str) -> int:
    """Bytes. K, M and G are powers of 1024."""
    return _parse(text, _BYTES, "4096, 64M or 1G")


def parse_speed(text: str) -> int:
    """Bits a second."""
    speed = _parse(text, _BITS_PER_SECOND, "25G or 100G")
    if not speed:
        raise RdmascopeError("a link speed cannot be zero")
    return speed


def _scaled(value: float, units: tuple[str, ...], step: int) -> str:
    for unit in units[:-1]:
        if abs(value) < 999.5:
            return f"{value:.3g} {unit}"
        value /= step
    return f"{value:.3g} {units[-1]}" if abs(value) < 999.5 else f"{value:,.0f} {units[-1]}"


def duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds, ("ns", "us", "ms", "s"), 1000)


def size(count: float) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB", "TB"), 1000)


def speed(bits_per_second: float) -> str:
    return _scaled(bits_per_second, ("b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s"), 1000)


def counted(count: int, noun: str, plural: str = "") -> str:
    """`1 packet`, `2,048 packets`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def printable(text: str) -> str:
    """Text from the wire or a file name, with control characters spelt out so that no terminal acts on them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode("ascii") for c in text)
