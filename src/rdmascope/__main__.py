import sys

from rdmascope.cli import main

sys.exit(main())
