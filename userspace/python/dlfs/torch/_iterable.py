# SPDX-License-Identifier: MIT
"""A data set of whole batches, in the library's own order."""

import multiprocessing.context
import os
from collections.abc import Callable, Iterator
from typing import Any, Unpack

import torch.utils.data

from .._batch import Batch
from .._mixture import Mixture
from .._order import Order, OrderOptions
from .._progress import Progress
from .._ranks import ALONE, Place, find_place, given_place, group_place
from .._view import View
from .._volume import Source
from . import _accelerate
from ._delivery import DATASETS, watch_stock_loaders
from ._items import BatchMaker, Transform
from ._shared_position import SharedPosition
from ._worker_pass import WorkerPass


class IterableDataset(BatchMaker, torch.utils.data.IterableDataset):
    """Gives this rank's batches. Use it with dlfs.torch.DataLoader, or with batch_size=None.

    An item is one of these:
    - `batch_transform(batch)`, for a dlfs.Batch;
    - `collate_fn([(transform(sample), target_transform(label)), ...])`, if one of them is given;
    - with `as_dict`, the collated dicts that `transform` makes, each with its label as "labels";
    - otherwise the dlfs.Batch, and a tensor of its labels.

    The other arguments are dlfs.Loader's. The process group is first needed by len() or a pass.
    """

    def __init__(
        self,
        source: Source | Mixture,
        batch_size: int = 256,
        *,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        batch_transform: Callable[[Batch], Any] | None = None,
        as_dict: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        **options: Unpack[OrderOptions],
    ) -> None:
        self.transform = transform
        self.target_transform = target_transform
        self.collate_fn = collate_fn
        self.batch_transform = batch_transform
        self.as_dict = as_dict
        if batch_transform is not None and self._works_by_sample:
            raise ValueError("batch_transform takes the place of the transforms and collate_fn")
        self._given_place = given_place(rank, world_size, group)
        self._order = Order(source, batch_size, **options)
        self._progress = Progress(self._order, None, self._given_place or ALONE)
        self._shared = SharedPosition(self._progress.next_start())
        self._is_in_own_loader = False  # while a dlfs.torch.DataLoader starts a pass
        # What a spawned worker cannot find out for itself.
        self._parent_place: Place | None = None
        self._parent_discards = 0
        DATASETS.add(self)
        _accelerate.prepare()

    def __getstate__(self) -> dict[str, Any]:
        progress = self._progress
        position = progress.cursor.save(), progress.place, progress.workers
        state = {**vars(self), "_progress": position, "_shared": None, "_parent_discards": 0}
        if multiprocessing.context.get_spawning_popen() is not None:
            prepare_for_child()
            state.update(_shared=self._shared, _parent_discards=self._discards)
        return {**state, "_parent_place": group_place()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        position, place, workers = state["_progress"]
        self._progress = Progress(self._order, None, place)
        self._progress.reshape(place, workers)
        self._progress.load(position)
        self._shared = state["_shared"] or SharedPosition(self._progress.next_start())
        DATASETS.add(self)

    @property
    def _place(self) -> Place:
        in_worker = torch.utils.data.get_worker_info() is not None
        return self._given_place or (self._parent_place if in_worker else None) or find_place()

    @property
    def _discards(self) -> int:
        """How many of a pass's first items Accelerate's skip_first_batches() throws away."""
        return self._parent_discards or _accelerate.discards(self)

    def _tell_workers(self, named_epoch: int | None = None) -> None:
        with self._shared.edit() as record:
            record.next_start, record.named_epoch = self._progress.next_start(), named_epoch

    @property
    def source(self) -> View | Mixture:
        return self._order.view

    @property
    def batch_size(self) -> int:
        return self._order.batch_size

    @property
    def epoch(self) -> int:
        if torch.utils.data.get_worker_info() is None:
            return self._progress.cursor.status()["epoch"]
        record = self._shared.read()
        return self._order.epoch_of(record.start or record.next_start)

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of an epoch, unless a position within it was just loaded."""
        # Accelerate's loaders call this on every rank before each pass.
        _accelerate.refuse_wrapper(self)
        self._progress.set_epoch(epoch)
        self._tell_workers(self._progress.cursor.status()["epoch"])

    def __len__(self) -> int:
        """This rank's batches in a whole epoch, with any number of workers."""
        return self._order.steps(self._place)

    def __iter__(self) -> Iterator[Any]:
        return WorkerPass(self)


def prepare_for_child() -> None:
    """The child may be a worker. A forked rank may not have touched its data sets yet."""
    datasets = list(DATASETS)
    for dataset in datasets:
        dataset._shared.claim()
    if datasets and not any(dataset._is_in_own_loader for dataset in datasets):
        watch_stock_loaders()


os.register_at_fork(before=prepare_for_child)
