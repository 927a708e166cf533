from rdmascope.decode.shortcut cimport walk_plain
from rdmascope.decode.tunnels cimport inside_ip, inside_mpls, inside_udp, shim_bytes
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
