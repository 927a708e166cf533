"""Every BTH opcode: its transport, its operation, its place in a message, and the headers that follow the BTH."""

from enum import IntEnum
from typing import NamedTuple


class Transport(IntEnum):
    """An opcode's top three bits."""

    RC = 0
    UC = 1
    RD = 2
    UD = 3
    CNP = 4
    XRC = 5
    DC = 6  # no opcode has this: Mellanox's DC takes RD's, and is told by the byte after the BTH


class Role(IntEnum):
    """What a packet does. Those from SEND to ATOMIC are requests; the next three answer them."""

    UNKNOWN = 0
    SEND = 1
    WRITE = 2
    READ = 3
    ATOMIC = 4  # any request that takes one PSN and needs an answer of its own: FLUSH and ATOMIC WRITE too
    READ_RESPONSE = 5
    ATOMIC_ACK = 6
    ACK = 7
    CNP = 8
    RESYNC = 9


class Opcode(NamedTuple):
    value: int
    name: str  # as filters spell it: RC_SEND_ONLY
    words: str  # as lines spell it: RC SEND only
    transport: Transport
    role: Role
    first: bool
    last: bool
    headers: tuple[str, ...]


_OPERATIONS: dict[int, tuple[str, str, Role, tuple[str, ...]]] = {
    0x00: ("SEND_FIRST", "SEND first", Role.SEND, ()),
    0x01: ("SEND_MIDDLE", "SEND middle", Role.SEND, ()),
    0x02: ("SEND_LAST", "SEND last", Role.SEND, ()),
    0x03: ("SEND_LAST_IMM", "SEND last with immediate", Role.SEND, ("immdt",)),
    0x04: ("SEND_ONLY", "SEND only", Role.SEND, ()),
    0x05: ("SEND_ONLY_IMM", "SEND only with immediate", Role.SEND, ("immdt",)),
    0x06: ("RDMA_WRITE_FIRST", "WRITE first", Role.WRITE, ("reth",)),
    0x07: ("RDMA_WRITE_MIDDLE", "WRITE middle", Role.WRITE, ()),
    0x08: ("RDMA_WRITE_LAST", "WRITE last", Role.WRITE, ()),
    0x09: ("RDMA_WRITE_LAST_IMM", "WRITE last with immediate", Role.WRITE, ("immdt",)),
    0x0A: ("RDMA_WRITE_ONLY", "WRITE only", Role.WRITE, ("reth",)),
    0x0B: ("RDMA_WRITE_ONLY_IMM", "WRITE only with immediate", Role.WRITE, ("reth", "immdt")),
    0x0C: ("RDMA_READ_REQUEST", "READ request", Role.READ, ("reth",)),
    0x0D: ("RDMA_READ_RESPONSE_FIRST", "READ response first", Role.READ_RESPONSE, ("aeth",)),
    0x0E: ("RDMA_READ_RESPONSE_MIDDLE", "READ response middle", Role.READ_RESPONSE, ()),
    0x0F: ("RDMA_READ_RESPONSE_LAST", "READ response last", Role.READ_RESPONSE, ("aeth",)),
    0x10: ("RDMA_READ_RESPONSE_ONLY", "READ response only", Role.READ_RESPONSE, ("aeth",)),
    0x11: ("ACKNOWLEDGE", "acknowledge", Role.ACK, ("aeth",)),
    0x12: ("ATOMIC_ACKNOWLEDGE", "atomic ACK", Role.ATOMIC_ACK, ("aeth", "atomicacketh")),
    0x13: ("CMP_SWAP", "compare and swap", Role.ATOMIC, ("atomiceth",)),
    0x14: ("FETCH_ADD", "fetch and add", Role.ATOMIC, ("atomiceth",)),
    0x15: ("RESYNC", "resync", Role.RESYNC, ()),
    0x16: ("SEND_LAST_INVAL", "SEND last with invalidate", Role.SEND, ("ieth",)),
    0x17: ("SEND_ONLY_INVAL", "SEND only with invalidate", Role.SEND, ("ieth",)),
    0x1C: ("FLUSH", "FLUSH", Role.ATOMIC, ("feth", "reth")),
    0x1D: ("ATOMIC_WRITE", "ATOMIC WRITE", Role.ATOMIC, ("reth",)),
}
_RELIABLE = [operation for operation in _OPERATIONS if operation != 0x15]

# For each transport: its operations, and the headers that open its requests and its responses.
_TRANSPORTS: dict[Transport, tuple[list[int], tuple[str, ...], tuple[str, ...]]] = {
    Transport.RC: (_RELIABLE, (), ()),
    Transport.UC: (list(range(0x0C)), (), ()),
    Transport.RD: ([*range(0x16), 0x1C], ("rdeth", "deth"), ("rdeth",)),
    Transport.UD: ([0x04, 0x05], ("deth",), ()),
    Transport.XRC: (_RELIABLE, ("xrceth",), ()),
}
RESPONSE_ROLES = (Role.READ_RESPONSE, Role.ATOMIC_ACK, Role.ACK)


def _opcode(transport: Transport, operation: int) -> Opcode:
    name, words, role, headers = _OPERATIONS[operation]
    _, request_headers, response_headers = _TRANSPORTS[transport]
    return Opcode(
        value=transport << 5 | operation,
        name=f"{transport.name}_{name}",
        words=f"{transport.name} {words}",
        transport=transport,
        role=role,
        first="MIDDLE" not in name and "LAST" not in name,
        last="MIDDLE" not in name and "FIRST" not in name,
        headers=(response_headers if role in RESPONSE_ROLES else request_headers) + headers,
    )


OPCODES = {
    opcode.value: opcode
    for opcode in (
        *(_opcode(transport, operation) for transport, (listed, _, _) in _TRANSPORTS.items() for operation in listed),
        Opcode(0x80, "IB_CNP", "CNP", Transport.CNP, Role.CNP, True, True, ()),
        Opcode(0x81, "CNP", "CNP", Transport.CNP, Role.CNP, True, True, ()),
    )
}
MRC_OPCODES = (*range(0xC6, 0xCC), 0xD1, 0xD8, 0xD9, *range(0xDC, 0xDF))  # by one public implementation
OPCODE_NAMES = {value: opcode.name for value, opcode in OPCODES.items()}


def opcode_words(value: int) -> str:
    return OPCODES[value].words if value in OPCODES else f"opcode {value:#04x}"
