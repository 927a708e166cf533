from rdmascope.decode.shortcut cimport walk_plain
from rdmascope.native cimport *
from rdmascope.rows cimport *
