from rdmascope.native cimport *
from rdmascope.track.management.tables cimport *
