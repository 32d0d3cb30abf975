import sys

from echocast.cli import main

sys.exit(main())
