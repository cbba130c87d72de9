# SPDX-License-Identifier: MIT
"""A DataLoader that knows how far the training loop has got."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch.utils.data

from .._order import position_in, state_of
from .._progress import Progress
from ._iterable import IterableDataset


class DataLoader(torch.utils.data.DataLoader):
    """Counts the batches that it has given, not those which its workers have read ahead.

    So any one rank's state_dict() resumes the job at any world size, worker count and batch size.
    It takes the stock DataLoader's keywords; batching and shuffling belong to the data set.
    """

    dataset: IterableDataset

    # Accelerate then leaves the sharing to us, and keeps our state in its checkpoints.
    _is_accelerate_prepared = True
    use_stateful_dataloader = True

    def __init__(
        self, dataset: IterableDataset, batch_size: int | None = None, **options: Any
    ) -> None:
        if not isinstance(dataset, IterableDataset):
            raise TypeError(
                f"expected a dlfs.torch.IterableDataset, not {type(dataset).__name__}:"
                " map-style data sets use torch.utils.data.DataLoader"
            )
        if batch_size not in (None, dataset.batch_size):
            raise ValueError(f"the data set makes the batches, of {dataset.batch_size} samples")
        if not options.get("in_order", True):
            raise ValueError("batches can be counted only in order")
        super().__init__(dataset, batch_size=None, **options)
        # Where Lightning, and scripts written for DistributedSampler, set the epoch.
        self.sampler.set_epoch = dataset.set_epoch
        self._counted: Progress | None = None
        self._moves_seen = 0

    @property
    def _progress(self) -> Progress:
        dataset, progress = self.dataset, self._counted
        shape = dataset._place, max(self.num_workers, 1)
        if progress is None or self._moves_seen != dataset._moves:
            progress = Progress(dataset._order, dataset._shared.get()[0], *shape)
        elif (progress.place, progress.workers) != shape:
            progress = Progress(dataset._order, progress.next_start(), *shape)
        self._counted, self._moves_seen = progress, dataset._moves
        return progress

    @property
    def epoch(self) -> int:
        return self._progress.cursor.status()["epoch"]

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of an epoch, unless a position within it was just loaded."""
        self.dataset.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return state_of(self._progress.cursor)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        position = position_in(state)
        self.dataset._order.epoch_of(position)  # refuses a bad one here, not later in a worker
        self.dataset._move_to(position)

    def __iter__(self) -> Iterator[Any]:
        progress = self._progress
        cursor = progress.begin()
        self.dataset._shared.move_to(progress.start)
        for item in super().__iter__():
            cursor.skip(1)
            yield item
        if cursor is progress.cursor:
            progress.move_to(progress.next_start())

    def __getstate__(self) -> dict[str, Any]:
        is_counting = self._counted is not None and self._moves_seen == self.dataset._moves
        position = self._progress.cursor.save() if is_counting else None
        return {**vars(self), "_counted": position, "_iterator": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _counted=None)
        if state["_counted"] is not None:
            self.dataset._move_to(state["_counted"])
