"""How far the captures' clocks are apart, from packets that two of them hold. Only the drawing needs it."""

from collections import defaultdict
from statistics import median_low

from rdmascope.runs.job.tap import Tap

LEAST_SHARED = 2


def offsets_of(taps: list[Tap]) -> dict[str, int]:
    """By file, what to add to get the first one's time. Captures that share no packet with it, or with one that does,
    are left out. A packet's time in flight stays in as an error."""
    seen = defaultdict(list)
    for tap in taps:
        for mark, time_ns in tap.landmarks.T.tolist():
            seen[mark].append((tap.file, time_ns))
    differences: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for sightings in seen.values():
        if len(sightings) == 2:  # more would be different packets with one QPN and PSN
            for (file, time_ns), (other, other_ns) in (sightings, sightings[::-1]):
                differences[file][other].append(time_ns - other_ns)
    offsets, reached = {taps[0].file: 0}, [taps[0].file]
    for file in reached:
        for other, ahead in sorted(differences[file].items(), key=lambda item: -len(item[1])):
            if other not in offsets and len(ahead) >= LEAST_SHARED:
                offsets[other] = offsets[file] + median_low(ahead)
                reached.append(other)
    return offsets
