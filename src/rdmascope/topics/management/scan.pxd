from enums.MadRole cimport MadRole
from enums.Family cimport Family
from rdmascope.identify.table cimport family_of, host_word
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.topics.management.tables cimport *
