# SPDX-License-Identifier: MIT
"""The commands that come with the package."""

import os
import signal
import sys
from typing import NoReturn


def program(name: str) -> str:
    return os.path.join(os.path.dirname(__file__), "bin", name)


def main() -> NoReturn:
    """The entry point of each command: becomes the program of the same name."""
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    name = os.path.basename(sys.argv[0])
    os.execv(program(name), [name, *sys.argv[1:]])
