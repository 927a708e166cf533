"""From a device's name to the source that can capture it."""

import re
import sys
from typing import TYPE_CHECKING

from rdmascope.capture import host
from rdmascope.capture.device import Device, Tuning
from rdmascope.errors import CaptureError
from rdmascope.units import printable

if TYPE_CHECKING:
    from rdmascope.capture.interface import Interface

NO_DRIVER = "load the adapter's driver, for example with: sudo modprobe -a mlx5_ib ib_uverbs"


def open_device(name: str, snaplen: int | None = None, tuning: Tuning | None = None) -> Device:
    """`name` is an interface, `any`, `DEVICE[:PORT]` for RDMA, an Omni-Path capture device, or `sflow:[HOST:]PORT`."""
    require_linux()
    tuning = tuning or Tuning()
    tuning = tuning._replace(snaplen=snaplen) if snaplen else tuning
    if is_interface(name):
        return open_interface(host.interface(name), tuning)
    if name.startswith("sflow:"):
        from rdmascope.capture.collector import Collector

        return Collector(name, tuning)
    from rdmascope.capture import hfi1

    if hfi1.is_device_file(name):
        return hfi1.Hfi1(hfi1.full_path(name), tuning)
    parts = re.fullmatch(r"(.+):([0-9]{1,3})", name)
    return open_port(parts[1], int(parts[2]) or 1, tuning) if parts else open_port(name, 1, tuning)


def is_interface(name: str) -> bool:
    return sys.platform == "linux" and (name == host.ANY_INTERFACE or host.interface(name) is not None)


def open_port(device: str, number: int, tuning: Tuning) -> Device:
    from rdmascope.capture import hfi1

    ports = host.rdma_ports()
    port = next((port for port in ports if (port.device, port.number) == (device, number)), None)
    if number > 255 or (not port and any(other.device == device for other in ports)):
        raise CaptureError(f"{printable(device)} has no port {number}")
    source: Device
    if port and port.software and port.interfaces and (interface := host.interface(port.interfaces[0])):
        return open_interface(interface, tuning)
    if port and port.link_layer == host.OMNI_PATH:
        source = hfi1.Hfi1(omni_path_file(port), tuning)
    elif port and port.needs_vendor_tool:
        from rdmascope.capture.stream import VendorIbdump

        source = VendorIbdump(device, number, tuning)
    else:
        from rdmascope.capture.sniffer import Sniffer

        require_verbs(device, known=bool(port))
        source = Sniffer(device, number, tuning)
    if port and port.state != "active":
        source.warnings.append(f"{port.name} is {port.state}, not active")
    if port and port.subnet_manager and port.link_layer == host.INFINIBAND:
        source.warnings.append(
            f"a subnet manager runs on {port.name}, which can stall a sniffer; if packets stop, use another port"
        )
    return source


def first_rdma_device() -> str:
    from rdmascope.capture import libibverbs

    if not (names := [port.device for port in host.rdma_ports()] or libibverbs.device_names()):
        raise CaptureError(f"there is no RDMA device; {NO_DRIVER}")
    return names[0]


def omni_path_file(port: host.RdmaPort) -> str:
    from rdmascope.capture import hfi1

    unit = re.fullmatch(r"hfi1_(\d+)", port.device)
    files = hfi1.device_files()
    if not unit and len(files) > 1:
        raise CaptureError(f"cannot tell which capture device is {port.device}'s; name one of {', '.join(files)}")
    return f"/dev/hfi1_diagpkt{unit[1]}" if unit else files[0] if files else "/dev/hfi1_diagpkt0"


def offloading(interface: str, ports: list[host.RdmaPort]) -> list[str]:
    """The ports whose RDMA traffic shares this interface's link and never reaches it."""
    return [p.name for p in ports if not p.software and (interface in p.interfaces or interface == host.ANY_INTERFACE)]


def require_linux() -> None:
    if sys.platform != "linux":
        raise CaptureError("live capture needs Linux; pipe from a Linux host into `rdmascope capture -r -`")


def open_interface(interface: host.NetworkInterface | None, tuning: Tuning) -> "Interface":
    from rdmascope.capture.interface import Interface

    source = Interface(interface, tuning)
    if hidden := offloading(source.name, host.rdma_ports()):
        source.warnings.append(
            f"this host's own RDMA traffic is offloaded and will not be seen on {source.name}; use -i {hidden[0]}"
        )
    if interface and interface.state != "up":
        source.warnings.append(f"{interface.name} has {interface.state}")
    return source


def require_verbs(device: str, known: bool) -> None:
    """`known`: Linux lists the device, so only the library's side can be missing."""
    from rdmascope.capture import hfi1, libibverbs

    try:
        listed = libibverbs.device_names()
    except CaptureError:
        if known:
            raise
        listed = []
    if device in listed:
        return
    if known:
        raise CaptureError(
            f"libibverbs cannot use {device}. Load its kernel side with `sudo modprobe ib_uverbs`, "
            f"and install the adapter's provider with: {libibverbs.INSTALL}"
        )
    rdma = sorted({*listed, *(port.device for port in host.rdma_ports())})
    names = printable(", ".join([*(interface.name for interface in host.interfaces()), *rdma]))
    advice = "" if rdma else f". There is no RDMA device; {NO_DRIVER}"
    if device.startswith("hfi1"):
        advice = f". {hfi1.NO_DEVICE}"
    raise CaptureError(f"no interface or RDMA device is named {device!r}; this host has {names}{advice}")
