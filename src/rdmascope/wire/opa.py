from rdmascope.layout import Place

PLACES: tuple[Place, ...] = ()


def vendor_opcode_words(opcode: int) -> str | None:
    """What Omni-Path calls an opcode from 0xC0 up."""
    return None
