"""Targets for iWARP. Each gives a capture, and the commands that must read it."""

import struct

import packets
import seeds
from iwarp import peers
from support import CAPTURES

_COMMANDS = (
    "dump",
    "calls",
    "analyze",
    "dump -e iwarp_mpa.privatedata -e iwarp_ddp.msn -e iwarp_mpa.crc -e iwarp_rdma",
)
_HEADER = struct.Struct(">BBhh")  # choices; TCP flags; how far the sequence number and the ACK are off


def segments(data):
    """Each part is a TCP segment of a connection that has agreed on MPA, after a `_HEADER`."""
    link = peers.Link(server_port=4420)
    if len(data) % 5:
        link.greet(len(data) % 4 << 6)
    for part in seeds.split(data):
        choice, flags, seq, ack = _HEADER.unpack(part[: _HEADER.size].ljust(_HEADER.size, b"\0"))
        end, payload = link.server if choice & 1 else link.client, part[_HEADER.size :]
        options = {"seq": end.seq + seq if seq else None, "ack": end.peer.seq + ack, "flags": flags ^ peers.ACK}
        sack = (end.peer.seq + seq, end.peer.seq) if choice & 2 else None
        end.send(payload, after=8 ** (choice >> 4) % 10**11, window=0 if choice & 4 else 9, sack=sack, **options)
    return packets.pcap(link.records, snaplen=100 if len(data) % 7 == 0 else 65535), _COMMANDS


def segments_seeds():
    for name in ("nvme_of", "nfs_rdma", "read_bad_stag", "crc_rping", "reject"):
        frames = [raw for _, raw, _ in packets.read_pcap((CAPTURES / f"iwarp/{name}.pcap").read_bytes())[1]]
        frames = [raw for raw in frames if raw[23] == 6 and len(raw) < 600][3:24]
        parts = [_HEADER.pack(raw[29] - 1 & 1 | 0x40, 0, 0, 0) + raw[34 + 4 * (raw[46] >> 4) :] for raw in frames]
        yield seeds.SEPARATOR.join(parts)
    one = peers.fpdu(peers.tagged(peers.WRITE, bytes(44)), crc=True)
    story = [(0x40, 0, one), (0x40, 64, one), (0x43, 0, b""), (0x90, 0, one), (0xA0, -64, one), (0x45, 0, b"")]
    yield seeds.SEPARATOR.join(_HEADER.pack(choice, 0, seq, 0) + payload for choice, seq, payload in story)
