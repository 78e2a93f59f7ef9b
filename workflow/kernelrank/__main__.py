import sys

from kernelrank.cli import main

sys.exit(main())
