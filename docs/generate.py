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

`python tests/adapters.py 5400 400000` models one connection of WRITEs for each of 5,400 seeds, none of which the rules
were tuned on. The round trip, timer, recovery style, IP version, fault and capture point are drawn at random. A third
of the runs are healthy, a third lose one to eight packets, and a third delay some by up to a third of the round trip.
No run has both faults, and none comes from hardware.

| Term | Means |
|---|---|
| False alarm | A warning about the fabric on a run with no loss, NAK or timeout |
| False proof | A `proved` finding whose cause or place is wrong, or whose count is too high |
| Missed loss | A loss with no `packet-loss` or `retransmit-timeout` |
| No trace | The capture holds no NAK, and no request out of order |
| `drops`, `samples` | The tap loses 1 to 90% of the packets; it keeps one in twenty |

| Tap | False alarms | False proofs | Missed losses | Misses with no trace |
|---|---|---|---|---|
| whole | 0 of 295 | 0 of 622 | 0 of 200 | 0 |
| drops | 0 of 288 | 0 of 583 | 25 of 181 | 15 |
| samples | 0 of 296 | 0 of 613 | 120 of 203 | 111 |
| hole | 0 of 268 | 0 of 607 | 7 of 215 | 7 |
| doubles | 0 of 294 | 0 of 602 | 0 of 199 | 0 |
| doubles from halfway | 0 of 281 | 0 of 557 | 0 of 166 | 0 |
| two switches | 0 of 290 | 0 of 605 | 2 of 192 | 0 |
| one way | 0 of 273 | 0 of 600 | 21 of 207 | 0 |
| rewrites ports | 0 of 286 | 0 of 611 | 0 of 202 | 0 |

Zero in 5,400 bounds a rate at about 1 in 1,800, with 95% confidence. These cases are misjudged:

- In a one-way capture with no IPv4 identifications, a selective retransmission of a packet that was lost before the
  capture point looks like a late packet. It is a `reordering` note that names both explanations.
- A late packet that draws a NAK often looks like a lost one, above all through a poor tap. It is then a `likely`
  `packet-loss`, which the table does not count as an error.
- A tap that drops half the packets, or a second mirror that lags, can make retransmissions pass for the capture's own
  duplicates."""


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
