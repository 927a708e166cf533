"""Reports as `compare` may be given them: real ones, with values changed or taken out."""

import json
import struct

EDIT = struct.Struct(">HB")  # which value; what it becomes
VALUES = (
    None,
    0,
    -1,
    1,
    7,
    10**9,
    10**400,
    0.5,
    1e308,
    float("nan"),
    float("inf"),
    True,
    "",
    "x",
    "\x1b[2J\n",
    "\ud800",
)
VALUES += ("error", "note", [], [None], ["x"], [1], [[]], [{}], {}, {"x": 1})


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def edited(report, edits):
    document = json.loads(report)
    places = list(_places(document))
    for place, choice in EDIT.iter_unpack(edits[: len(edits) // EDIT.size * EDIT.size]):
        holder, key = places[place % len(places)]
        if choice % 32 < len(VALUES):
            holder[key] = VALUES[choice % 32]
        elif isinstance(holder, dict):
            holder.pop(key, None)
    return json.dumps(document)


def edit_seeds():
    return [bytes([n]) + b"".join(EDIT.pack(37 * n + 101 * k, n + k) for k in range(3)) for n in range(64)]
