"""Writes the two references that derive from the code. A test fails when they are out of date."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from rdmascope.analysis.tuning import threshold_text
from rdmascope.decode import catalog
from rdmascope.present.reference import field_type
from rdmascope.topics.listed import TOPICS

NOTICE = "<!-- Written by docs/generate.py. Edit the code, then run that. -->"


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
