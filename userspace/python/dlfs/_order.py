# SPDX-License-Identifier: MIT
"""The inputs of an order, and positions in it. A position is the library's line of text."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arguments import choice, integer
from ._heap import expect_large_batches
from ._mixture import Mixture
from ._ranks import ALONE, Place
from ._view import View
from ._volume import Source, view_of

Shuffle: TypeAlias = Literal["auto", "exact", "chunk", "none", "merged"]
Tail: TypeAlias = Literal["pad", "drop", "uneven"]
OnError: TypeAlias = Literal["raise", "skip"]
Bucket: TypeAlias = Literal["size"] | None

# In the order of the library's enums.
SHUFFLES = ("auto", "exact", "chunk", "none", "merged")
TAILS = ("pad", "drop", "uneven")
ON_ERRORS = ("raise", "skip")

NO_LIMIT = 2**64 - 1
DEFAULT_BUDGET_BYTES = 128 << 20
LEAST_BUDGET_BYTES = 1 << 20
LEAST_WORKER_BUDGET_BYTES = 16 << 20


class OrderOptions(TypedDict, total=False):
    """The keywords that dlfs.Loader describes, for classes that only pass them on."""

    seed: int
    shuffle: Shuffle | bool
    tail: Tail
    window: int | None
    memory_budget: int | None
    weights: ArrayLike | None
    draws: int | None
    bucket: Bucket
    on_error: OnError
    max_skips: int | None


class Order:
    """Opens cursors. It never changes, and pickles."""

    def __init__(
        self,
        source: Source | Mixture,
        batch_size: int,
        *,
        seed: int = 0,
        shuffle: Shuffle | bool = "auto",
        tail: Tail = "pad",
        window: int | None = None,
        memory_budget: int | None = None,
        weights: ArrayLike | None = None,
        draws: int | None = None,
        bucket: Bucket = None,
        on_error: OnError = "raise",
        max_skips: int | None = None,
    ) -> None:
        if isinstance(shuffle, bool):
            shuffle = "auto" if shuffle else "none"
        if draws is not None and weights is None:
            raise ValueError("draws needs weights")
        if bucket not in (None, "size"):
            raise ValueError(f"bucket must be None or 'size', not {bucket!r}")
        if weights is not None and isinstance(source, Mixture):
            raise ValueError("a mixture has its own weights, one for each source")
        self.skips_errors, max_skips = check_skips(on_error, max_skips)
        self.batch_size = integer("batch_size", batch_size, 1)
        self._options = {
            "batch_size": self.batch_size,
            "seed": integer("seed", seed, bits=64),
            "shuffle": choice("shuffle", shuffle, SHUFFLES),
            "tail": choice("tail", tail, TAILS),
            "window": 0 if window is None else integer("window", window, 1),
            "bucket": int(bucket is not None),
            "on_error": int(self.skips_errors),
            "max_skips": max_skips or 0,
        }
        self._budget = DEFAULT_BUDGET_BYTES
        if memory_budget is not None:
            self._budget = integer("memory_budget", memory_budget, 1, bits=64)
        self._weights = None if weights is None else np.array(weights, np.float64)
        self._draws = 0 if draws is None else integer("draws", draws, 1, bits=64)
        self.view: View | Mixture = source if isinstance(source, Mixture) else view_of(source)
        views = self.view.sources if isinstance(self.view, Mixture) else [self.view]
        for view in views:
            view._refuse_mixed_splits()
        # With less than the default, token windows would read each 64 KiB piece several times.
        self._least_worker_budget = LEAST_WORKER_BUDGET_BYTES
        if memory_budget is None and any(view._subset.has_windows for view in views):
            self._least_worker_budget = DEFAULT_BUDGET_BYTES

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_selection"}

    @cached_property
    def _selection(self) -> _native.Selection:
        if isinstance(self.view, Mixture):
            return self.view._selection
        subset = self.view._subset
        if self._weights is None:
            return subset.selection
        return subset.weighted(self._weights, self._draws)

    def cursor(
        self, position: str | None = None, place: Place = ALONE, worker: int = 0, workers: int = 1
    ) -> _native.Cursor:
        """It costs next to nothing until it reads. A rank's workers share the rank's budget."""
        expect_large_batches()
        cursor = _native.Cursor(
            self._selection,
            memory_budget=max(
                self._budget // workers, min(self._budget, self._least_worker_budget)
            ),
            rank=place.rank,
            world_size=place.world_size,
            worker=worker,
            workers=workers,
            **self._options,
        )
        if position is not None:
            cursor.restore(position)
        return cursor

    def sampling_cursor(self, seed: int) -> _native.Cursor:
        """A cursor that gives random samples one at a time, and reads little ahead."""
        options = {
            "batch_size": 1,
            "seed": seed,
            "shuffle": SHUFFLES.index("exact"),
            "tail": 0,
            "bucket": 0,
            "max_skips": NO_LIMIT,
        }
        return _native.Cursor(
            self._selection,
            memory_budget=LEAST_BUDGET_BYTES,
            rank=0,
            world_size=1,
            worker=0,
            workers=1,
            **self._options | options,
        )

    def steps(self, place: Place) -> int:
        """A rank's batches in a whole epoch."""
        return self.cursor(place=place).status()["steps_left"]

    def epoch_of(self, position: str) -> int:
        return self.cursor(position).status()["epoch"]

    def start_of(self, epoch: int, like: str) -> str:
        """The start of an epoch, with the seed and shuffle of the position `like`."""
        cursor = self.cursor(like)
        cursor.set_sequence(cursor.status()["seed"], integer("epoch", epoch, bits=64))
        return cursor.save()

    def after(self, position: str) -> str:
        return self.start_of(self.epoch_of(position) + 1, position)


def check_skips(on_error: OnError, max_skips: int | None) -> tuple[bool, int | None]:
    """Whether bad samples are skipped, and how many."""
    skips_errors = bool(choice("on_error", on_error, ON_ERRORS))
    if max_skips is not None and not skips_errors:
        raise ValueError('max_skips needs on_error="skip"')
    return skips_errors, None if max_skips is None else integer("max_skips", max_skips, 1, bits=64)


def state_of(cursor: _native.Cursor) -> dict[str, Any]:
    status = cursor.status()
    return {"epoch": status["epoch"], "step": status["steps_done"], "position": cursor.save()}


def position_in(state: Mapping[str, Any]) -> str:
    position = state.get("position") if isinstance(state, Mapping) else None
    if not isinstance(position, str):
        raise ValueError("not the state_dict() of a DLFS loader")
    return position
