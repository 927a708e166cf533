"""A model of senders on a port, which logs where their time goes. Times are those at the senders' side."""

from collections import Counter

import packets as p
from marked import pfc
from rdmascope.analysis.one_pass import Analysis
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.facts.settings import Settings

US = 1000


class Sender:
    """One connection. `spent` is the truth, by part; `frames` holds times and packets."""

    def __init__(self, gbps=100, mtu=1024, source=p.A, destination=p.B, qp=100, psn=0):
        self.gbps, self.mtu, self.hosts, self.qp, self.psn = gbps, mtu, (source, destination), qp, psn
        self.now, self.spent, self.frames, self.signals = 0.0, Counter(), [], 0

    def wait(self, part, time_ns):
        self.now += time_ns
        self.spent[part] += time_ns

    def forth(self, transport, part="link", ecn=2):
        frame = p.roce(transport, *self.hosts, sport=49152 + self.qp, tos=104 | ecn)
        self.frames.append((round(self.now), frame))
        self.wait(part, (len(frame) + 24) * 8 / self.gbps)

    def back(self, opcode, psn, headers=b"", payload=b"", after=0, **options):
        transport = p.bth(opcode, self.qp + 1, psn, headers, payload, **options)
        frame = p.roce(transport, *self.hosts[::-1], sport=49152 + self.qp, tos=106)
        self.frames.append((round(self.now + after), frame))

    def ack(self, after=0, syndrome=p.ACK, back=1):
        self.back(p.ACKNOWLEDGE, self.psn - back, p.aeth(syndrome), after=after)

    def cnp(self):
        self.back(p.CNP, 0, payload=bytes(16), becn=True)

    def clear_to_send(self):
        self.back(p.WRITE_ONLY, self.signals, p.reth(64), bytes(64))
        self.signals += 1

    def pause(self, time_ns):
        self.frames.append((round(self.now), pfc({3: round(time_ns * self.gbps / 512)})))
        self.wait("pause", time_ns)

    def write(self, count, between=lambda: None, part="link", ecn=2):
        for at in range(count):
            opcode = p.WRITE_MIDDLE if 0 < at < count - 1 else p.WRITE_LAST if at else p.WRITE_FIRST
            headers = b"" if at else p.reth(count * self.mtu)
            if at:
                between()
            transport = p.bth(opcode, self.qp, self.psn, headers, bytes(self.mtu), ack_request=at == count - 1)
            self.forth(transport, part, ecn)
            self.psn += 1


def timed_frames(*senders):
    return sorted((frame for sender in senders for frame in sender.frames), key=lambda frame: frame[0])


def report_of(frames, batch_packets=4096, **settings):
    analysis = Analysis(Settings(**settings))
    for at in range(0, len(frames), batch_packets):
        times, packets = zip(*frames[at : at + batch_packets], strict=True)
        times = [p.START_NS + time_ns for time_ns in times]
        analysis.feed(Decoded(Batch.of(packets, time_ns=times, number=range(at + 1, at + 1 + len(packets)))))
    return analysis.finish().to_dict()


def main_direction(report):
    every = (way for row in report["connections"] for way in row["directions"])
    return max(every, key=lambda way: way["payload_bytes"])
