"""What live capture is tested and timed on: a veth pair in a namespace of its own, and stand-ins for adapters."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
SENDER, TAP = "sender", "tap"

_MAKE_PAIR = f"""
[ ! -d /proc/sys/net/ipv6 ] || echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
ip link add name {SENDER} mtu 9000 type veth peer name {TAP} mtu 9000
for name in lo {SENDER} {TAP}; do ip link set dev $name up; done
until ip link show dev {SENDER} | grep -q 'state UP' && ip link show dev {TAP} | grep -q 'state UP'; do sleep 0.02; done
echo ready
read _
"""


def compile_c(source, target, *flags):
    subprocess.run(["cc", "-O2", "-Wall", "-Werror", *flags, "-o", target, source], check=True)
    return target


def build_replay(folder):
    return compile_c(HERE / "replay.c", folder / "replay")


def build_verbs(folder):
    """Returns the environment in which a program finds the stand-in, and no real adapter."""
    compile_c(HERE / "standin_verbs.c", folder / "libibverbs.so.1", "-shared", "-fPIC")
    return os.environ | {"LD_LIBRARY_PATH": str(folder), "SYSFS_PATH": str(folder)}


@contextlib.contextmanager
def veth_pair():
    """Gives the words that run a command in the namespace, or None where Linux will not make one."""
    root = os.geteuid() == 0
    make = ["unshare", "--net" if root else "-rn", "sh", "-ec", _MAKE_PAIR]
    with subprocess.Popen(make, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        enter = ["nsenter", f"--target={holder.pid}", "--net", *([] if root else ["--user", "--preserve-credentials"])]
        yield enter if holder.stdout.readline() else None


@contextlib.contextmanager
def capturing(command, ready="capturing on", **options):
    """Gives the process once it says that it is ready. What it said until then is its `opening`."""
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, bufsize=0, **options) as process:
        try:
            process.opening = ""
            while ready not in process.opening:
                line = process.stderr.readline()
                assert line, process.opening
                process.opening += line.decode()
            yield process
        finally:
            process.kill()


def finish(process, stop=None, status=0):
    """Returns the rest of its standard error."""
    if stop:
        process.send_signal(stop)
    said = process.communicate(timeout=30)[1].decode()
    assert process.returncode == status, said
    return said


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
