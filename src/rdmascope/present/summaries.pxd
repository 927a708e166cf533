from enums.Check cimport Check
from enums.Fabric cimport Fabric
from enums.Role cimport Role
from enums.Status cimport Status
from rdmascope.kernel.native cimport *
from rdmascope.present.glyphs cimport *
from rdmascope.kernel.rows cimport *
