"""Tells a file's format from its first bytes, never from its name."""

import re

from rdmascope.formats import pcap
from rdmascope.formats.framer import Framer

TEXT_SNIFF_BYTES = 64
_CONTROL = r"[\x00-\x08\x0e-\x1a\x1c-\x1f]"


def by_magic(head: bytes) -> Framer | None:
    """Needs only four bytes, so that a live pipe starts at once."""
    if head[:4] in pcap.MAGICS:
        return pcap.PcapFramer()
    from rdmascope.formats import pcapng

    return pcapng.PcapngFramer() if head[:4] == pcapng.MAGIC else None


def by_content(head: bytes) -> Framer | None:
    from rdmascope.formats import erf

    return erf.ErfFramer() if erf.looks_like_erf(head) else None


def text_encoding(head: bytes) -> str | None:
    """None if the bytes are not text."""
    import json

    encoding = json.detect_encoding(head)
    sample = head[:TEXT_SNIFF_BYTES].decode(encoding, "replace")
    is_guess = encoding.endswith(("-be", "-le"))  # from the zeros in the first bytes
    return None if re.search(_CONTROL, sample) or (is_guess and not sample[:4].isascii()) else encoding


def user_text(raw: bytes) -> str:
    """A small file that a person wrote, such as rules or a map of QPs."""
    import json

    return raw.decode(json.detect_encoding(raw), "replace")
