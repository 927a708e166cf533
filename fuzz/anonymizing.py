"""The target for `anonymize`: any packets give a copy of the same shape, without the bytes that must not be in it."""

import numpy as np

import seeds
from export import iwarp_streams as iwarp
from rdmascope.anonymize.anonymizer import Anonymizer
from rdmascope.anonymize.pseudonyms import Pseudonyms
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.files.source import FileSource
from rdmascope.reading import Decoding, decode
from support import CAPTURES


def anonymize_packets(data):
    parts = seeds.split(data)
    links = [seeds.LINKS[(part[0] & 15) % len(seeds.LINKS)] for part in parts]
    wires = [len(part) - 1 + 100 * (part[0] >> 7) for part in parts]
    batch = Batch.of([part[1:] for part in parts], links, wire=wires)
    for decoded in decode([batch] if parts else [], Decoding()):
        copy, other = (Anonymizer(Pseudonyms(key)).copy(decoded) for key in (b"one key", b"another key"))
        assert np.array_equal(copy.frames["captured"], decoded.batch.frames["captured"])
        Decoded(copy)
        for row, layers in enumerate(decoded.layers):
            packets = decoded.batch.packet(row), copy.packet(row), other.packet(row)
            if layers["bth"] >= 0 and layers["payload"] >= 0 and layers["mad"] < 0 and not decoded.upper:
                assert not any(packets[1][layers["payload"] : layers["limit"]])
            if layers["ip"] >= 0:  # a pseudonym may equal the original by chance, but not under two keys
                sources = {raw[layers["ip"] + 12 : layers["ip"] + 16] for raw in packets}
                assert len(sources) > 1 or sources.pop().strip(b"\0") in (b"", b"\xff" * 4)


def anonymize_seeds():
    """Single packets of every kind, and stretches of conversations whose later packets depend on earlier ones."""
    yield from seeds.layers()
    for name in ("*nvme_of*", "*nfs_rdma*", "*rping*", "ib_saquery*", "sflow_drops*"):
        for path in sorted(CAPTURES.rglob(f"{name}.pcap*")):
            batch = next(FileSource([path]).batches())
            choice = bytes([seeds.LINKS.index(batch.frames["link"][0])])
            for start in range(0, min(len(batch), 60), 10):
                rows = range(start, min(len(batch), start + 12))
                yield seeds.SEPARATOR.join(choice + batch.packet(row)[:340] for row in rows)
    yield seeds.SEPARATOR.join(b"\0" + raw for raw in [*iwarp.opening(9), iwarp.segment(9, 20, iwarp.write(b"data"))])
