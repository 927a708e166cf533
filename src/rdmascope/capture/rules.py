"""opapacketcapture's filter and trigger files, compiled to display filters."""

import re
import sys
from dataclasses import dataclass, field

from rdmascope.capture.hfi1 import DriverFilter
from rdmascope.errors import RdmascopeError
from rdmascope.formats.detect import user_text
from rdmascope.units import printable

MAX_RULES = 200
MAX_FILE_BYTES = 1 << 20
EVERYTHING, NOTHING = "frame.number", "not frame.number"


@dataclass(frozen=True)
class _Keyword:
    operand: str
    bits: int
    shift: int = 0
    driver: tuple[int, int] | None = None  # the opcode and value size of the hfi1 driver's own filter


# The driver has a filter for MCLASS too, but that loses every outbound packet.
_KEYWORDS = {
    "SLID": _Keyword("lrh.slid", 24, driver=(0, 2)),
    "DLID": _Keyword("lrh.dlid", 24, driver=(1, 2)),
    "MCLASS": _Keyword("mad.mgmtclass", 8),
    "QP": _Keyword("bth.destqp", 24, driver=(3, 4)),
    "PTYPE": _Keyword("bth.opcode & 0xe0", 2, shift=5, driver=(4, 1)),
    "SVCLEV": _Keyword("lrh.sl", 4, driver=(5, 1)),
    "PKEY": _Keyword("bth.p_key & 0x7fff", 16, driver=(6, 2)),
    "ATTRID": _Keyword("mad.attributeid", 16),
    "TRANSIDH": _Keyword("mad.transactionid & 0xffffffff00000000", 32, shift=32),
    "TRANSIDL": _Keyword("mad.transactionid & 0xffffffff", 32),
}
_TRANSPORTS = ("RC", "UC", "RD", "UD")
_RULE = re.compile(r"([!~]?)\s*(\S+)\s*(.*)")
_NUMBER = re.compile(r"0X[0-9A-F]{1,32}|[0-9]{1,32}")
_MEMBERSHIP_BIT = 0x8000


@dataclass(frozen=True)
class _Rule:
    keyword: str
    value: int
    negated: bool

    def __str__(self) -> str:
        keyword = _KEYWORDS[self.keyword]
        test = f"{keyword.operand} == {self.value << keyword.shift:#x}"
        return f"not ({test})" if self.negated else f"({test})"


@dataclass
class RuleFile:
    rules: list[_Rule] = field(default_factory=list)
    condition: str | None = None
    warnings: list[str] = field(default_factory=list)

    def as_filter(self) -> str:
        either = self.condition == "OR"
        return (" or " if either else " and ").join(map(str, self.rules)) or (NOTHING if either else EVERYTHING)

    def as_trigger(self) -> str:
        return self.as_filter() if self.rules else NOTHING

    def driver_filter(self) -> DriverFilter | None:
        """One that cannot discard a packet that the rules keep.

        The driver reads every header as 9B, so the rules must exclude 16B packets. SVCLEV does: they have no SL.
        """
        required = [rule for rule in self.rules if not rule.negated]
        if (self.condition == "OR" and len(self.rules) > 1) or all(rule.keyword != "SVCLEV" for rule in required):
            return None
        for rule in required:
            if (driver := _KEYWORDS[rule.keyword].driver) and not rule.value >> 8 * driver[1]:
                return DriverFilter(driver[0], rule.value.to_bytes(driver[1], sys.byteorder))
        return None


def read_rules(path: str) -> RuleFile:
    name = printable(path)
    try:
        with open(path, "rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise RdmascopeError(f"{name}: {error.strerror}") from None
    if len(raw) > MAX_FILE_BYTES:
        raise RdmascopeError(f"{name}: not a file of rules: it is over {MAX_FILE_BYTES:,} bytes")
    return parse_rules(user_text(raw), name)


def parse_rules(text: str, name: str) -> RuleFile:
    parsed = RuleFile()
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not (rule := _RULE.fullmatch(line.partition("#")[0].strip().upper())):
            continue
        if line.startswith(" "):
            if rule[2] in (*_KEYWORDS, "COND"):
                cause = "skipped, as opapacketcapture skips any line that starts with a space"
                parsed.warnings.append(f"{name}: line {number}: {cause}")
            continue
        try:
            _add(parsed, bool(rule[1]), rule[2], rule[3])
        except ValueError as error:
            raise RdmascopeError(f"{name}: line {number}: {error}") from None
    return parsed


def _add(parsed: RuleFile, negated: bool, keyword: str, value: str) -> None:
    if keyword == "COND":
        if negated or parsed.condition:
            raise ValueError("COND cannot be negated" if negated else "COND may stand only once in a file")
        parsed.condition = _word(keyword, value, ("AND", "OR"))
    elif keyword not in _KEYWORDS:
        hint = "negate a rule with !" if keyword == "NOT" else f"the keywords are {', '.join(_KEYWORDS)} and COND"
        raise ValueError(f"{keyword[:40]!r} is no keyword; {hint}")
    elif len(parsed.rules) == MAX_RULES:
        raise ValueError(f"a file may hold {MAX_RULES} rules at most")
    else:
        parsed.rules.append(_Rule(keyword, _value(keyword, value), negated))


def _word(keyword: str, text: str, words: tuple[str, ...]) -> str:
    if text not in words:
        raise ValueError(f"{keyword} needs one of {', '.join(words)}" + (f", not {text[:40]!r}" if text else ""))
    return text


def _value(keyword: str, text: str) -> int:
    if keyword == "PTYPE":
        return _TRANSPORTS.index(_word(keyword, text, _TRANSPORTS))
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{keyword} needs one number, decimal or 0x hex" + (f", not {text[:40]!r}" if text else ""))
    value, bits = int(text, 16 if "X" in text else 10), _KEYWORDS[keyword].bits
    if value >> bits:
        raise ValueError(f"{keyword} has {bits} bits, so it is never {text.lower()}")
    return value & ~_MEMBERSHIP_BIT if keyword == "PKEY" else value
