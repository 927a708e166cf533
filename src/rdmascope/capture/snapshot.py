"""This host's RDMA counters, addresses and QPs as one text, which `analyze --with` reads. It needs no privilege."""

import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence

from rdmascope.capture import host
from rdmascope.capture.host import RdmaPort
from rdmascope.files.sidecar import HEADING

TOOL_SECONDS = 10


def host_name() -> str:
    """As NCCL has it. No resolver is asked."""
    return socket.gethostname().partition(".")[0] or "localhost"


def snapshot(ports: Sequence[RdmaPort], *, sniffed: bool = False) -> str:
    """A sniffer's own drops raise out_of_buffer, so a `sniffed` port is taken without it."""
    lines = [f"{HEADING}{host_name()} at {time.time():.6f}"]
    for port in ports:
        lines += (
            f"{path}:{value}" for path, value in host.counters(port) if not (sniffed and path.name == "out_of_buffer")
        )
    lines.append("# show_gids")
    for port in ports:
        lines += ("\t".join((port.device, str(port.number), *entry)) for entry in host.gids(port))
    for port in ports:
        lines += _output("rdma", "res", "show", "qp", "link", f"{port.device}/{port.number}")
    # The others are VLANs and the like, whose counters are not the port's.
    for interface in dict.fromkeys(name for port in ports for name in port.interfaces[:1]):
        lines += _output("ethtool", "-S", interface)
    return "\n".join(lines) + "\n"


def _output(tool: str, *arguments: str) -> Iterator[str]:
    """An ordinary user's PATH often lacks sbin."""
    if not (path := shutil.which(tool) or shutil.which(tool, path="/usr/sbin:/sbin")):
        yield f"# {tool} is not installed"
        return
    try:
        done = subprocess.run(
            [path, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TOOL_SECONDS,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired):
        yield f"# {tool} did not answer"
        return
    yield f"# {tool} {' '.join(arguments)}"
    yield from done.stdout.decode(errors="replace").splitlines()
    yield from (f"# {line}" for line in done.stderr.decode(errors="replace").splitlines())
