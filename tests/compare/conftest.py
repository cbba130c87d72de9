# SPDX-License-Identifier: MIT
import sys

import pytest


@pytest.fixture(scope="session")
def compare(run, root_dir):
    """Runs what `make compare` runs."""
    paths = {"PYTHONPATH": f"{root_dir}/userspace/bench:{root_dir}/scripts/demo"}

    def compare(*arguments, **keywords):
        return run(sys.executable, "-m", "compare", *arguments, env=paths, timeout=580, **keywords)

    return compare
