"""What rides on RDMA. These headers stand only where decode/upper has marked a `Part`."""

from rdmascope.wire.upper import gateways, ipoib, nvme, rpc, smb2, storage

PLACES = (*ipoib.PLACES, *nvme.PLACES, *rpc.PLACES, *storage.PLACES, *smb2.PLACES, *gateways.PLACES)
