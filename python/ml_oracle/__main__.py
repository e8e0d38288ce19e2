"""The `orc` command."""

import signal
import sys

from ._native import command


def main() -> None:
    # Python's own handler would wait until the command has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(command(["orc", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
