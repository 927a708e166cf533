"""The IP addresses whose names `--dns` asks for: those of RDMA, and of no other traffic."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.decode.sflow.samples import samples_in
from rdmascope.identify.address import Address
from rdmascope.topics.evidence.logged import Logged

_FIELDS = ("ip.src", "ip.dst", "ipv6.src", "ipv6.dst", "grh.sgid", "grh.dgid")


def in_packets(decoded: Decoded) -> Iterator[Address]:
    samples = samples_in(decoded)
    for packets in (decoded, samples.packets) if samples else (decoded,):
        rdma = packets.take(np.flatnonzero(packets.is_rdma))
        for column in map(rdma.column, _FIELDS):
            values = column.values[column.valid]
            if column.lengths is None:
                distinct = np.unique(values).astype(">u4").view("V4")
            else:
                distinct = np.unique(rdma.batch.data[values.astype(np.intp)[:, None] + np.arange(16)].view("V16"))
            yield from _routable(map(Address.of_bytes, distinct.tolist()))


def in_logs(logged: Logged) -> Iterator[Address]:
    pairs = ((failure.peer_side_address, failure.peer_address) for failure in logged.failures)
    return _routable(filter(None, chain.from_iterable(pairs)))


def _routable(addresses: Iterator[Address]) -> Iterator[Address]:
    return (address.unmapped for address in addresses if not address.is_lid and not address.is_link_local)
