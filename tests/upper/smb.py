"""SMB2 over SMB Direct, built with `struct`."""

import struct

from upper.traffic import Link, tcp_port

CREATE, CLOSE, READ, WRITE, CANCEL, QUERY_DIRECTORY, CHANGE_NOTIFY, QUERY_INFO, OPLOCK_BREAK = (
    5, 6, 8, 9, 12, 14, 15, 16, 18,
)  # fmt: skip
NEGOTIATE = struct.pack("<HHHHIII", 0x100, 0x100, 0, 255, 1364, 8192, 1 << 20)
ACCEPT = struct.pack("<HHHHHHIIIII", 0x100, 0x100, 0x100, 0, 255, 15, 0, 1 << 20, 1364, 8192, 1 << 20)
CREDITS_ONLY = struct.pack("<HHHHIII", 255, 9, 0, 0, 0, 0, 0)


def header(command, mid, *, status=0, flags=0):
    return struct.pack("<4sHHIHHIIQIIQ16x", b"\xfeSMB", 64, 1, status, command, 7, flags, 0, mid, 0, 1, 0x51)


def request(command, mid, size=56):
    return header(command, mid) + bytes(size)


def reply(command, mid, status=0, size=16, *, put_off=False):
    return header(command, mid, status=status, flags=3 if put_off else 1) + bytes(size)


def _descriptors(regions):
    return b"".join(struct.pack("<QII", *region) for region in regions)


def read(mid, offset, size, regions=()):
    """A region is an address, a key and a length."""
    listed = _descriptors(regions)
    body = struct.pack("<HxxIQ16xIIIHH", 49, size, offset, 0, bool(regions), 0, 112 * bool(regions), len(listed))
    return header(READ, mid) + body + listed


def write(mid, offset, data=b"", regions=()):
    listed, size = _descriptors(regions), sum(length for *_, length in regions)
    body = struct.pack(
        "<HHIQ16xIIHH4x", 49, 112, len(data), offset, bool(regions), size, 112 * bool(regions), len(listed)
    )
    return header(WRITE, mid) + body + listed + data


def chain(*messages):
    padded = [message + bytes(-len(message) % 8) for message in messages[:-1]]
    return b"".join(message[:20] + struct.pack("<I", len(message)) + message[24:] for message in padded) + messages[-1]


def fragments(message, size=1340):
    for at in range(0, len(message), size):
        data = message[at : at + size]
        yield struct.pack("<HHHHIII4x", 255, 1, 0, 0, len(message) - at - len(data), 24, len(data)) + data


def send(end, message, size=1340):
    """Returns the first frame of each fragment."""
    return [end.send(fragment) for fragment in fragments(message, size)]


def smb_link(wire, **options):
    link = Link(wire, **options).connect(tcp_port(445))
    link.client.send(NEGOTIATE)
    link.server.send(ACCEPT)
    return link
