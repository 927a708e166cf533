"""Options and argument types that several commands share."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from rdmascope import units
from rdmascope.errors import RdmascopeError

if TYPE_CHECKING:
    from rdmascope.files.destination import Existing

_Parsed = TypeVar("_Parsed")


def argument_type(parse: Callable[[str], _Parsed]) -> Callable[[str], _Parsed]:
    """Lets argparse report one of our errors as bad usage of that option."""

    def checked(text: str) -> _Parsed:
        try:
            return parse(text)
        except RdmascopeError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


def whole_number(lowest: int, highest: int = 2**62) -> Callable[[str], int]:
    def checked(text: str) -> int:
        try:
            number = int(text.replace(",", ""), 16 if text.lower().startswith("0x") else 10)
        except ValueError:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number") from None
        if not lowest <= number <= highest:
            raise argparse.ArgumentTypeError(f"{text} is {f'below {lowest}' if number < lowest else f'over {highest}'}")
        return number

    return checked


duration = argument_type(units.parse_duration)
size = argument_type(units.parse_size)
speed = argument_type(units.parse_speed)


def add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a capture, or its pieces; - is a pipe")


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace an output file that exists, but never an input")


def existing_files(args: argparse.Namespace) -> "Existing":
    from rdmascope.files.destination import Existing

    return Existing.REPLACE if args.force else Existing.REFUSE


def add_filter(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-Y", "--filter", metavar="FILTER", help="keep the packets that match this display filter")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
