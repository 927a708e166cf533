"""The command line. Each command is a module with `configure(parser)` and `run(args)`, imported only when it runs."""

import argparse
import atexit
import errno
import gc
import importlib
import os
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

from rdmascope.cli.streams import complain, silence
from rdmascope.errors import RdmascopeError

COMMANDS = {
    "analyze": "say what went wrong, with the packets that prove it",
    "job": "find the host or link that slows or stops a job, from captures of its hosts",
    "compare": "say what changed between a good run and a bad one",
    "dump": "print, count, export or copy packets",
    "connections": "list connections with their rates, latencies and retransmissions",
    "mads": "match management requests with their responses",
    "topology": "rebuild the fabric from a captured subnet sweep",
    "calls": "list NVMe-oF, NFS and SMB requests with their replies",
    "priorities": "show the PCP, DSCP and SL of each exchange, by packet role",
    "correlate": "find between which two capture points each packet was lost",
    "anonymize": "write a copy that may be shared, with the same findings",
    "view": "browse a capture in the terminal",
    "capture": "capture from an interface or an RDMA device",
    "snapshot": "save this host's RDMA counters, for analyze --with",
    "top": "watch connections live",
    "devices": "list what can be captured here",
    "ibdump": "capture with ibdump's flags and file layout",
    "opapacketcapture": "capture with opapacketcapture's flags and file layout",
    "extcap": "let Wireshark capture through rdmascope",
    "fields": "list the fields that filters and -e accept",
    "explain": "explain a finding, a completion status, a reject reason or a counter",
    "demo": "analyse a bundled capture with real packet loss",
    "completion": "print the shell's completion script",
}
# These take another tool's flags, so they parse for themselves: `main(argv)` in place of `configure` and `run`.
DROP_INS = ("ibdump", "opapacketcapture")

DONE, FAIL_ON_MET, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130

_EXAMPLES = """examples:
  rdmascope demo
  rdmascope job captures/
  rdmascope analyze run.pcap
  rdmascope dump run.pcap -Y 'aeth.syndrome.opcode == NAK'
  rdmascope COMMAND --help"""


def build_parser(loaded: Sequence[str], listed: Collection[str] = COMMANDS) -> argparse.ArgumentParser:
    """Only the commands in `loaded` get their options."""
    from rdmascope import __version__

    # Argparse makes a formatter to check each option. One that asks for the width loads `shutil`, and so bz2 and lzma.
    plain = partial(argparse.RawDescriptionHelpFormatter, width=80)
    parser = argparse.ArgumentParser(
        prog="rdmascope",
        description="Capture, decode and diagnose InfiniBand, RoCE, iWARP and Omni-Path traffic.",
        epilog=_EXAMPLES,
        formatter_class=plain,
    )
    parser.add_argument("--version", action="version", version=f"rdmascope {__version__}")
    commands = parser.add_subparsers(dest="command", prog="rdmascope", metavar="COMMAND", title="commands")
    for name in listed:
        command = commands.add_parser(name, help=COMMANDS[name], formatter_class=plain)
        if name in loaded and name not in DROP_INS:
            module = importlib.import_module(f"{__name__}.{name}")
            command.description, command.epilog = module.__doc__, f"examples:{module.EXAMPLES.rstrip()}"
            command.set_defaults(run=module.run)
            module.configure(command)
        command.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    return parser


def program() -> int:
    """`main`, in a process that ends with it."""
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # the first to be registered runs last
    statuses.append(main())
    return statuses[0]


def _leave(statuses: list[int]) -> None:
    """Commands close their own files, and freeing every module takes a twentieth of the time on a small capture."""
    for status in statuses:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    # NumPy would start a BLAS thread for each core, which nothing here uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if argv is None:
        # Imports and trackers make many objects that live long, and hardly any garbage with cycles.
        gc.set_threshold(200_000, 50, 50)
        # glibc gives freed blocks back to the system, and faults them in anew, until it has seen a larger one freed.
        bytes(16 << 20)
        called_as = os.path.basename(sys.argv[0])
        argv = [called_as, *sys.argv[1:]] if called_as in DROP_INS else sys.argv[1:]
    try:
        status = _dispatch(list(argv))
        sys.stdout.flush()
        return status
    except RdmascopeError as error:
        complain(error)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        silence(sys.stdout)
        if isinstance(error, BrokenPipeError):
            return DONE
        # Every file that we write names itself in its failures, so only standard output is left to be full.
        full = "cannot write standard output: " if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else ""
        complain(f"{f'{error.filename!r}: ' if error.filename else full}{error.strerror or error}")
        return BAD_INPUT


def _dispatch(argv: list[str]) -> int:
    if "_ARGCOMPLETE" in os.environ:
        from rdmascope.cli.completion import complete

        complete()
    if argv and argv[0] in DROP_INS:
        return int(importlib.import_module(f"{__name__}.{argv[0]}").main(argv[1:]))
    parser = build_parser(argv[:1], argv[:1] if argv and argv[0] in COMMANDS else COMMANDS)
    args = parser.parse_args(argv)
    if args.command is None:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    if "threads" in args:
        from rdmascope.threads import limit_threads

        limit_threads(args.threads)
    return int(args.run(args))
