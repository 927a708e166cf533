"""iWARP between two hosts, whose offloads cut and join segments as they please."""

import json
import random
from collections import Counter

import pytest

import packets as p
from export import iwarp_streams as iwarp
from support import SHARED

RUNS = sorted(SHARED.glob("captures/iwarp/*.a.pcap*"))  # the project keeps only one tap of each run


@pytest.mark.parametrize("path", RUNS, ids=lambda path: path.name)
def test_it_finds_what_the_wire_did(cli, path):
    truth = path.with_name(path.name.partition(".")[0] + ".truth.json")
    injected = json.loads(truth.read_text())["wire"]["injected"]
    found = cli("correlate", path, path.with_name(path.name.replace(".a.", ".b.")), "--json").json
    dropped = [(one["seq"], one["length"]) for one in injected if one["action"] == "drop"]
    assert sorted((one["psn"], one["tcp_bytes"]) for one in found["lost"]) == sorted(dropped)
    actions = Counter(one["action"] for one in injected)
    assert (found["totals"]["duplicated"], found["totals"]["reordered"]) == (actions["duplicate"], actions["reorder"])
    assert [tap["missed"] for tap in found["taps"]] == [0, 0]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("fault", ["lost", "missed", "doubled"])
def test_bytes_are_compared_whatever_the_segments(cli, tmp_path, seed, fault):
    """The sender's tap sees each burst whole, and the receiver's in pieces. One piece of every third is absent."""
    rng, burst = random.Random(seed), iwarp.write(bytes(4000))
    first, absent = rng.choice([1000, 2**32 - 5 * len(burst) - 77]), []
    request, reply = iwarp.opening(first)
    near, far = [(0, request), (11_000, reply)], [(5000, request), (6000, reply)]
    for turn in range(1, 13):
        time, seq, pieces = turn * 10**6, first + (turn - 1) * len(burst), list(iwarp.cuts(rng, len(burst), 1400))
        near.append((time, iwarp.segment(seq, 20, burst, clock=turn)))
        if turn % 3 == 0:
            start, end = pieces.pop(rng.randrange(len(pieces)))
            absent.append(((seq + start) % 2**32, end - start))
            if fault != "missed":
                again = iwarp.segment(seq + start, 20, burst[start:end], clock=turn + seed % 2)
                near.append((time + 200_000, again))
                far.append((time + 205_000, again))
        far += [(time + 5000 + a, iwarp.segment(seq + a, 20, burst[a:b], clock=turn)) for a, b in pieces]
        ack = iwarp.segment(20, seq + len(burst), back=True, clock=turn)
        far.append((time + 300_000, ack))
        near.append((time + 305_000, ack))
    if fault == "doubled":
        near += [(time + 1, raw) for time, raw in near]
    for name, rows in (("a", near), ("b", far)):
        (tmp_path / name).write_bytes(p.pcap(sorted(rows)))
    found = cli("correlate", tmp_path / "a", tmp_path / "b", "--json").json
    lost = [(one["psn"], one["tcp_bytes"], one["confidence"]) for one in found["lost"]]
    assert lost == ([] if fault == "missed" else [(*one, "proved") for one in absent])
    assert [tap["missed"] for tap in found["taps"]] == [0, 4 * (fault == "missed")]
    assert (found["totals"]["reordered"], found["totals"]["duplicated"]) == (0, 0)
