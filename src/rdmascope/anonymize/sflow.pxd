from enums.Replaced cimport Replaced
from rdmascope.anonymize.scribe cimport Scribe
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
