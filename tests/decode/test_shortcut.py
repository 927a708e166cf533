"""The walk's shortcut for plain RoCE v2 must find what the full walk finds."""

from hypothesis import given
from hypothesis import strategies as st

from builders import varied_frames
from rdmascope.batch import Batch, LinkType
from rdmascope.decode.decoded import Decoded

FRAMES = varied_frames()
edits = st.lists(st.tuples(st.integers(12, 80), st.sampled_from([0, 1, 4, 0x11, 0x30, 0x46, 0x64, 0xFF])), max_size=2)
packets = st.tuples(st.sampled_from(FRAMES), edits, st.integers(0, 130), st.integers(0, 130))


@given(st.lists(packets, min_size=1, max_size=12))
def test_the_shortcut_agrees_with_the_full_walk(chosen):
    captured, wire = [], []
    for frame, changes, snap, trim in chosen:
        raw = bytearray(frame)
        for at, value in changes:
            raw[at : at + 1] = [value]
        wire.append(len(raw) - trim if trim < 8 else len(raw))
        captured.append(bytes(raw[: min(wire[-1], snap if snap > 40 else len(raw))]))
    captured, wire = [*captured, *FRAMES, bytes(80)], [*wire, *map(len, FRAMES), 80]

    # Ethernet from an ERF record is decoded alike, but never by the shortcut.
    short, full = (Decoded(Batch.of(captured, link, wire=wire)) for link in (LinkType.ETHERNET, LinkType.ERF_ETHERNET))
    assert short.layers.tolist() == full.layers.tolist()
    assert (short.opcodes.tolist(), short.notes.tolist()) == (full.opcodes.tolist(), full.notes.tolist())
    assert short.contents == full.contents
