"""Every header that rdmascope decodes."""

from rdmascope.wire import ip, iwarp, link, opa, pause, transport, tunnel, upper
from rdmascope.wire.mad import cm, common, management

PLACES = tuple(
    place
    for module in (link, pause, ip, tunnel, transport, opa, common, cm, management, iwarp, upper)
    for place in module.PLACES
)
