"""The options that tell the decoder what the packets cannot, and how many threads it may use."""

import argparse

from rdmascope.cli.options import argument_type, whole_number
from rdmascope.decode.upper.services import PROTOCOL_WORDS, DecodeAs
from rdmascope.reading import Decoding
from rdmascope.wire.transport import ROCE_PORT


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
        type=argument_type(DecodeAs.parse),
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


def decoding_from(args: argparse.Namespace) -> Decoding:
    return Decoding(roce_port=args.roce_port, decode_as=tuple(args.decode_as))
