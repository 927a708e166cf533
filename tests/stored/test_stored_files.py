"""Files that version 0.1.0 wrote, which every later version must open. Never write them anew; add others beside them.

Each holds four SENDs with PSNs 0 to 3, and the expected values are what tshark shows.
"""

from pathlib import Path

import pytest

from rdmascope.files.source import FileSource

HERE = Path(__file__).parent
TIMES = ["1700000000.000000000", "1700000000.250000001", "1700000000.500000002", "1700000000.750000003"]
ROCE, INFINIBAND, OMNI_PATH = [58, 66, 70, 74], [26, 34, 38, 42], [40, 48, 52, 56]
# The wire lengths, and the packets lost in capture.
STORED = {
    "ethernet.pcap": (ROCE, None),  # dump -w
    "infiniband.pcap": (INFINIBAND, 2),  # dump -w
    "mixed.pcapng": (ROCE + INFINIBAND, 2),  # dump -w
    "ibdump.pcap": (INFINIBAND, 2),
    "opapacketcapture.pcap": (OMNI_PATH, None),
}


@pytest.mark.parametrize("name", STORED)
def test_a_stored_file_opens(cells, name):
    lengths, dropped = STORED[name]
    assert cells((HERE / name).read_bytes(), "frame.time_epoch frame.len bth.psn") == [
        [TIMES[row % 4], str(length), str(row % 4)] for row, length in enumerate(lengths)
    ]
    source = FileSource([HERE / name])
    list(source.batches())
    assert source.dropped() == dropped
