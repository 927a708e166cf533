"""What Linux says of this host's network interfaces and RDMA ports."""

import os
import re
import socket
import struct
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathlib import Path

ETHERNET, INFINIBAND, OMNI_PATH, LOOPBACK = "Ethernet", "InfiniBand", "Omni-Path", "loopback"
ANY_INTERFACE = "any"

_HARDWARE_TYPES = {1: ETHERNET, 32: "IPoIB", 772: LOOPBACK}
_GET_FLAGS, _GET_HARDWARE_ADDRESS = 0x8913, 0x8927
_UP, _RUNNING = 0x01, 0x40
_IS_SUBNET_MANAGER = 0x02


class NetworkInterface(NamedTuple):
    name: str
    link_layer: str
    state: str  # up, down or no carrier


class RdmaPort(NamedTuple):
    device: str
    number: int
    link_layer: str
    state: str
    driver: str
    interfaces: tuple[str, ...]
    software: bool  # Soft-RoCE, whose packets cross the network interface
    subnet_manager: bool

    @property
    def name(self) -> str:
        return f"{self.device}:{self.number}"

    @property
    def needs_vendor_tool(self) -> bool:
        return self.link_layer == INFINIBAND and self.driver.startswith("mlx5")


def interfaces() -> list[NetworkInterface]:
    """By ioctl, since /sys may show another network namespace."""
    return [found for _, name in socket.if_nameindex() if (found := interface(name))]


def interface(name: str) -> NetworkInterface | None:
    import fcntl

    if not 0 < len(encoded := os.fsencode(name)) < 16 or ":" in name:
        return None
    request = encoded.ljust(40, b"\0")
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            flags, hardware = (
                struct.unpack_from("16xH", fcntl.ioctl(probe, code, request))[0]
                for code in (_GET_FLAGS, _GET_HARDWARE_ADDRESS)
            )
    except OSError:
        return None
    state = "down" if not flags & _UP else "up" if flags & _RUNNING else "no carrier"
    return NetworkInterface(name, _HARDWARE_TYPES.get(hardware, "other"), state)


def missed_by_adapter(name: str) -> int:
    """Packets that the adapter had no room for, since its driver was loaded."""
    counts = (_text(f"{_sysfs()}/class/net/{name}/statistics/rx_{kind}_errors") for kind in ("missed", "fifo"))
    return sum(int(count) for count in counts if count.isdigit())


def out_of_buffer(device: str, port: int) -> int | None:
    """mlx5's count of packets that found no receive posted, on any queue of the port. It has 32 bits."""
    count = _text(f"{_sysfs()}/class/infiniband/{device}/ports/{port}/hw_counters/out_of_buffer")
    return int(count) if count.isdigit() else None


def rdma_ports() -> list[RdmaPort]:
    if not os.path.isdir(devices := f"{_sysfs()}/class/infiniband"):
        return []
    from pathlib import Path

    return [_port(folder) for folder in sorted(Path(devices).glob("*/ports/[1-9]*"))]


def ports_of(device: str) -> list[RdmaPort]:
    """Those that an RDMA device or a network interface belongs to."""
    return [port for port in rdma_ports() if device in (ANY_INTERFACE, port.name, port.device, *port.interfaces)]


def counters(port: RdmaPort) -> Iterator[tuple["Path", str]]:
    """Those that can be read: a virtual function lacks some."""
    for path in sorted(_folder(port).glob("*counters/*")):
        if (value := _text(path)).isdigit():
            yield path, value


def gids(port: RdmaPort) -> Iterator[tuple[str, str, str, str]]:
    """The index, GID, RoCE version and network interface of each entry in use."""
    folder = _folder(port)
    for path in sorted(folder.glob("gids/*"), key=lambda path: path.name.zfill(8)):
        if (gid := _text(path))[-19:].strip("0:"):
            version = "v2" if _text(folder / "gid_attrs/types" / path.name).endswith("v2") else "v1"
            yield path.name, gid, version, _text(folder / "gid_attrs/ndevs" / path.name)


def _folder(port: RdmaPort) -> "Path":
    from pathlib import Path

    return Path(_sysfs(), "class/infiniband", port.device, "ports", str(port.number))


def _port(folder: "Path") -> RdmaPort:
    device = folder.parents[1]
    link = device / "device/driver"
    driver = link.resolve().name if link.exists() else re.sub(r"_?\d+$", "", device.name)
    parent = _text(device / "parent")
    named = {_text(path) for path in folder.glob("gid_attrs/ndevs/*")} | {parent}
    # IPoIB interfaces are in no GID table.
    ipoib = (path for path in device.glob("device/net/*") if _text(path / "dev_port") == str(int(folder.name) - 1))
    return RdmaPort(
        device.name,
        int(folder.name),
        OMNI_PATH if driver == "hfi1" else _text(folder / "link_layer"),
        _text(folder / "state").rpartition(" ")[2].lower(),
        driver,
        tuple(sorted((named - {""}) or {path.name for path in ipoib}, key=lambda name: (name != parent, name))),
        software=bool(parent) or driver in ("rxe", "siw"),
        subnet_manager=bool(int(_text(folder / "cap_mask") or "0", 16) & _IS_SUBNET_MANAGER),
    )


def privilege_advice() -> str:
    python = os.path.realpath(sys.executable)
    return (
        "it needs CAP_NET_RAW. Run the command with sudo, or grant it to this Python, and so to all "
        f"who may run it: sudo setcap cap_net_raw+ep {python}"
    )


def _sysfs() -> str:
    return os.environ.get("SYSFS_PATH", "/sys")  # as in libibverbs


def _text(path: "str | Path") -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""
