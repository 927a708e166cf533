"""The upper protocols, and the parts that their packets hold."""

from enum import IntEnum, auto


class Service(IntEnum):
    NONE = 0
    NVME = 1
    RPC = 2
    SMB_DIRECT = 3
    ISER = 4
    SRP = 5
    SDP = 6
    IPOIB = 7  # this one and those after it carry other networks, and do not run on RoCE
    EOIB = 8
    FCOIB = 9

    @property
    def word(self) -> str:
        """As JSON and --decode-as spell it."""
        return self.name.lower().replace("_", "-")


PROTOCOL_WORDS = ", ".join(service.word for service in Service)
SERVICE_TITLES = {
    Service.NVME: "NVMe-oF",
    Service.RPC: "RPC over RDMA",
    Service.SMB_DIRECT: "SMB Direct",
    Service.ISER: "iSER",
    Service.SRP: "SRP",
    Service.SDP: "SDP",
    Service.IPOIB: "IPoIB",
    Service.EOIB: "EoIB",
    Service.FCOIB: "FCoIB",
}


class Part(IntEnum):
    """A member's name is an anchor that a `Place` may have as its parent."""

    NONE = 0
    # What opens a payload, or a CM message's private data.
    NVME_REQUEST = auto()
    NVME_ACCEPT = auto()
    NVME_REJECT = auto()
    NVME_ADMIN = auto()
    NVME_IO = auto()
    NVME_FABRICS = auto()
    NVME_COMPLETION = auto()
    RPC_PRIVATE = auto()
    RPC_TRANSPORT = auto()
    SMB_REQUEST = auto()
    SMB_RESPONSE = auto()
    SMB_DATA = auto()
    ISER = auto()
    SRP = auto()
    SDP = auto()
    IPOIB = auto()
    EOIB = auto()
    FCOIB = auto()
    # What follows that.
    RPC_CALL = auto()
    RPC_REPLY = auto()
    IPV4 = auto()
    IPV6 = auto()
    ARP = auto()
    SMB2 = auto()
    # And what follows that in turn.
    RPC_ACCEPTED = auto()
    NFS4_OPERATION = auto()
    TCP = auto()
    UDP = auto()


# The Part that opens every message of a Service, where there is only one.
OPENING_PARTS = bytes(
    Part.RPC_TRANSPORT if one == Service.RPC else Part.__members__.get(one.name, 0) for one in Service
)
