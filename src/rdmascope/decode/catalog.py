"""Every field by its full name, and what a name that a user types means."""

from collections import defaultdict
from dataclasses import dataclass, replace

from rdmascope.decode.labels import INFINIBAND_ONLY
from rdmascope.deferred import Deferred
from rdmascope.errors import RdmascopeError
from rdmascope.kernel.rows import LAYERS
from rdmascope.layout import Field, Header, Kind, Place


@dataclass(slots=True, eq=False)
class Entry:
    """One name. It reads from every source that a packet has; an entry without sources is computed (computed.py)."""

    name: str
    field: Field
    sources: list[tuple[Header, Field]]
    omni_path_only: bool = False

    @property
    def kind(self) -> Kind:
        return self.field.kind

    @property
    def bits(self) -> int:
        members = [member for _, member in self.sources] or [self.field]
        return max(member.bits + (member.high.bits if member.high else 0) for member in members)

    @property
    def gathers(self) -> bool:
        """Whether it joins several fields of one header, as ip.addr does, and so has several values a packet."""
        return len({header for header, _ in self.sources}) < len(self.sources)

    @property
    def repeats(self) -> bool:
        """Whether any packet may give it more than one value."""
        if self.name == "iwarp_mpa.crc.status":
            return True
        return self.gathers or any(member.count > 1 or _repeats(header) for header, member in self.sources)

    @property
    def value_names(self) -> list[tuple[int, str]]:
        members = [member for _, member in self.sources] or [self.field]
        return list(dict.fromkeys(pair for member in members for pair in (member.names or {}).items()))


def _places_by_header() -> dict[Header, list[Place]]:
    from rdmascope.wire.places import PLACES

    places: dict[Header, list[Place]] = defaultdict(list)
    for place in PLACES:
        places[place.header].append(place)
    return places


# An analysis of plain RoCE reads no field by its name, and so loads few of the headers.
PLACES_OF = Deferred(_places_by_header)


def _repeats(header: Header) -> bool:
    from rdmascope.wire import iwarp
    from rdmascope.wire.mad.administration import RECORD_SLOT

    return any(
        place.repeat
        or place.parent in (RECORD_SLOT, iwarp.FPDU_AT, iwarp.CRC_AT)
        or (isinstance(place.parent, Header) and _repeats(place.parent))
        for place in PLACES_OF[header]
    )


def upper_anchors(entry: Entry) -> set[str]:
    """The anchors that only labels give (labels.py) and that an entry reads from."""
    from rdmascope.wire import iwarp

    if not entry.sources:
        return {entry.name} if entry.field.name.startswith(("rdma.protocol", "rpcordma.")) else set()
    anchors = set().union(*(_anchors(header) for header, _ in entry.sources))
    return anchors - {"frame", *(LAYERS.names or ()), *iwarp.ANCHORS}


def needs_streams(entry: Entry) -> bool:
    """Whether its values depend on which TCP is iWARP."""
    return entry.name.startswith(("iwarp_", "rdma")) or not upper_anchors(entry) <= INFINIBAND_ONLY


def _anchors(header: Header | str) -> set[str]:
    if isinstance(header, str):
        return {header}
    return set().union(*(_anchors(place.parent) for place in PLACES_OF[header]))


def _declared() -> dict[str, Entry]:
    from rdmascope.decode.computed import COMPUTED_FIELDS

    entries = {member.name: Entry(member.name, member, []) for member in COMPUTED_FIELDS}
    aliased = []
    for header in PLACES_OF:
        for member in header.named.values():
            name = f"{header.name}.{member.name}"
            entries.setdefault(name, Entry(name, member, [])).sources.append((header, member))
            aliased += [(alias, header, member) for alias in member.aliases]
            if header.alias:
                aliased.append((f"{header.alias}.{member.name}", header, member))
    for alias, header, member in aliased:
        entries.setdefault(alias, Entry(alias, member, [])).sources.append((header, member))
    taken = set(entries)
    for header in PLACES_OF:
        whole = Field("", 0, header.size * 8, header.title, Kind.BYTES)
        for name in (header.name, header.alias):
            if name and name not in taken:
                entries.setdefault(name, Entry(name, whole, [])).sources.append((header, whole))
    return entries


FIELDS = Deferred(_declared)
_WHOLE_FAMILIES = {
    "infiniband": "rdma",
    "iwarp_ddp_rdmap": "iwarp_ddp",
    "nvme": "nvme.cid",
    "infiniband_sdp": "infiniband_sdp.bsdh",
}


def find(name: str) -> Entry | None:
    name = name.lower()
    name = _WHOLE_FAMILIES.get(name, name).removeprefix("infiniband.")
    if name in FIELDS:
        return FIELDS[name]
    general = "rdma" if name == "opa" else name.removeprefix("opa.")
    return replace(FIELDS[general], name=name, omni_path_only=True) if general in FIELDS else None


def unknown(name: str) -> str:
    """The message for a name that `find` does not know."""
    import difflib

    bare = name.lower().removeprefix("infiniband.")[:80]
    nearest = [known for known in FIELDS if known.endswith(f".{bare}")] + difflib.get_close_matches(bare, FIELDS, 3)
    hint = f"the nearest are {', '.join(list(dict.fromkeys(nearest))[:4])}" if nearest else "see `rdmascope fields`"
    return f"no field is named {name[:80]!r}; {hint}"


def resolve(name: str) -> Entry:
    if entry := find(name):
        return entry
    raise RdmascopeError(unknown(name))
