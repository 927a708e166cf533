"""What rides on RDMA. These headers stand only where track/upper has marked a `Part`."""

from rdmascope.wire.upper import gateways, ipoib, nvme, rpc, storage

PLACES = (*ipoib.PLACES, *nvme.PLACES, *rpc.PLACES, *storage.PLACES, *gateways.PLACES)
