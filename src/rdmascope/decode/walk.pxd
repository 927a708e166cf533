from enums.EtherType cimport EtherType
from enums.Fabric cimport Fabric
from enums.LinkType cimport LinkType
from enums.Note cimport Note
from enums.Status cimport Status
from enums.TunnelPort cimport TunnelPort
from enums.TunnelProtocol cimport TunnelProtocol
from rdmascope.decode.shortcut cimport walk_local, walk_plain
from rdmascope.decode.tunnels cimport inside_ip, inside_mpls, inside_udp, shim_bytes
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
