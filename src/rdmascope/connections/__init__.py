"""The list of transports, and the numbering of their connections."""

from collections.abc import Callable

from rdmascope.facts.followed import Follower
from rdmascope.facts.rows import SERIALS_EACH
from rdmascope.facts.settings import Settings
from rdmascope.transports.bth.follower import BthFollower
from rdmascope.transports.iwarp.follower import IwarpFollower
from rdmascope.transports.sflow.follower import SflowFollower

TRANSPORTS: tuple[Callable[[Settings, int], Follower], ...] = (BthFollower, IwarpFollower, SflowFollower)


def followers(settings: Settings) -> list[Follower]:
    return [transport(settings, number * SERIALS_EACH) for number, transport in enumerate(TRANSPORTS)]
