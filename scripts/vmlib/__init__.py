# SPDX-License-Identifier: MIT
"""The parts of scripts/vm."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class VmError(Exception):
    """The guest could not run, or its kernel misbehaved."""
