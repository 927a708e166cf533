"""Writes the two references that derive from the code. A test fails when they are out of date."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from rdmascope.analysis.tuning import threshold_text
from rdmascope.decode import catalog
from rdmascope.present.reference import field_type
from rdmascope.topics.listed import TOPICS

NOTICE = "<!-- Written by docs/generate.py. Edit the code, then run that. -->"

ERROR_RATES = """## How often the verdict is wrong

`python tests/adapters.py 2700` models one connection of WRITEs for each run. The round trip, timer, recovery style,
IP version, fault and capture point are drawn at random.
A third of the runs are healthy, a third lose one to seven
packets, and a third delay some by up to a third of the round trip. No run comes from hardware.

A false alarm is a warning about the fabric on a healthy run. A miss is a loss with no `packet-loss` or
`retransmit-timeout`. A false proof is a `proved` finding whose cause, place or count is wrong. `drops` loses 1 to 90%
of the packets, and `samples` keeps one in twenty, which mostly misses both the NAK and the retransmission.

| Tap | False alarms | Missed losses | False proofs |
|---|---|---|---|
| whole | 0 of 96 | 0 of 93 | 0 of 281 |
| drops | 0 of 112 | 12 of 97 | 0 of 311 |
| samples | 0 of 86 | 73 of 101 | 0 of 288 |
| hole | 0 of 103 | 2 of 86 | 1 of 273 |
| doubles | 0 of 105 | 0 of 96 | 0 of 305 |
| doubles from halfway | 0 of 101 | 0 of 87 | 0 of 290 |
| two switches | 0 of 99 | 6 of 92 | 2 of 284 |
| one way | 0 of 110 | 13 of 118 | 0 of 344 |
| rewrites ports | 0 of 109 | 0 of 122 | 0 of 324 |

The false proofs are counts that are too high: a hole in the capture that a go-back-N fills again, and two lagging
mirrors of traffic without IPv4 identifications."""


def findings() -> Iterator[str]:
    yield from (NOTICE, "# Findings", "")
    yield "`rdmascope explain CODE` prints the same. [Analysing](usage.md#findings) explains severity and confidence."
    for group, rules in ((topic.title, topic.rules) for topic in TOPICS):
        yield from ("", f"## {group}")
        for rule in rules:
            yield from ("", f"### {rule.code}", "", f"*{rule.title[0].upper()}{rule.title[1:]}.* {rule.meaning}", "")
            yield from (f"- **Traps.** {rule.traps}", f"- **Check next.** {rule.checks}")
            if rule.follows:
                yield f"- **Folded under** {', '.join(f'[{code}](#{code})' for code in rule.follows)}."
            for threshold in rule.thresholds:
                yield f"- `--set {threshold.name}={threshold_text(threshold)}`: {threshold.doc}."
    yield from ("", *ERROR_RATES.splitlines())


def fields() -> Iterator[str]:
    yield from (NOTICE, "# Fields", "")
    yield "For [filters](filters.md), `dump -e` and Python. `rdmascope fields NAME` also lists a field's value names."
    for prefix, entries in groupby(sorted(catalog.FIELDS.items()), lambda item: item[0].partition(".")[0]):
        yield from ("", f"## {prefix}", "", "| Field | Type | Meaning |", "|---|---|---|")
        yield from (f"| `{name}` | {field_type(entry)} | {entry.field.doc} |" for name, entry in entries)


PAGES = {"findings.md": findings, "fields.md": fields}

if __name__ == "__main__":
    for name, lines in PAGES.items():
        Path(__file__).with_name(name).write_text("\n".join(lines()) + "\n", encoding="utf-8")
