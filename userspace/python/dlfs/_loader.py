# SPDX-License-Identifier: MIT
"""Epochs of shuffled batches."""

import functools
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from numpy.typing import ArrayLike

from ._ahead import Ahead
from ._batch import Batch
from ._mixture import Mixture
from ._order import Bucket, OnError, Order, Shuffle, Tail, position_in, state_of
from ._progress import Progress
from ._ranks import find_place, given_place, group_place
from ._reader import Reader
from ._view import View
from ._volume import Source


class Loader:
    """Gives one rank's batches of an epoch, and reads ahead while the caller computes.

    Each loop over it is a new epoch, even after one that stopped early. A loop that takes only
    one batch does not advance the epoch.

    batch_size: for each rank.
    shuffle: "chunk" mixes large reads, "merged" does so for each volume and group, "exact"
        permutes samples, "auto" chooses the fastest that mixes well.
    rank, world_size: by default the data-parallel ones of the trainer or of torch.distributed.
    group: a device mesh or a process group to take them from.
    tail: "pad" repeats a few samples to even out the ranks, "drop" gives only full batches,
        "uneven" gives each sample exactly once.
    window: the samples that chunk shuffling mixes at a time; by default about 16 MiB of them.
    memory_budget: bytes to read ahead into; by default 128 MiB.
    weights, draws: with a weight for each sample, an epoch is `draws` draws with replacement;
        by default as many as there are samples.
    bucket: "size" makes each batch of samples of similar size.
    on_error: "skip" leaves out damaged samples, logs each, and lists them in `batch.skipped`.
    max_skips: the most that one epoch may skip before it raises; by default 1% of the rank's
        samples, from 10 to 10,000.
    """

    def __init__(
        self,
        source: Source | Mixture,
        batch_size: int = 256,
        seed: int = 0,
        shuffle: Shuffle | bool = "auto",
        rank: int | None = None,
        world_size: int | None = None,
        tail: Tail = "pad",
        *,
        group: Any = None,
        window: int | None = None,
        memory_budget: int | None = None,
        weights: ArrayLike | None = None,
        draws: int | None = None,
        bucket: Bucket = None,
        on_error: OnError = "raise",
        max_skips: int | None = None,
    ) -> None:
        given = given_place(rank, world_size, group)
        self._follows_group = given is None
        self._order = Order(
            source,
            batch_size,
            seed=seed,
            shuffle=shuffle,
            tail=tail,
            window=window,
            memory_budget=memory_budget,
            weights=weights,
            draws=draws,
            bucket=bucket,
            on_error=on_error,
            max_skips=max_skips,
        )
        self._open_progress: Progress | None = Progress(self._order, None, given or find_place())

    @property
    def _progress(self) -> Progress:
        progress = self._open_progress
        if progress is None:
            raise ValueError("the loader is closed")
        # The group may be younger than the loader.
        place = group_place() if self._follows_group else None
        if place:
            progress.reshape(place)
        return progress

    @property
    def source(self) -> View | Mixture:
        return self._order.view

    @property
    def batch_size(self) -> int:
        return self._order.batch_size

    @property
    def rank(self) -> int:
        return self._progress.place.rank

    @property
    def world_size(self) -> int:
        return self._progress.place.world_size

    @property
    def epoch(self) -> int:
        return self.status()["epoch"]

    def status(self) -> dict[str, int]:
        """The seed, epoch, steps_done and steps_left, and counts of what was read."""
        return self._progress.cursor.status()

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        return self._order.steps(self._progress.place)

    def _steps_of_next_pass(self) -> int:
        progress = self._progress
        return self._order.cursor(progress.next_start(), progress.place).status()["steps_left"]

    def __iter__(self) -> Iterator[Batch]:
        return Pass(self, self._progress)

    def map(self, function: Callable[[Batch], Any]) -> "Mapped":
        """Iterates as the loader does, over `function(batch)`, which a thread works out ahead.

        The position counts only the results that were given. `on_error` also covers the samples
        that the function fails on.
        """
        return Mapped(self, function)

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of an epoch, unless a position within it was just loaded."""
        self._progress.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the batches given so far, as plain data."""
        return state_of(self._progress.cursor)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resumes from any rank's state, at any world size and batch size."""
        self._progress.load(position_in(state))

    def close(self) -> None:
        """Stops reading ahead. Batches that were given stay valid."""
        if self._open_progress is not None:
            self._open_progress.cursor.skip(1)  # stops a cursor that an iterator still holds
        self._open_progress = None
        if isinstance(self.source, View):
            self.source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        progress = self._progress
        return {**vars(self), "_open_progress": (progress.cursor.save(), progress.place)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        position, place = state["_open_progress"]
        self._open_progress = Progress(self._order, None, place)
        self._open_progress.load(position)


class Pass:
    """Not a generator, so that it can go on after Ctrl-C or an I/O error."""

    def __init__(self, loader: Loader, progress: Progress) -> None:
        self._loader = loader
        self._progress = progress
        self._count = progress.begin()
        self.reader = Reader(loader._order, self._count.cursor)
        weakref.finalize(self, progress.abandon, self._count)
        self._is_over = False

    def __iter__(self) -> Self:
        return self

    def _take(self) -> Any:
        return self.reader.next()

    def __next__(self) -> Any:
        if self._is_over:
            raise StopIteration
        if self._loader._open_progress is None:
            raise ValueError("the loader is closed")
        self._progress.follow(self._count)
        batch = self._take()
        if batch is None:
            self._progress.finish(self._count)
            self._is_over = True
            raise StopIteration
        return batch


class Mapped:
    """A loader's batches, through a function. Each pass is one of the loader's."""

    def __init__(self, loader: Loader, function: Callable[[Batch], Any]) -> None:
        self._loader = loader
        self._function = function

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        return MappedPass(self._loader, self._function)


class MappedPass(Pass):
    """A cursor of its own reads ahead, and the loader's only counts."""

    def __init__(self, loader: Loader, function: Callable[[Batch], Any]) -> None:
        super().__init__(loader, loader._progress)
        self._function = function
        self._place = self._progress.place
        self._ahead: Ahead | None = None

    def _take(self) -> Any:
        """The transform's outcome. After its error the pass starts again at the same batch."""
        if self._ahead is None:
            order = self._loader._order
            reader = Reader(order, order.cursor(self._count.cursor.save(), self._place))
            self._ahead = Ahead(reader, functools.partial(reader.transform, self._function))
        outcome = self._ahead.next()
        if outcome is None or outcome.exception():
            self._ahead = None
        return outcome

    def __next__(self) -> Any:
        outcome: Any = super().__next__()
        try:
            result, _ = outcome.result()
        except StopIteration as error:
            raise RuntimeError("the function raised StopIteration") from error
        self._count.cursor.skip(1)
        return result
