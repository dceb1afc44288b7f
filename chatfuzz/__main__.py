"""`python -m chatfuzz`."""

import sys

from chatfuzz.cli import main

if __name__ == "__main__":
    sys.exit(main())
