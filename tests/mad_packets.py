"""Management datagrams, built with `struct` from the layouts in OpenSM's ib_types.h."""

import struct

import packets

US, MS, SECOND = 10**3, 10**6, 10**9
SUBN, SA, PERF, DIRECTED = 0x01, 0x03, 0x04, 0x81
GET, SET, SEND, TRAP, REPORT, REPRESS, GET_TABLE, RESPONSE = 1, 2, 3, 5, 6, 7, 0x12, 0x80
NOTICE, NODE_DESCRIPTION, NODE_INFO, PORT_INFO, PORT_COUNTERS, PATH_RECORD = 0x02, 0x10, 0x11, 0x15, 0x12, 0x35
DATA, ACK, STOP, ABORT = 1, 2, 3, 4
CA, SWITCH, DOWN, ACTIVE = 1, 2, 1, 4


def routed(mgmt_class, method, attribute, body=b"", *, requester=4, target=1, **header):
    """Towards the target, or back from it."""
    ends = (target, requester) if method & RESPONSE or method == REPRESS else (requester, target)
    return packets.infiniband(packets.mad(mgmt_class, method, attribute, body, **header), *ends)


def smp(method, attribute, data=b"", **options):
    return routed(SUBN, method, attribute, bytes(40) + data, **options)


def directed(method, attribute, path, data=b"", *, back=(), status=0, **header):
    body = bytes(8) + b"\xff" * 4 + bytes(28) + data.ljust(64, b"\0") + bytes(path).ljust(64, b"\0") + bytes(back)
    status |= 0x8000 * bool(method & RESPONSE)
    mad = packets.mad(DIRECTED, method, attribute, body, status=status, specific=len(path) - 1, **header)
    return packets.infiniband(mad, 0xFFFF, 0xFFFF)


def rmpp(kind=0, flags=0, first=0, second=0, status=0):
    return struct.pack(">BBBBII", bool(kind), kind, 0xF8 | flags | 1 if kind else 0, status, first, second)


def sa(method, attribute, data=b"", *, header=None, stride=0, mask=0, **options):
    return routed(
        SA, method, attribute, (header or rmpp()) + struct.pack(">8xH2xQ", stride // 8, mask) + data, **options
    )


def segments(data, room, repeated):
    """Each segment's RMPP header and data. `repeated` is the size of the class header that each one carries."""
    pieces = [data[at : at + room] for at in range(0, len(data), room)] or [b""]
    for number, piece in enumerate(pieces, 1):
        last = number == len(pieces)
        length = len(piece) + repeated if last else (len(data) + repeated * len(pieces)) * (number == 1)
        yield rmpp(DATA, 2 * (number == 1) | 4 * last, number, length), piece


def table(attribute, records, stride, **options):
    data = b"".join(record.ljust(stride, b"\0") for record in records)
    return [
        sa(GET_TABLE | RESPONSE, attribute, piece, header=header, stride=stride, **options)
        for header, piece in segments(data, 200, 20)
    ]


def node_info(guid, kind=CA, port=1, ports=1):
    return struct.pack(">BBBBQQQHHIB3x", 1, 1, kind, ports, guid, guid, guid + (kind == CA) * port, 64, 0, 0, port)


def port_info(lid=0, state=ACTIVE, *, local=1, width=2, speed=4, extended=0, mtu=5, lmc=0):
    middle = struct.pack(">BBBBBBBBB", local, 0, 0, width, state, 5 << 4, lmc, speed << 4, mtu << 4)
    return (struct.pack(">16xH10x", lid) + middle).ljust(62, b"\0") + bytes([extended << 4, 0])


def node_record(lid, guid, description, **info):
    return struct.pack(">H2x", lid) + node_info(guid, **info) + description.ljust(64, b"\0")


def path_record(dlid):
    return struct.pack(">40xHH", dlid, 4)


def notice(number, issuer, details=b"", *, generic=True):
    return struct.pack(">IHHH", generic << 31 | 1 << 24 | 2, number, issuer, 0) + details


def write(folder, mads, **options):
    path = folder / "mads.pcap"
    path.write_bytes(packets.pcap(mads, 247, **options))
    return path


def findings(cli, path, *options):
    found = cli("analyze", path, "--json", *options).json["findings"]
    return {finding["code"]: finding for finding in found if not finding["code"].startswith("capture-")}
