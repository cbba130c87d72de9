# SPDX-License-Identifier: MIT
from libtest import backend, dataset, faulty, large, lib, mirrored, mixed  # noqa: F401
