from enums.Check cimport Check
from enums.Mpa cimport Mpa
from enums.PduKind cimport PduKind
from enums.Rdmap cimport Rdmap
from rdmascope.anonymize.scribe cimport Scribe
from rdmascope.decode.iwarp.rows cimport *
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
