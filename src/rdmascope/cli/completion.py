"""Print the script that makes a shell complete rdmascope's commands, options, field names and finding codes."""

import argparse
import importlib
import os

from rdmascope.cli import DONE, DROP_INS, build_parser
from rdmascope.errors import RdmascopeError

EXAMPLES = """
  eval "$(rdmascope completion bash)"
  rdmascope completion zsh > ~/.zfunc/_rdmascope
  rdmascope completion fish > ~/.config/fish/completions/rdmascope.fish
"""

SHELLS = ("bash", "zsh", "fish", "tcsh")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", nargs="?", choices=SHELLS, help="default: the one that $SHELL names")


def run(args: argparse.Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    shell = args.shell or os.path.basename(os.environ.get("SHELL", ""))
    if shell not in SHELLS:
        raise RdmascopeError(f"name the shell, as $SHELL does not: one of {', '.join(SHELLS)}")
    print(shellcode(["rdmascope"], shell=shell))
    return DONE


def _parser() -> argparse.ArgumentParser:
    """With the options of the command that is being typed."""
    typed = os.environ.get("COMP_LINE", "").split()[1:2]
    if not typed or typed[0] not in DROP_INS:
        return build_parser(typed)
    parser = argparse.ArgumentParser()
    importlib.import_module(f"rdmascope.cli.{typed[0]}").configure(parser.add_subparsers().add_parser(typed[0]))
    return parser


def complete() -> None:
    """Answers the shell, and exits."""
    from argcomplete import autocomplete
    from argcomplete.completers import FilesCompleter

    def values(prefix: str, action: argparse.Action, **context: object) -> list[str]:
        if action.metavar in ("FIELD", "FILTER", "PATTERN"):
            from rdmascope.filter.completion import completions

            start, words = completions(prefix)
            return [prefix[:start] + word for word in words]
        if action.metavar == "CODE":
            from rdmascope.analysis.judging import RULES
            from rdmascope.present import glossary

            return [*RULES, *glossary.names()]
        return list(FilesCompleter()(prefix, action=action, **context))

    autocomplete(_parser(), always_complete_options=False, default_completer=values)  # type: ignore[arg-type]
