"""The graphmill command."""

import os
import signal
import sys

from graphmill import _native


def main() -> int:
    # Python's own handlers would run only once the command has ended.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    return _native.run_command([b"graphmill", *map(os.fsencode, sys.argv[1:])])


if __name__ == "__main__":
    sys.exit(main())
