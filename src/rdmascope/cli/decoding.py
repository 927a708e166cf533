"""The options that tell the decoder what the packets cannot."""

import argparse

from rdmascope.cli.options import whole_number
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


def decoding_from(args: argparse.Namespace) -> Decoding:
    return Decoding(roce_port=args.roce_port)
