from enums.Part cimport Part
from enums.Service cimport Service
from rdmascope.anonymize.scribe cimport Scribe
from rdmascope.decode.upper.flows cimport SEND, traits
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
