"""Captures whose pages have known contents."""

import marked
import packets as p

HOSTS = [f"192.0.2.{number}" for number in range(1, 5)]


def connection(number, source, destination, *, lost=False, marks=0, delay_ns=1000, start_ns=0):
    """Three SENDs, as (time, frame). With `lost` the second needs a NAK, and is sent again 500 us after it."""
    near, far, base = 100 + 2 * number, 101 + 2 * number, 1000 * number

    def send(psn, ecn=2):
        return p.roce(marked.send(base + psn, qp=far), source, destination, sport=49152 + number, tos=104 | ecn)

    def ack(psn, syndrome=p.ACK):
        return p.roce(marked.ack(base + psn, syndrome, qp=near), destination, source, sport=49152 + number, tos=106)

    steps = [(0, send(1, 3 if marks else 2)), (delay_ns, ack(1))]
    if lost:
        steps += [(1000, send(3)), (1000, ack(2, p.NAK))]
    steps += [
        (500_000 if lost else 1000, send(2, 3 if marks > 1 else 2)),
        (1000, ack(2)),
        (1000, send(3)),
        (1000, ack(3)),
    ]
    for gap_ns, frame in steps:
        start_ns += gap_ns
        yield start_ns, frame


def of_connections(path, options):
    """`options` has the hosts and the keywords of each connection, in the order of their ids."""
    frames = []
    for number, (source, destination, more) in enumerate(options):
        frames += connection(number, source, destination, start_ns=frames[-1][0] + 1000 if frames else 0, **more)
    path.write_bytes(p.pcap(frames))
    return path


def four_hosts(path):
    """Connections 2, 3 and 5 lose a packet, and two packets of connection 4 are marked."""
    one, two, three, four = HOSTS
    lost = {"lost": True}
    return of_connections(
        path,
        [(one, two, {}), (one, two, lost), (three, four, lost), (one, three, {"marks": 2}), (one, two, lost)],
    )


def stream(path, times_ns, size=1000):
    path.write_bytes(p.pcap([(at, marked.forth(marked.send(psn, size))) for psn, at in enumerate(times_ns)]))
    return path
