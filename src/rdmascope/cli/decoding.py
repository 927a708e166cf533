"""The options that tell the decoder what the packets cannot, and how many threads it may use."""

import argparse
from typing import TYPE_CHECKING

from rdmascope.cli.options import argument_type, whole_number
from rdmascope.wire.numbers import ROCE_PORT
from rdmascope.wire.upper.services import PROTOCOL_WORDS

if TYPE_CHECKING:
    from rdmascope.decode.upper.services import DecodeAs
    from rdmascope.reading import Decoding


def _decode_as(text: str) -> "DecodeAs":
    from rdmascope.decode.upper.services import DecodeAs

    return DecodeAs.parse(text)


def add_decoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--roce-port",
        type=whole_number(1, 65535),
        default=ROCE_PORT,
        metavar="PORT",
        help=f"the UDP destination port of RoCE v2 (default {ROCE_PORT})",
    )
    parser.add_argument(
        "--decode-as",
        type=argument_type(_decode_as),
        action="append",
        default=[],
        metavar="[ADDRESS/]QPN=PROTOCOL",
        help=f"what a QP carries, or with port:PORT for QPN an RDMA-CM port; repeatable ({PROTOCOL_WORDS})",
    )


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threads",
        type=whole_number(1, 4096),
        metavar="N",
        help="use at most this many threads; the result is the same (default: by the number of cores)",
    )


def decoding_from(args: argparse.Namespace) -> "Decoding":
    from rdmascope.reading import Decoding

    return Decoding(roce_port=args.roce_port, decode_as=tuple(args.decode_as))
