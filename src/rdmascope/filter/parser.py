"""A filter's text to its syntax tree. From loosest to tightest: or, xor, and, not, a comparison."""

from dataclasses import dataclass

from rdmascope.decode import catalog
from rdmascope.decode.catalog import Entry
from rdmascope.errors import FilterError
from rdmascope.filter.literals import Literal, Numbers, parse_literal, parse_slice, parse_sliced
from rdmascope.filter.tokens import Token, tokenize
from rdmascope.layout import Kind

MAX_NESTING = 64

_ORDERINGS = ("<", "<=", ">", ">=")
_COMPARISONS = ("==", "!=", *_ORDERINGS)
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_CONNECTIVES = ("or", "xor", "and")


@dataclass(frozen=True, slots=True)
class Operand:
    entry: Entry
    mask: int | None = None
    cut: tuple[int, int] | None = None  # an offset (from the end, if negative) and a length (zero: all the rest)

    @property
    def is_span(self) -> bool:
        return self.entry.field.is_span


@dataclass(frozen=True, slots=True)
class Test:
    """`operator` is a comparison, "contains" or "present". `==` holds if any of the values matches."""

    operand: Operand
    operator: str
    values: tuple[Literal, ...] = ()
    other: Operand | None = None


@dataclass(frozen=True, slots=True)
class Logic:
    operator: str  # a connective or "not"
    terms: tuple["Test | Logic", ...]


Expression = Test | Logic


def parse(text: str) -> Expression:
    parser = _Parser(text)
    expression = parser.connected(0, 0)
    parser.expect("end", "`and`, `or` or the end of the filter")
    return expression


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = tokenize(text)[::-1]

    def connected(self, level: int, depth: int) -> Expression:
        if level == len(_CONNECTIVES):
            return self._unary(depth)
        terms = [self.connected(level + 1, depth)]
        while self._accept(_CONNECTIVES[level]):
            terms.append(self.connected(level + 1, depth))
        return terms[0] if len(terms) == 1 else Logic(_CONNECTIVES[level], tuple(terms))

    def expect(self, kind: str, wanted: str) -> Token:
        return self._accept(kind) or self._unexpected(wanted)

    def _unary(self, depth: int) -> Expression:
        if depth > MAX_NESTING:
            raise self._error(f"it is nested more than {MAX_NESTING} deep", self._tokens[-1])
        if self._accept("not"):
            return Logic("not", (self._unary(depth + 1),))
        if self._bracketed_mask() or not self._accept("("):
            return self._test()
        inner = self.connected(0, depth + 1)
        self.expect(")", "a closing bracket")
        return inner

    def _bracketed_mask(self) -> bool:
        """As in `(bth.opcode & 0xe0) == 0`, where the brackets hold a value and not a test."""
        return [token.kind for token in self._tokens[:-6:-1]] == ["(", "word", "&", "word", ")"]

    def _test(self) -> Expression:
        if self._value_comes_first():
            value, operator = self._tokens.pop(), self._tokens.pop().kind
            return self._compared(self._operand(), _MIRRORED.get(operator, operator), value)
        operand = self._operand()
        if self._accept("not"):
            self.expect("in", "`in`")
            return Test(operand, "!=", self._set(operand))
        if self._accept("in"):
            return Test(operand, "==", self._set(operand))
        if token := self._accept(*_COMPARISONS, "contains"):
            if token.kind == "contains" and not operand.is_span:
                raise self._error(f"`contains` needs bytes or text, and {operand.entry.name} is a number", token)
            return self._compared(operand, token.kind, self._value())
        return Test(operand, "present") if operand.mask is None else Test(operand, ">", (Numbers(0, 0),))

    def _value_comes_first(self) -> bool:
        if len(self._tokens) < 4:
            return False
        third, second, first = self._tokens[-3:]
        is_value = first.kind == "string" or (first.kind == "word" and not catalog.find(first.text))
        return is_value and second.kind in _COMPARISONS and third.kind == "word" and bool(catalog.find(third.text))

    def _operand(self) -> Operand:
        if self._bracketed_mask():
            self._tokens.pop()
            operand = self._operand()
            self._tokens.pop()
            return operand
        token = self.expect("word", "a field name")
        entry = catalog.find(token.text)
        if entry is None:
            raise self._error(catalog.unknown(token.text), token)
        if bracket := self._accept("["):
            if entry.field.is_span:
                return Operand(entry, cut=self._cut())
            if entry.kind not in (Kind.IPV4, Kind.MAC):
                raise self._error(f"only bytes and addresses can be sliced, and {entry.name} is a number", bracket)
            size, (offset, length) = entry.bits // 8, self._cut()
            offset += size if offset < 0 else 0
            if not 0 <= offset < size or offset + length > size:
                raise self._error(f"{entry.name} has only {size} bytes", bracket)
            return Operand(entry, cut=(offset, length or size - offset))
        if not self._accept("&"):
            return Operand(entry)
        mask = self._value()
        (bits, *_) = self._literals(Operand(entry), mask)
        if not isinstance(bits, Numbers) or entry.kind == Kind.TIME:
            raise self._error(f"only a number can be masked, and {entry.name} is not one", mask)
        return Operand(entry, bits.low)

    def _cut(self) -> tuple[int, int]:
        token = self.expect("word", "an offset, or offset:length")
        try:
            cut = parse_slice(token.text)
        except ValueError:
            raise self._error("write a slice as [offset], [offset:length], [offset:] or [first-last]", token) from None
        self.expect("]", "a closing square bracket")
        return cut

    def _compared(self, operand: Operand, operator: str, value: Token) -> Test:
        other = catalog.find(value.text) if value.kind == "word" and "." in value.text else None
        if other:
            if operand.is_span or max(operand.entry.kind, Kind.HEX) != max(other.kind, Kind.HEX):
                raise self._error("only two numbers, times, IPv4 or Ethernet addresses can be compared", value)
            return Test(operand, operator, other=Operand(other))
        literals = self._literals(operand, value)
        if operator in _ORDERINGS and len(literals) > 1:
            raise self._error(f"{value.text!r} names several values, so it has no order", value)
        return Test(operand, operator, tuple(literals))

    def _set(self, operand: Operand) -> tuple[Literal, ...]:
        self.expect("{", "a set, like {1, 2, 5..9}")
        members: list[Literal] = []
        while True:
            first = self._value()
            literals = self._literals(operand, first)
            if self._accept(".."):
                low, high = literals[0], self._literals(operand, self._value())[0]
                if not (isinstance(low, Numbers) and isinstance(high, Numbers)):
                    raise self._error("a range needs numbers", first)
                if low.low > high.high:
                    raise self._error("this range runs backwards", first)
                literals = [Numbers(low.low, high.high)]
            members += literals
            self._accept(",")
            if self._accept("}"):
                return tuple(members)

    def _value(self) -> Token:
        return self._accept("word", "string") or self._unexpected("a value")

    def _literals(self, operand: Operand, token: Token) -> list[Literal]:
        try:
            if operand.cut:
                return [parse_sliced(operand.entry, operand.cut[1], token.text, token.kind == "string")]
            return parse_literal(operand.entry, token.text, token.kind == "string")
        except ValueError as error:
            raise self._error(str(error), token) from None

    def _accept(self, *kinds: str) -> Token | None:
        return self._tokens.pop() if self._tokens[-1].kind in kinds else None

    def _unexpected(self, wanted: str) -> Token:
        token = self._tokens[-1]
        found = "the filter ends" if token.kind == "end" else f"found {token.text!r}"
        raise self._error(f"expected {wanted}, but {found}", token)

    def _error(self, cause: str, token: Token) -> FilterError:
        return FilterError(cause, self._text, token.position)
