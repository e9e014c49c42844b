import sys

from modelnb.cli import main

sys.exit(main())
