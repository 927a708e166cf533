"""Two Soft-RoCE guests under QEMU, without KVM. Their only link is the wire that this process relays."""

import contextlib
import socket
import subprocess
from itertools import chain

from wire import Wire

PORT = "/sys/class/infiniband/rxe0/ports/1"


class Guest:
    def __init__(self, work, out, host, shared):
        (self.link, link), (self.control, control) = socket.socketpair(), socket.socketpair()
        options = {
            "-accel": "tcg",
            "-cpu": "Nehalem",  # the oldest that NumPy runs on
            "-m": "768",
            "-display": "none",
            "-nic": "none",
            "-kernel": work / "vmlinuz",
            "-initrd": work / "initrd",
            "-append": f"console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests host={host}",
            "-serial": f"file:{work}/console{host}.log",
            "-netdev": f"socket,id=n,fd={link.fileno()}",
            "-chardev": f"socket,id=c,fd={control.fileno()}",
            "-virtfs": f"local,path={out},mount_tag=out,security_model=none",
        }
        command = ["qemu-system-x86_64", "-nodefaults", "-no-reboot", *chain(*options.items())]
        network = f"virtio-net-pci,netdev=n,romfile=,mac=02:00:00:00:00:0{host}"
        for device in (network, "virtio-serial-pci", "virtserialport,chardev=c"):
            command += ["-device", device]
        for tag, folder in shared.items():
            command += ["-virtfs", f"local,path={folder},mount_tag={tag},security_model=none,readonly=on"]
        self.qemu = subprocess.Popen(command, pass_fds=(link.fileno(), control.fileno()), stdin=subprocess.DEVNULL)
        link.close()
        control.close()
        self.control.settimeout(180)
        self.replies = self.control.makefile(errors="replace")

    def run(self, command):
        self.control.sendall(f"{{ {command}\n}} </dev/null 2>&1; printf '\\n@@done\\n'\n".encode())
        lines = []
        while (line := self.replies.readline()) != "@@done\n":
            if not line:
                raise RuntimeError("the guest stopped; see its console log in the work directory")
            lines.append(line)
        return "".join(lines).strip()

    def wait_for(self, test):
        self.run(f"for i in $(seq 100); do {test} && break; sleep 0.1; done")

    def counters(self):
        lines = self.run(f"(cd {PORT}; grep -H . hw_counters/* cm_*/*)").splitlines()
        return {k: int(v) for k, v in (line.split(":") for line in lines) if "lifespan" not in k}


@contextlib.contextmanager
def booted(work, out, shared=None, relay=Wire):
    """Gives the guests by name, and the wire. `out` is their /out; guest a may mount `shared` folders by tag."""
    if not (work / "initrd").exists():
        raise SystemExit(f"{work} holds no guest; make one with: python lab/roce.py build --work {work}")
    out.mkdir(parents=True, exist_ok=True)
    guests = {}
    try:
        guests["a"] = Guest(work, out, 1, shared or {})
        guests["b"] = Guest(work, out, 2, {})
        wire = relay(guests["a"].link, guests["b"].link)
        for guest in guests.values():
            guest.wait_for(f"grep -qs ffff:c000:02 {PORT}/gids/?")
            guest.run(f"export GID=$(basename $(grep -ls ffff:c000:02 {PORT}/gids/?))")
        # Resolve neighbours once, so that no first packet waits for ARP.
        guests["a"].run("for peer in 192.0.2.2 198.51.100.2 2001:db8::2; do ping -c 1 -W 5 $peer; done")
        yield guests, wire
    finally:
        for guest in guests.values():
            guest.qemu.kill()
            guest.qemu.wait()
