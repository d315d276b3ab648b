import sys

from melmill.cli import main

sys.exit(main())
