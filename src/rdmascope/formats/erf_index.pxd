from enums.LinkType cimport LinkType
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
