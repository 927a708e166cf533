"""Pause frames of every form, and their rows as the declared fields give them."""

from rdmascope.batch import Batch, LinkType
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.pauses import WHOLE_LINK, pause_rows

_SOURCE = "0200000000a1"
OPENINGS = [
    (link, bytes.fromhex(text))
    for link, text in (
        (LinkType.ETHERNET, f"0180c2000001 {_SOURCE} 8808"),
        (LinkType.ETHERNET, "0180c2000001 ffffffffffff 8100 0005 8808"),
        (LinkType.SLL, f"0002 0001 0006 {_SOURCE}0000 8808"),
        (LinkType.SLL, f"0002 0001 0000 {_SOURCE}0000 8808"),
        (LinkType.SLL2, f"8808 0000 00000002 0001 02 06 {_SOURCE}0000"),
    )
]
CONTROLS = [bytes.fromhex("0001 1234"), bytes.fromhex("0101 00ff") + bytes(range(16)), bytes.fromhex("0101 0108" * 5)]


def both_readings(links, frames):
    """Rows of a frame, a source, a priority and quanta: the kernel's, and those from the fields."""
    decoded = Decoded(Batch.of(frames, links))

    def value(name, row):
        column = decoded.column(name)
        return int(column.values[row]) if column.valid[row] else None

    rows = []
    for row in range(len(frames)):
        source = next((mac for name in ("eth.src", "sll.src.eth") if (mac := value(name, row)) is not None), -1)
        enabled = [n for n in range(8) if (value("macc.cbfc.enbv", row) or 0) >> n & 1]
        timers = {WHOLE_LINK: "macc.pause_time"} | {n: f"macc.cbfc.pause_time.c{n}" for n in enabled}
        rows += [(row + 1, source, n, quanta) for n, name in timers.items() if (quanta := value(name, row)) is not None]
    return pause_rows(decoded)[["frame", "source", "priority", "quanta"]].tolist(), rows
