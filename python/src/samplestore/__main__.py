"""Runs the package's own storectl."""

import os
import sys

from samplestore._server import storectl


def main() -> None:
    os.execv(storectl(), ["storectl", *sys.argv[1:]])


if __name__ == "__main__":
    main()
