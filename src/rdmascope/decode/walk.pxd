from rdmascope.decode.shortcut cimport walk_plain
from rdmascope.decode.tunnels cimport inside_ip, inside_mpls, inside_udp, shim_bytes
from rdmascope.native cimport *
from rdmascope.rows cimport *
