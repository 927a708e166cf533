"""Splits a filter into words, strings and operators."""

import re
from dataclasses import dataclass

from rdmascope.errors import FilterError

MAX_FILTER_CHARACTERS = 65_536

_SPELLINGS = {
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "any_eq": "==", "all_ne": "!=",
    "&&": "and", "||": "or", "^^": "xor", "!": "not", "bitwise_and": "&",
} | {word: word for word in ("and", "or", "xor", "not", "in", "contains")}  # fmt: skip

_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"\\]|\\.)*" | “[^”]*”)
      | (?P<operator>== | != | <= | >= | && | \|\| | \^\^ | \.\. | [<>!&(){},\[\]])
      | (?P<word>(?:[\w:/-] | \.(?!\.))+)""",
    re.VERBOSE,
)
_BLANKS = re.compile(r"[\s\ufeff]*")
_HINTS = {
    "=": "write == or != to compare",
    '"': "this string never ends",
    "'": "write text in double quotes",
    "|": "write || or `or`",
    **dict.fromkeys(("~", "matches"), "regular expressions are not supported; try `contains`"),
}
_ESCAPE = re.compile(r"\\(?:x(?P<hex>[0-9a-fA-F]{1,2})|(?P<octal>[0-3]?[0-7]{1,2})|(?P<letter>.))")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


@dataclass(frozen=True, slots=True)
class Token:
    kind: str  # "word", "string", "end", or an operator in its one spelling
    text: str
    position: int


def _unescaped(escape: re.Match[str]) -> str:
    if letter := escape["letter"]:
        return _CONTROLS.get(letter, letter)
    byte = int(escape["hex"], 16) if escape["hex"] else int(escape["octal"], 8)
    return bytes([byte]).decode("ascii", "surrogateescape")


def tokenize(text: str) -> list[Token]:
    if len(text) > MAX_FILTER_CHARACTERS:
        raise FilterError(f"it is longer than {MAX_FILTER_CHARACTERS:,} characters", text, MAX_FILTER_CHARACTERS)
    tokens: list[Token] = []
    at = 0
    while True:
        blanks = _BLANKS.match(text, at)
        at = blanks.end() if blanks else at
        if at == len(text):
            return [*tokens, Token("end", "", at)]
        match = _TOKEN.match(text, at)
        if not match:
            raise FilterError(_HINTS.get(text[at], f"{text[at]!r} has no meaning here"), text, at)
        if (word := match[0]) in _HINTS:
            raise FilterError(_HINTS[word], text, at)
        if match.lastgroup == "string":
            tokens.append(Token("string", _ESCAPE.sub(_unescaped, word[1:-1]), at))
        else:
            tokens.append(Token(_SPELLINGS.get(word.lower(), word if match["operator"] else "word"), word, at))
        at = match.end()
