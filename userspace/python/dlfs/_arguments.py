# SPDX-License-Identifier: MIT
"""Types and checks for what callers pass in."""

import operator
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Integers: TypeAlias = NDArray[np.int64]
Indices: TypeAlias = Iterable[SupportsIndex] | NDArray[Any]

PATH_TYPES = (str, bytes, os.PathLike)


def expanded(path: Path) -> str:
    """The path as text, with a leading ~ replaced as a shell would."""
    return os.path.expanduser(os.fsdecode(path))


def integer(name: str, value: SupportsIndex, least: int = 0, bits: int = 32) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not least <= number < 1 << bits:
        raise ValueError(f"{name} must be at least {least} and below 2**{bits}, not {number}")
    return number


def size(name: str, value: SupportsIndex | str) -> int:
    """Bytes, or text such as "200G", as the commands take it."""
    if isinstance(value, str):
        match = re.fullmatch(r"([0-9]+)(?:([KMGT])(?:iB|B)?)?", value, re.IGNORECASE)
        if not match:
            raise ValueError(f"{name} must be a size such as '200G', not {value!r}")
        value = int(match[1]) << 10 * " KMGT".index((match[2] or " ").upper())
    return integer(name, value, least=1, bits=63)


def choice(name: str, value: str, choices: Sequence[str]) -> int:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def output_array(out: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """The memory of an array or a CPU tensor that the caller wants filled."""
    array = out.numpy() if hasattr(out, "numpy") else out
    if not isinstance(array, np.ndarray) or (array.dtype, array.shape) != (dtype, shape):
        raise ValueError(f"out must be an array or a tensor of {dtype}, with the shape {shape}")
    if not (array.flags.c_contiguous and array.flags.writeable):
        raise ValueError("out must be contiguous and writable")
    return array


def one_index(index: SupportsIndex, count: int) -> int:
    number = operator.index(index)
    if not -count <= number < count:
        raise IndexError(f"index {number} is out of range: there are {count} samples")
    return number % count


def many_indices(indices: Indices, count: int) -> Integers:
    """A new array. As in NumPy, negative indices count from the end, and booleans are a mask."""
    is_array = isinstance(indices, list) or hasattr(indices, "__array__")
    array = np.asarray(indices if is_array else list(indices))
    if array.ndim != 1:
        raise TypeError(f"indices must have one dimension, not {array.ndim}")
    if array.dtype == bool:
        if len(array) != count:
            raise IndexError(f"a mask of {len(array)} does not fit {count} samples")
        return np.flatnonzero(array)
    if not len(array):
        return np.empty(0, np.int64)
    if array.dtype.kind not in "iuO":
        raise TypeError(f"indices must be integers, not {array.dtype}")
    least = array.min()
    one_index(least, count)
    one_index(array.max(), count)
    return array.astype(np.int64) % count if least < 0 else array.astype(np.int64)
