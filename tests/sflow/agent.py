"""sFlow version 5 datagrams, built with `struct`."""

import ipaddress
import struct

import packets as p

SWITCH, COLLECTOR = "198.51.100.7", "198.51.100.99"


def words(*values):
    return struct.pack(f">{len(values)}I", *values)


def tagged(tag, body):
    return words(tag, len(body)) + body


def raw_header(packet, kept=128, protocol=1):
    header = packet[:kept]
    return tagged(1, words(protocol, len(packet) + 4, 4, len(header)) + header + bytes(-len(header) % 4))


def write(psn, size=1024, qp=17, **options):
    return p.roce(p.bth(p.WRITE_MIDDLE, qp, psn, payload=bytes(size)), **options)


def answer(syndrome, psn=1):
    return p.roce(p.bth(p.ACKNOWLEDGE, 18, psn, p.aeth(syndrome)), p.B, p.A)


class Agent:
    def __init__(self, address=SWITCH, rate=100):
        self.address, self.rate, self.sequences, self.datagrams = address, rate, {}, 0

    def _next(self, *source):
        self.sequences[source] = self.sequences.get(source, 0) + 1
        return self.sequences[source]

    def sample(self, packet, port=3, *, expanded=False, output=9, before=(), **header):
        sequence, records = self._next("flow", port), [*before, raw_header(packet, **header)]
        if expanded:
            opening = words(sequence, 0, port, self.rate, sequence * self.rate, 0, 0, port, *divmod(output, 1 << 30))
        else:
            opening = words(sequence, port, self.rate, sequence * self.rate, 0, port, output)
        return tagged(3 if expanded else 1, opening + words(len(records)) + b"".join(records))

    def discard(self, packet, reason, port=3, output=0):
        return tagged(5, words(self._next("drop", port), 0, port, 0, port, output, reason, 1) + raw_header(packet))

    def datagram(self, *samples):
        address = ipaddress.ip_address(self.address).packed
        self.datagrams += 1
        opening = words(5, 1 if len(address) == 4 else 2) + address + words(0, self.datagrams, 1000, len(samples))
        return opening + b"".join(samples)


def frame(datagram, port=6343):
    return p.ethernet(0x0800, p.ip(17, p.udp(datagram, 50000, port), SWITCH, COLLECTOR), SWITCH, COLLECTOR)


def save(folder, *datagrams, port=6343, **options):
    (folder / "sflow.pcap").write_bytes(p.pcap([frame(datagram, port) for datagram in datagrams], **options))
    return folder / "sflow.pcap"
