"""The parser of a command that takes another tool's flags, and may be called by that tool's name."""

import argparse
import os
import sys


def drop_in_parser(name: str, description: str | None, examples: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=name if os.path.basename(sys.argv[0]) == name else f"rdmascope {name}",
        description=description,
        epilog=f"examples:{examples.rstrip()}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
