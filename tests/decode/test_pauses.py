"""The kernel that reads pause frames agrees with their declared fields."""

from pause_frames import CONTROLS, OPENINGS, both_readings


def test_every_form_cut_at_every_length():
    whole = [(link, opening + control) for link, opening in OPENINGS for control in CONTROLS]
    cut = [(link, frame[:size]) for link, frame in whole for size in range(len(frame) + 1)]
    found, expected = both_readings(*map(list, zip(*cut, strict=True)))
    assert found == expected
    assert found[0] == (19, 0x0200000000A1, -1, 0x1234)


def test_more_rows_than_frames():
    link, opening = OPENINGS[0]
    found, expected = both_readings([link] * 9, [opening + CONTROLS[1]] * 9)
    assert found == expected
    assert len(found) == 72
