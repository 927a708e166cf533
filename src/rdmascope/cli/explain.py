"""Explain a finding, a completion status, a vendor error, a CM reject reason, a NAK or a counter."""

import argparse
import difflib
from collections.abc import Iterator, Sequence

from rdmascope.analysis.judging import RULES, THRESHOLDS
from rdmascope.analysis.tuning import threshold_text
from rdmascope.cli import DONE
from rdmascope.errors import RdmascopeError
from rdmascope.facts.finding import Rule
from rdmascope.present import glossary
from rdmascope.present.fitting import aligned
from rdmascope.present.terminal import Terminal
from rdmascope.topics.listed import TOPICS

EXAMPLES = """
  rdmascope explain packet-loss
  rdmascope explain 12
  rdmascope explain IBV_WC_RETRY_EXC_ERR
  rdmascope explain vendor err 129
  rdmascope explain reject 8
  rdmascope explain out_of_sequence
  rdmascope explain
"""


def configure(parser: argparse.ArgumentParser) -> None:
    help_text = "a finding's code, a number, a name, or a line of a log in quotes; without one, all codes are listed"
    parser.add_argument("words", nargs="*", metavar="CODE", help=help_text)


def run(args: argparse.Namespace) -> int:
    terminal = Terminal.of_stdout()
    if not args.words:
        for group, rules in ((topic.title, topic.rules) for topic in TOPICS):
            print(
                terminal.styled(group, "bold"),
                *aligned([(" ", rule.code.ljust(24), rule.title) for rule in rules]),
                sep="\n",
            )
        return DONE
    text = " ".join(args.words).strip()
    code = "-".join(text.lower().replace("_", " ").split())
    if text in THRESHOLDS:
        code = next(rule.code for rule in RULES.values() if THRESHOLDS[text] in rule.thresholds)
    if code in RULES:
        print(*_lines(RULES[code], terminal), sep="\n")
    elif terms := glossary.look_up(text):
        print(*_term_lines(terms, terminal), sep="\n")
    else:
        raise RdmascopeError(f"no finding, status, reject reason or counter is known as {text[:80]!r}; {_hint(code)}")
    return DONE


def _hint(code: str) -> str:
    known = {name.lower().replace("_", "-"): name for name in (*RULES, *glossary.names())}
    nearest = [name for name in known if code in name] or difflib.get_close_matches(code[:80], known)
    return (
        f"try {', '.join(known[name] for name in nearest[:6])}" if nearest else "`rdmascope explain` lists the findings"
    )


def _term_lines(terms: Sequence[glossary.Term], terminal: Terminal) -> Iterator[str]:
    """What has been said of one term is not said again of the next."""
    for at, term in enumerate(terms):
        yield from [""] * bool(at) + [terminal.styled(line, "bold") for line in terminal.wrapped(term.title)]
        said = next((earlier.meaning for earlier in terms[:at] if term.meaning.startswith(earlier.meaning)), "")
        yield from terminal.wrapped(term.meaning.removeprefix(said).strip(), "  ")
        if term.code in RULES and all(term.code != earlier.code for earlier in terms[:at]):
            yield from terminal.wrapped(RULES[term.code].checks, "  Check next: ")
            yield f"  More:       rdmascope explain {term.code}"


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
