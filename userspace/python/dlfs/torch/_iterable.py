# SPDX-License-Identifier: MIT
"""A data set of whole batches, in the library's own order."""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import torch
import torch.utils.data
from numpy.typing import ArrayLike

from .._batch import Batch
from .._order import Order, Shuffle, Tail, position_in
from .._ranks import Place, find_place, given_place, group_place
from .._view import View
from .._volume import Source
from ._dataset import Transform
from ._shared_position import SharedPosition


class PipedTensor(torch.Tensor):
    """Leaves a worker by value, which for a few numbers is much faster than shared memory."""

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return torch.from_numpy, (self.numpy(),)


class IterableDataset(torch.utils.data.IterableDataset):
    """Gives this rank's batches. Use it with dlfs.torch.DataLoader, or with batch_size=None.

    An item is one of these:
    - `batch_transform(batch)`, for a dlfs.Batch;
    - `collate_fn([(transform(sample), target_transform(label)), ...])`, if one of them is given;
    - otherwise the dlfs.Batch, and a tensor of its labels.

    The other arguments are dlfs.Loader's. The process group is first needed by len() or a pass.
    """

    def __init__(
        self,
        source: Source,
        batch_size: int = 256,
        *,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        batch_transform: Callable[[Batch], Any] | None = None,
        seed: int = 0,
        shuffle: Shuffle | bool = "auto",
        rank: int | None = None,
        world_size: int | None = None,
        tail: Tail = "pad",
        window: int | None = None,
        memory_budget: int | None = None,
        weights: ArrayLike | None = None,
        draws: int | None = None,
    ) -> None:
        self.transform = transform
        self.target_transform = target_transform
        self.collate_fn = collate_fn
        self.batch_transform = batch_transform
        if batch_transform is not None and self._works_by_sample:
            raise ValueError("batch_transform takes the place of the transforms and collate_fn")
        self._given_place = given_place(rank, world_size)
        self._parent_place: Place | None = None
        self._order = Order(
            source, batch_size, seed, shuffle, tail, window, memory_budget, weights, draws
        )
        self._shared = SharedPosition(self._order.cursor().save())
        self._moves = 0  # made by the user, which a DataLoader's own count gives way to

    def __getstate__(self) -> dict[str, Any]:
        # A worker that is spawned has no process group.
        return {**vars(self), "_parent_place": group_place()}

    @property
    def _place(self) -> Place:
        in_worker = torch.utils.data.get_worker_info() is not None
        return self._given_place or (self._parent_place if in_worker else None) or find_place()

    @property
    def source(self) -> View:
        return self._order.view

    @property
    def batch_size(self) -> int:
        return self._order.batch_size

    @property
    def epoch(self) -> int:
        return self._order.epoch_of(self._shared.get()[0])

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of an epoch, unless a position within it was just loaded."""
        # This call is all that shows of a DataLoader which Accelerate has wrapped.
        caller = sys._getframe(1).f_globals.get("__name__")
        if caller == "accelerate.data_loader" and self._place.world_size > 1:
            raise RuntimeError(
                "Accelerate would share out these batches a second time, and drop most of them:"
                " give it a dlfs.torch.DataLoader"
            )
        position, has_started = self._shared.get()
        start = self._order.start_of(epoch, position)
        is_kept = not has_started and epoch == self._order.epoch_of(position)
        self._move_to(position if is_kept else start)

    def _move_to(self, position: str) -> None:
        self._shared.move_to(position)
        self._moves += 1

    def __len__(self) -> int:
        """This rank's batches in a whole epoch, with any number of workers."""
        return self._order.steps(self._place)

    def __iter__(self) -> Iterator[Any]:
        return WorkerPass(self)

    @property
    def _works_by_sample(self) -> bool:
        steps = (self.transform, self.target_transform, self.collate_fn)
        return any(step is not None for step in steps)

    def _make_item(self, batch: Batch) -> Any:
        if self.batch_transform is not None:
            return self.batch_transform(batch)
        if not self._works_by_sample:
            labels = torch.from_numpy(batch.labels)
            in_worker = torch.utils.data.get_worker_info() is not None
            return batch, labels.as_subclass(PipedTensor) if in_worker else labels
        samples, targets = batch.tolist(), batch.labels.tolist()
        if self.transform is not None:
            samples = list(map(self.transform, samples))
        if self.target_transform is not None:
            targets = list(map(self.target_transform, targets))
        collate = self.collate_fn or torch.utils.data.default_collate
        return collate(list(zip(samples, targets, strict=True)))


class WorkerPass:
    """One worker's batches of one pass. torchdata's StatefulDataLoader saves and loads it."""

    def __init__(self, dataset: IterableDataset) -> None:
        info = torch.utils.data.get_worker_info()
        self._dataset = dataset
        self._place = dataset._place
        self._worker: int = info.id if info else 0
        self._workers: int = info.num_workers if info else 1
        crew = f"{info.num_workers} of seed {info.seed - info.id}" if info else ""
        start, self._pass_number = dataset._shared.start(self._worker, crew)
        self._open(start, 0)

    def _open(self, start: str, given: int) -> None:
        self._start, self._given = start, given
        self._cursor = self._dataset._order.cursor(start, self._place, self._worker, self._workers)
        self._count = len(range(self._worker, self._cursor.status()["steps_left"], self._workers))
        self._cursor.skip(given * self._workers)
        self._finish_if_done()

    def _finish_if_done(self) -> None:
        """Trainers that know len() never ask for the batch after the last."""
        if self._given >= self._count:
            following = self._dataset._order.after(self._start)
            self._dataset._shared.finish(self._pass_number, self._worker, self._workers, following)
            # A persistent worker keeps this object, and need not keep the read buffers.
            self._cursor = self._dataset._order.cursor()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        samples = self._cursor.next() if self._given < self._count else None
        if samples is None:
            raise StopIteration
        self._given += 1
        self._finish_if_done()
        return self._dataset._make_item(Batch(samples, self._dataset.source._splitter))

    @property
    def _shape(self) -> str:
        return (
            f"{self._place.world_size} ranks of {self._workers} workers"
            f" with batches of {self._dataset.batch_size}"
        )

    def state_dict(self) -> dict[str, Any]:
        return {"position": self._start, "given": self._given, "shape": self._shape}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["shape"] != self._shape:
            raise ValueError(
                f"the state is from {state['shape']}, not {self._shape}:"
                " dlfs.torch.DataLoader resumes at any size"
            )
        self._open(position_in(state), state["given"])
