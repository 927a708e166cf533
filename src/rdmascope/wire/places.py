"""Every header that rdmascope decodes."""

from rdmascope.wire import ip, iwarp, link, opa, pause, transport, tunnel
from rdmascope.wire.mad import cm, common, management
from rdmascope.wire.upper import gateways, ipoib, nvme, rpc, smb2, storage

_UPPER = (ipoib, nvme, rpc, storage, smb2, gateways)
PLACES = tuple(
    place
    for module in (link, pause, ip, tunnel, transport, opa, common, cm, management, iwarp, *_UPPER)
    for place in module.PLACES
)
