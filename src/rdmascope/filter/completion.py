"""What may come next in a filter that is being typed."""

import re

from rdmascope.decode import catalog
from rdmascope.filter.literals import name_key

_TAIL = re.compile(
    r"(?:(?P<field>[\w.]+)(?:\s*[=!<>]=\s*|\s+(?:eq|ne)\s+|\s+in\s*\{(?:[^}]*[,\s])?))?(?P<word>[\w.]*)$"
)
_LOOKED_AT = 200


def completions(text: str) -> tuple[int, list[str]]:
    """Where the last word starts, and the field names (after a comparison, value names) that it may become."""
    tail = _TAIL.search(text, max(0, len(text) - _LOOKED_AT))
    assert tail  # every part is optional
    word = tail["word"].lower()
    if tail["field"]:
        entry = catalog.find(tail["field"])
        names = [name_key(name).upper() for _, name in entry.value_names] if entry else []
    else:
        prefix = "infiniband." if word.startswith("infiniband.") else ""
        names = [prefix + name for name in catalog.FIELDS]
    return tail.start("word"), sorted({name for name in names if name.lower().startswith(word)})
