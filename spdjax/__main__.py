"""`python -m spdjax` is the `spdjax` command."""

import sys

from spdjax.cli import main

if __name__ == "__main__":
    sys.exit(main())
