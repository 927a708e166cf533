"""Advice that ends in a command to paste. A capture does not name a host's devices, so commands cover them all."""

from rdmascope.facts.connection import Connection
from rdmascope.facts.facts import Facts
from rdmascope.identify.address import Address
from rdmascope.identify.key import End
from rdmascope.wire.fabric import Fabric


def each_interface(command: str) -> str:
    """A loop over the network interfaces of a host's RDMA devices. `command` takes the name last."""
    return f"for d in /sys/class/infiniband/*/device/net/*; do {command} ${{d##*/}}; done"


RDMA_COUNTERS = "rdma statistic show"
PORT_ERRORS = f"{each_interface('ethtool -S')} | grep -Ei 'discard|drop|crc|symbol'"
PAUSE_COUNTERS = f"{each_interface('ethtool -S')} | grep pause"
QOS_SETTINGS = each_interface("mlnx_qos -i")
WHOLE_CAPTURE = "rdmascope capture -i $(ls /sys/class/infiniband | head -n 1) -s 0 -B 1G -w again.pcapng"
PORT_MTUS = "ibv_devinfo | grep -E 'hca_id|mtu'"


def run_on(facts: Facts, address: str, what: str, command: str) -> str:
    """The command comes last, where a report never breaks it."""
    return f"{what}. On {facts.host(address)}: {command}"


def show_qp(end: End) -> str:
    return "rdma resource show qp" + ("" if end.qpn is None else f" lqpn {end.qpn}")


def is_ethernet(connection: Connection | None, address: Address) -> bool:
    if connection is None:
        return not address.is_lid
    return connection.fabric in (Fabric.ROCE_V1, Fabric.ROCE_V2, Fabric.IWARP)


def port_errors(facts: Facts, connection: Connection | None, what: str, near: Address, far: Address) -> str:
    """With the command that reads error counters: on Ethernet those of `near`, elsewhere the whole fabric's."""
    if is_ethernet(connection, near):
        return run_on(facts, near, what, PORT_ERRORS)
    if connection and connection.fabric >= Fabric.OPA_9B:
        return f"{what}: opareport -o errors"
    path = f"ibtracert {far} {near}; " if near.is_lid and far.is_lid else ""
    return f"{what}: {path}ibqueryerrors"
