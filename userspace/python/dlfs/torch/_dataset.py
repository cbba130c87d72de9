# SPDX-License-Identifier: MIT
"""Map-style data sets, for the stock DataLoader and its samplers."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import torch.utils.data

from .._arguments import Integers, one_index
from .._view import View
from .._volume import Source, view_of

Transform: TypeAlias = Callable[[Any], Any]


class BatchedDataset(torch.utils.data.Dataset):
    """Reads a batch at once, even where a subclass then asks for its samples one by one."""

    def __init__(
        self, source: View, transform: Transform | None, target_transform: Transform | None
    ) -> None:
        self.source = source
        self.transform = transform
        self.target_transform = target_transform
        self._fetched: dict[int, Any] = {}

    def _read(self, index: int) -> Any:
        sample = self._fetched.get(index)
        if isinstance(sample, dict):
            return dict(sample)  # an index may repeat, and a transform may change its argument
        return self.source[index] if sample is None else sample

    @contextlib.contextmanager
    def _having(self, indices: list[int]) -> Iterator[None]:
        """Meanwhile _read() finds these samples of the source in memory."""
        self._fetched = dict(zip(indices, self.source.read_many(indices).tolist(), strict=True))
        try:
            yield
        finally:
            self._fetched = {}

    def _item(self, sample: Any, target: Any) -> tuple[Any, Any]:
        if self.transform is not None:
            sample = self.transform(sample)
        if self.target_transform is not None:
            target = self.target_transform(target)
        return sample, target

    def _items(self, samples: Iterable[Any], targets: Iterable[Any]) -> list[tuple[Any, Any]]:
        if self.transform is None and self.target_transform is None:
            return list(zip(samples, targets, strict=True))
        return list(map(self._item, samples, targets))


def plain_indices(indices: Iterable[Any], count: int) -> list[int]:
    """A subclass may take keys of its own, or have more items than there are samples."""
    found = []
    for index in indices:
        try:
            found.append(one_index(index, count))
        except (TypeError, IndexError):
            continue
    return found


class Dataset(BatchedDataset):
    """Item i is (transform(sample), target_transform(label)).

    A sample is bytes, or a dict of bytes if it has fields.
    """

    def __init__(
        self,
        source: Source,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
    ) -> None:
        super().__init__(view_of(source), transform, target_transform)
        self.source._warn_of_mixed_splits()

    @property
    def classes(self) -> list[str]:
        return self.source.classes

    @property
    def targets(self) -> Integers:
        return self.source.labels

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> Any:
        index = one_index(index, len(self.source))
        return self._item(self._read(index), self.source._label(index))

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        if type(self).__getitem__ is not Dataset.__getitem__:
            with self._having(plain_indices(indices, len(self.source))):
                return [self[index] for index in indices]
        batch = self.source.read_many(indices)
        return self._items(batch.tolist(), batch.labels.tolist())
