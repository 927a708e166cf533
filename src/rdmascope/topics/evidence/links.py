"""Links that went down or run slowly."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rdmascope.facts.ports import Link

if TYPE_CHECKING:
    from rdmascope.topics.evidence.readers.fabric import Fabric

USUAL_SHARE = 0.75


def links_over_time(listings: Sequence["Fabric"]) -> Iterator[Link]:
    """The links of several listings in time order, as each was last seen."""
    links: dict[frozenset[object], Link] = {}
    for listing in listings:
        for key, link in links.items():
            if key not in listing.links and any(
                end.guid in listing.nodes or end.lid in listing.nodes for end in link.ends
            ):
                links[key] = replace(link, went_down=True)
        for key, link in listing.links.items():
            was = links.get(key, link)
            could_be = link.could_be or (was.rate if 0 < link.gbps < was.gbps else "")
            links[key] = replace(link, could_be=could_be, went_down=was.went_down)
    yield from links.values()


def below_peers(links: Sequence[Link]) -> Iterator[tuple[Link, str]]:
    """Each that is slower than most of its kind (between switches, or to a host), with the rate of those."""
    kinds = defaultdict(list)
    for link in links:
        if link.gbps and not link.went_down:
            kinds[link.between_switches].append(link)
    for peers in kinds.values():
        rate, count = Counter(link.rate for link in peers).most_common(1)[0]
        usual = next(link.gbps for link in peers if link.rate == rate)
        if count >= USUAL_SHARE * len(peers):
            yield from ((link, rate) for link in peers if link.gbps < usual and not link.could_be)
