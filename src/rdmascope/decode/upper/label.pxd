from enums.Part cimport Part
from enums.Service cimport Service
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.decode.upper.flows cimport *
from rdmascope.decode.upper.messages cimport *
from rdmascope.decode.upper.shapes cimport *
