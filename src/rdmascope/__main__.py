import sys

from rdmascope.cli import program

sys.exit(program())
