# SPDX-License-Identifier: MIT
from libtest import (  # noqa: F401
    backend,
    copy_members,
    dataset,
    even,
    faulty,
    large,
    lib,
    mirrored,
    mixed,
)
