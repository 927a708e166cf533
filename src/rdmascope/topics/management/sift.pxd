from enums.Subject cimport Subject
from rdmascope.kernel.native cimport *
from rdmascope.topics.management.tables cimport *
