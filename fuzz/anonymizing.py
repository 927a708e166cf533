"""The target for `anonymize`: any packets give a copy of the same shape, without the bytes that must not be in it."""

import numpy as np

import seeds
from rdmascope.anonymize.anonymizer import Anonymizer
from rdmascope.anonymize.pseudonyms import Pseudonyms
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.reading import Decoding, decode


def anonymize_packets(data):
    parts = seeds.split(data)
    links = [seeds.LINKS[(part[0] & 15) % len(seeds.LINKS)] for part in parts]
    wires = [len(part) - 1 + 100 * (part[0] >> 7) for part in parts]
    for decoded in decode([Batch.of([part[1:] for part in parts], links, wire=wires)], Decoding()):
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
    yield from seeds.layers()
    yield from seeds.mads()
    yield from seeds.calls()
