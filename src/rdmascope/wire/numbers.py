"""Numbers that are needed before any header is. This imports nothing, so that commands start sooner."""

ROCE_PORT = 4791
INFINIBAND_MIRROR = 0x1123  # the EtherType of a raw packet that holds a mirrored one
MAX_PACKET_BYTES = 262_144  # libpcap's own ceiling
