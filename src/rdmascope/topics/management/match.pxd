from enums.MadRole cimport MadRole
from rdmascope.kernel.native cimport *
from rdmascope.topics.management.tables cimport *
