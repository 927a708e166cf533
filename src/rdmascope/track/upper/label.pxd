from rdmascope.native cimport *
from rdmascope.rows cimport *
from rdmascope.track.upper.halves cimport *
from rdmascope.track.upper.messages cimport *
from rdmascope.track.upper.shapes cimport *
