"""Connections that carry upper protocols, built from the specifications with `struct`."""

import ipaddress
import struct

import packets as p
from packets import A, B

WRITE, READ = 0x01, 0x02
NFS = 100003


def tcp_port(port):
    return 0x0106_0000 | port


class Wire:
    """Packets in order of time. `lids` makes them InfiniBand, from LID 1 (A) and LID 2 (B)."""

    def __init__(self, step_ns=10_000, lids=False, hosts=(A, B)):
        self.packets, self.now, self.step_ns, self.lids, self.hosts = [], 0, step_ns, lids, hosts

    def put(self, transport, from_client=True):
        """Returns the frame number."""
        ends = (1, 2) if self.lids else self.hosts
        self.now += self.step_ns
        wrap = p.infiniband if self.lids else p.roce
        self.packets.append((self.now, wrap(transport, *(ends if from_client else ends[::-1]))))
        return len(self.packets)

    def again(self, *frames):
        for frame in frames:
            self.now += self.step_ns
            self.packets.append((self.now, self.packets[frame - 1][1]))

    def save(self, folder, without=(), snaplen=65535):
        kept = [packet for number, packet in enumerate(self.packets, 1) if number not in without]
        if self.lids:
            kept = [(time, p.erf(packet, p.START_NS + time)) for time, packet in kept]
        (folder / "upper.pcap").write_bytes(p.pcap(kept, 197 if self.lids else 1, snaplen=snaplen))
        return folder / "upper.pcap"


class End:
    """One QP. Each request is answered at once, unless `acked` is false. Methods return their first frame."""

    def __init__(self, wire, is_client, qpn, peer_qpn, psn, mtu):
        self.wire, self.is_client, self.mtu = wire, is_client, mtu
        self.qpn, self.peer_qpn, self.psn, self.msn = qpn, peer_qpn, psn, 0

    def _pieces(self, data, opcodes):
        first, middle, last, only = opcodes
        pieces = [data[at : at + self.mtu] for at in range(0, len(data), self.mtu)] or [b""]
        return zip([only] if len(pieces) == 1 else [first, *[middle] * (len(pieces) - 2), last], pieces, strict=True)

    def _request(self, data, opcodes, header, acked):
        frames = []
        for opcode, piece in self._pieces(data, opcodes):
            packet = p.bth(opcode, self.peer_qpn, self.psn, b"" if frames else header, piece, ack_request=True)
            frames.append(self.wire.put(packet, self.is_client))
            self.psn += 1
        if acked:
            self.answer()
        return frames[0]

    def answer(self, syndrome=p.ACK):
        """The peer's answer to the last packet."""
        self.msn += syndrome == p.ACK
        return self.wire.put(
            p.bth(p.ACKNOWLEDGE, self.qpn, self.psn - 1, p.aeth(syndrome, self.msn)), not self.is_client
        )

    def send(self, message, acked=True):
        return self._request(message, (p.SEND_FIRST, p.SEND_MIDDLE, p.SEND_LAST, p.SEND_ONLY), b"", acked)

    def write(self, key, address, data):
        opcodes = p.WRITE_FIRST, p.WRITE_MIDDLE, p.WRITE_LAST, p.WRITE_ONLY
        return self._request(data, opcodes, p.reth(len(data), address, key), True)

    def read(self, key, address, data):
        request = p.bth(p.READ_REQUEST, self.peer_qpn, self.psn, p.reth(len(data), address, key))
        frame = self.wire.put(request, self.is_client)
        self.msn += 1
        for opcode, piece in self._pieces(data, (p.READ_FIRST, p.READ_MIDDLE, p.READ_LAST, p.READ_ONLY)):
            header = b"" if opcode == p.READ_MIDDLE else p.aeth(msn=self.msn)
            self.wire.put(p.bth(opcode, self.qpn, self.psn, header, piece), not self.is_client)
            self.psn += 1
        return frame


class Link:
    """Link n joins QP 100 + n at the client and QP 200 + n at the server."""

    def __init__(self, wire, number=1, mtu=1024, psn=None):
        self.wire, self.mtu, self.ids = wire, mtu, (0x1000 + wire.now + number, 0x2000 + wire.now + number)
        psns = (number * 0x1F3A5B, number * 0x4C7D9E) if psn is None else (psn, psn)
        self.client = End(wire, True, 100 + number, 200 + number, psns[0] & 0xFFFFFF, mtu)
        self.server = End(wire, False, 200 + number, 100 + number, psns[1] & 0xFFFFFF, mtu)

    def _cm(self, attribute, body, from_client):
        return self.wire.put(p.mad(7, 3, attribute, body, tid=self.ids[0] & 0xFFFF_FFFF, version=2), from_client)

    def _ids(self, from_client):
        return struct.pack(">II", *(value & 0xFFFF_FFFF for value in (self.ids if from_client else self.ids[::-1])))

    def request(self, service, private=b""):
        gids = [ipaddress.ip_address(host).packed.rjust(16, b"\0") for host in self.wire.hosts]
        if service >> 24 == 1:
            private = (
                struct.pack(">BBH", 0, 0x40 if "." in self.wire.hosts[0] else 0x60, 40000) + b"".join(gids) + private
            )
        mtu_code = self.mtu.bit_length() - 8
        body = self._ids(True)[:4] + struct.pack(">4xQ16xI8xI", service, self.client.qpn << 8, self.server.psn << 8 | 7)
        body += struct.pack(">HBxHH", 0xFFFF, mtu_code << 4 | 7, 1, 2)
        body += b"".join(gid[:10] + b"\xff\xff" + gid[12:] if not any(gid[:12]) else gid for gid in gids)
        return self._cm(0x10, (body + struct.pack(">7xB", 14 << 3)).ljust(140, b"\0") + private, True)

    def connect(self, service, private=b"", accepted=b""):
        self.request(service, private)
        body = self._ids(False) + struct.pack(">4xI4xI3xB8x", self.server.qpn << 8, self.client.psn << 8, 7 << 5)
        self._cm(0x13, body + accepted, False)
        self._cm(0x14, self._ids(True), True)
        return self

    def reject(self, private):
        return self._cm(0x12, (self._ids(False) + struct.pack(">2xH", 28)).ljust(84, b"\0") + private, False)

    def disconnect(self, by_client=True):
        other = self.server if by_client else self.client
        self._cm(0x15, self._ids(by_client) + struct.pack(">I", other.qpn << 8), by_client)
        self._cm(0x16, self._ids(not by_client), not by_client)


def nvme_private(queue):
    return struct.pack("<HHHH", 0, queue, 128, 127)


def nvme_link(wire, queue=1, port=4420, **options):
    return Link(wire, queue, **options).connect(tcp_port(port), nvme_private(queue), struct.pack("<HH", 0, 128))


def nvme_command(opcode, cid, *, nsid=1, lba=0, size=4096, key=0x500, address=0, inline=None):
    sgl = struct.pack("<Q", address) + size.to_bytes(3, "little") + struct.pack("<IB", key, 0x40)
    if inline is not None:
        sgl, size = struct.pack("<QI3xB", 0, len(inline), 0x01), len(inline)
    blocks = struct.pack("<QH14x", lba, max(size // 512 - 1, 0))
    return struct.pack("<BBHI16x", opcode, 0x40, cid, nsid) + sgl + blocks + (inline or b"")


def nvme_completion(cid, status=0):
    return struct.pack("<8xHHHH", 0, 0, cid, status << 1)


def words(*values):
    return struct.pack(f">{len(values)}I", *values)


def opaque(data):
    return words(len(data)) + data + bytes(-len(data) % 4)


def rpc_transport(xid, *, kind=0, reads=(), writes=(), reply=()):
    """A read is (position, key, length, address); a segment is the last three; `writes` holds chunks of segments."""

    def chunk(segments):
        return words(1, len(segments)) + b"".join(struct.pack(">IIQ", *segment) for segment in segments)

    lists = b"".join(struct.pack(">IIIIQ", 1, *read) for read in reads) + words(0)
    lists += b"".join(map(chunk, writes)) + words(0) + (chunk(reply) if reply else words(0))
    return words(xid, 1, 32, kind) + lists


def rpc_call(xid, procedure, arguments=b"", *, program=NFS, version=3, credential=None):
    return words(xid, 0, 2, program, version, procedure) + (credential or words(0, 0)) + words(0, 0) + arguments


def rpc_reply(xid, results=None, *, accept=0):
    return words(xid, 1, 0, 0, 0, accept) + (words(0) if results is None else results)


def nfs3_io(offset, count):
    return opaque(b"handle") + struct.pack(">QI", offset, count)
