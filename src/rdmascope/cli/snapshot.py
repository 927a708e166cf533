"""Save this host's RDMA counters, addresses and QPs. It captures nothing and needs no root.

Each run adds a file named for the host and the time, so many hosts and many runs can share one folder.
"""

import argparse
import os
from datetime import UTC, datetime

from rdmascope.capture import host, snapshot
from rdmascope.cli import DONE
from rdmascope.errors import RdmascopeError
from rdmascope.files.destination import Destination
from rdmascope.units import counted, printable

EXAMPLES = """
  rdmascope snapshot snaps; ./train.sh; rdmascope snapshot snaps
  srun --ntasks-per-node 1 rdmascope snapshot /shared/snaps
  rdmascope analyze --with snaps
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="where the file goes; it is made if need be")


def run(args: argparse.Namespace) -> int:
    if not (ports := host.rdma_ports()):
        raise RdmascopeError("this host has no RDMA port, so there are no counters to save")
    if os.path.lexists(args.folder) and not os.path.isdir(args.folder):
        raise RdmascopeError(f"{printable(args.folder)} is not a folder")
    os.makedirs(args.folder, exist_ok=True)
    path = os.path.join(args.folder, f"{snapshot.host_name()}-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z.txt")
    with Destination(path, remedy="run it again") as file:
        file.write(snapshot.snapshot(ports).encode(errors="backslashreplace"))
    print(f"{counted(len(ports), 'port')} saved in {printable(path)}")
    return DONE
