"""Targets for sFlow and for SMB2. Each gives a capture, and the commands that must read it."""

import packets
import seeds
from sflow import agent
from upper import smb as messages
from upper.traffic import Wire


def sflow(data):
    """Each part is a datagram. The input's length picks the port and the snap length."""
    frames = [agent.frame(part, 9995 if len(data) % 5 == 0 else 6343) for part in seeds.split(data)]
    return packets.pcap(frames, snaplen=300 if len(data) % 7 == 0 else 65535), ("dump", "analyze", "connections")


def sflow_seeds():
    marked = agent.write(1, tos=3, vlan=5)
    for switch in (agent.Agent(), agent.Agent("2001:db8::7")):
        time = agent.tagged(1043, packets.START_NS.to_bytes(8))
        samples = (
            switch.sample(marked, before=[time]),
            switch.sample(agent.answer(packets.NAK), expanded=True, output=1 << 30 | 259),
            switch.sample(packets.infiniband(packets.mad(7, 3, 0x10)), protocol=18),
            switch.sample(
                packets.roce_ip(packets.bth(packets.CNP, 9, 0, bytes(16)), "fd00::1", "fd00::2"), protocol=12
            ),
            switch.discard(marked, 259),
        )
        yield switch.datagram(*samples)
        yield seeds.SEPARATOR.join(map(switch.datagram, samples))


def smb(data):
    """Each part is a Send, after a byte that picks its sender."""
    link = messages.smb_link(wire := Wire(), mtu=256)
    for part in seeds.split(data):
        (link.server if part[0] & 1 else link.client).send(part[1:])
    return packets.pcap(wire.packets, snaplen=200 if len(data) % 7 == 0 else 65535), ("dump", "calls", "analyze")


def smb_seeds():
    requests = messages.chain(
        messages.request(messages.CREATE, 1), messages.read(2, 0, 64, [(0, 7, 64)]), messages.write(3, 0, bytes(300))
    )
    replies = messages.chain(*(messages.reply(9, mid, 0x103 * (mid == 2), put_off=mid == 2) for mid in (1, 2, 3)))
    for size in (104, 1340):
        sends = [b"\0" + fragment for fragment in messages.fragments(requests, size)]
        sends += [b"\1" + part for whole in (replies, b"\xfdSMB" * 20) for part in messages.fragments(whole, size)]
        yield seeds.SEPARATOR.join(sends)
