"""What a command's options need to know of packets. This imports nothing, so that a capture starts without NumPy."""

ROCE_PORT = 4791
MAX_PACKET_BYTES = 262_144  # libpcap's own ceiling
