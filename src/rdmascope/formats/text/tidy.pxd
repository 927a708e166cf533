from enums.EtherType cimport EtherType
from enums.LinkType cimport LinkType
from enums.Stamp cimport Stamp
from enums.Tidy cimport Tidy
from rdmascope.kernel.native cimport *
