import random
import struct

import google_crc32c
import pytest

import packets as p
from export import iwarp_streams as iwarp
from rdmascope.anonymize.pseudonyms import Pseudonyms
from rdmascope.anonymize.run import anonymize
from rdmascope.files.destination import Destination
from rdmascope.files.source import FileSource
from rdmascope.reading import Decoding

SECRET = b"the quarterly results "
PAYLOAD_AT = 66


@pytest.mark.parametrize("seed", range(8))
def test_a_stream_keeps_its_headers_and_crcs_however_it_is_cut_repeated_or_reordered(tmp_path, seed):
    rng = random.Random(seed)
    first = rng.choice([1000, 2**32 - 3000])
    sizes = [rng.randrange(40) * len(SECRET) for _ in range(30)]
    stream = b"".join(iwarp.write(SECRET * (size // len(SECRET))) for size in sizes)
    pieces = list(iwarp.cuts(rng, len(stream), rng.choice([30, 1400])))
    for at in rng.sample(range(len(pieces) - 1), 3):
        pieces[at : at + 2] = pieces[at + 1], pieces[at]
    pieces += rng.sample(list(iwarp.cuts(rng, len(stream), 700)), 5)
    frames = [iwarp.segment(first + start, 20, stream[start:end]) for start, end in pieces]
    (tmp_path / "in").write_bytes(p.pcap([*iwarp.opening(first, SECRET), *frames], step_ns=1000))

    outcome = anonymize(
        FileSource([tmp_path / "in"], 4096), Decoding(), Pseudonyms(b"k"), Destination(tmp_path / "out")
    )
    written = (tmp_path / "out").read_bytes()
    assert outcome.changed == []
    assert not any(part in written for part in (SECRET[:5], SECRET[-6:], struct.pack(">I", iwarp.STAG)))
    payloads, copy = [raw[PAYLOAD_AT:] for _, raw, _ in p.read_pcap(written)[1][2:]], bytearray(len(stream))
    for (start, end), payload in zip(pieces, payloads, strict=True):
        copy[start:end] = payload
    assert [copy[start:end] for start, end in pieces] == payloads  # a retransmission has the same bytes
    for size in sizes:
        fpdu = bytes(copy[: 20 + size + -size % 4])
        assert fpdu[:4] == struct.pack(">HBB", 14 + size, 0xC1, 0x40) and not any(fpdu[16:-4])
        assert fpdu[-4:] == struct.pack("<I", google_crc32c.value(fpdu[:-4]))
        del copy[: len(fpdu)]
