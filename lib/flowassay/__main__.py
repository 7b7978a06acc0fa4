import sys

from flowassay.cli import main

sys.exit(main())
