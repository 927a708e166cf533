"""The text in which perftest and the pingpong examples name their QPs over TCP. The analysis pairs QPs by it."""

import re

import numpy as np

from rdmascope.anonymize.pseudonyms import Pseudonyms, Replaced
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded

# The LID, the QPN and the PSN; then perftest's key and addresses; then the GID.
_TEXT = re.compile(
    rb"(?P<queue>[0-9a-f]{4}:(?:[0-9a-f]{4}:)?[0-9a-f]{6}:[0-9a-f]{6})"
    rb"(?:(?P<memory>:[0-9a-f]{8}:(?:[0-9a-f]{16}:){1,2}|:)(?P<gid>(?:[0-9a-f]{2}:){16}|[0-9a-f]{32}))?"
)


def _rewritten(text: re.Match[bytes], pseudonyms: Pseudonyms) -> bytes:
    if not text["gid"]:
        return text["queue"]
    gid = pseudonyms.of(Replaced.GID, bytes.fromhex(text["gid"].decode().replace(":", "")))
    written = f"{gid.hex(':')}:" if b":" in text["gid"] else gid.hex()
    return text["queue"] + re.sub(rb"[^:]", b"0", text["memory"]) + written.encode()


def copy_handshakes(decoded: Decoded, copy: Batch, pseudonyms: Pseudonyms) -> None:
    batch, tcp = decoded.batch, decoded.layers["tcp"]
    rows = np.flatnonzero((tcp >= 0) & (tcp + 20 <= batch.frames["captured"]))
    starts = tcp[rows] + 4 * (batch.data[decoded.offsets[rows] + tcp[rows] + 12] >> 4).astype(np.int64)
    fits = (starts >= tcp[rows] + 20) & (starts + 18 <= batch.frames["captured"][rows])
    rows, starts = rows[fits], starts[fits]
    likely = batch.data[decoded.offsets[rows] + starts + 4] == ord(":")
    for row, start in zip(rows[likely].tolist(), starts[likely].tolist(), strict=True):
        if text := _TEXT.match(batch.packet(row), start):
            new, at = _rewritten(text, pseudonyms), copy.frames["offset"][row] + start
            copy.data[at : at + len(new)] = np.frombuffer(new, np.uint8)
