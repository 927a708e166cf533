from enums.Outcome cimport Outcome
from rdmascope.kernel.native cimport *
from rdmascope.topics.management.tables cimport *
