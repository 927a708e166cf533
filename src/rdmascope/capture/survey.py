"""Everything on this host that `capture -i` accepts, with what stands in the way of each."""

import os
from dataclasses import dataclass

from rdmascope.capture import hfi1, host, sources, stream
from rdmascope.errors import CaptureError

_SNIFFING_DRIVERS = ("mlx4", "mlx5", "bnxt")
_CAP_NET_RAW = 1 << 13


@dataclass(frozen=True)
class Capturable:
    name: str
    link_layer: str
    state: str
    method: str
    notes: list[str]


def survey() -> list[Capturable]:
    sources.require_linux()
    ports = host.rdma_ports()
    found = [_port(port) for port in ports]
    if not any(port.link_layer == host.OMNI_PATH for port in ports):
        found += [Capturable(path, host.OMNI_PATH, "unknown", "hfi1", []) for path in hfi1.device_files()]
    for interface in host.interfaces():
        hidden = sources.offloading(interface.name, ports)
        notes = [f"this host's RDMA traffic is offloaded: use {', '.join(hidden)}"] if hidden else []
        found.append(Capturable(interface.name, interface.link_layer, interface.state, "packet socket", notes))
    return found


def has_privilege() -> bool:
    with open("/proc/self/status", encoding="ascii", errors="replace") as status:
        return any(line.startswith("CapEff:") and int(line.split()[1], 16) & _CAP_NET_RAW for line in status)


def _port(port: host.RdmaPort) -> Capturable:
    notes = []
    if port.software:
        method = "packet socket"
        notes += [f"captured on {name}" for name in port.interfaces[:1]]
    elif port.needs_vendor_tool:
        method = "vendor's ibdump"
        notes += [] if stream.vendor_ibdump() else [stream.NO_VENDOR_TOOL]
    else:
        method = "hfi1" if port.link_layer == host.OMNI_PATH else "verbs sniffer"
        try:
            if port.link_layer != host.OMNI_PATH:
                sources.require_verbs(port.device, known=True)
                notes += [] if port.driver.startswith(_SNIFFING_DRIVERS) else [f"{port.driver} may have no sniffer"]
            elif not os.path.exists(sources.omni_path_file(port)):
                notes.append(hfi1.NO_DEVICE)
        except CaptureError as error:
            notes.append(str(error))
    if port.subnet_manager:
        notes.append("a subnet manager runs here")
    return Capturable(port.name, port.link_layer, port.state, method, notes)
