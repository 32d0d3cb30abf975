import sys

from echocast._cli.arguments import main

sys.exit(main())
