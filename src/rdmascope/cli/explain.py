"""Explain a finding: what it means, what looks like it, what to check, and its thresholds."""

import argparse
import difflib
from collections.abc import Iterator

from rdmascope.analysis.judging import RULES
from rdmascope.analysis.tuning import threshold_text
from rdmascope.cli import DONE
from rdmascope.errors import RdmascopeError
from rdmascope.facts.finding import Rule
from rdmascope.present.columns import aligned
from rdmascope.present.terminal import Terminal
from rdmascope.topics.listed import TOPICS

EXAMPLES = """
  rdmascope explain packet-loss
  rdmascope explain
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("code", nargs="?", metavar="CODE", help="a finding's code; without one, all are listed")


def run(args: argparse.Namespace) -> int:
    terminal = Terminal.of_stdout()
    if args.code is None:
        for group, rules in ((topic.title, topic.rules) for topic in TOPICS):
            print(
                terminal.styled(group, "bold"),
                *aligned([(" ", rule.code.ljust(24), rule.title) for rule in rules]),
                sep="\n",
            )
        return DONE
    code = args.code.strip().lower().replace("_", "-")
    if code not in RULES:
        nearest = [known for known in RULES if code in known] or difflib.get_close_matches(code, RULES)
        hint = f"try {', '.join(nearest)}" if nearest else "`rdmascope explain` lists them"
        raise RdmascopeError(f"no finding has the code {args.code!r}; {hint}")
    print(*_lines(RULES[code], terminal), sep="\n")
    return DONE


def _lines(rule: Rule, terminal: Terminal) -> Iterator[str]:
    yield terminal.styled(f"{rule.code}: {rule.title}", "bold")
    sections = {"Meaning": rule.meaning, "Traps": rule.traps, "Check next": rule.checks}
    if rule.follows:
        sections["May follow from"] = ", ".join(rule.follows)
    for heading, text in sections.items():
        yield from ("", heading, *terminal.wrapped(text, "  "))
    if rule.thresholds:
        yield from ("", "Thresholds")
    for threshold in rule.thresholds:
        yield from terminal.wrapped(threshold.doc, f"  --set {threshold.name}={threshold_text(threshold)}  ")
