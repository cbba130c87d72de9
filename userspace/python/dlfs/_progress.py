# SPDX-License-Identifier: MIT
"""The rules by which a loader moves from pass to pass."""

import warnings

from . import _native
from ._order import Order
from ._ranks import Place

# One look at the first batches is usual. More are a training loop that never sees the rest.
REPEATS_BEFORE_WARNING = 2


class Progress:
    """Where a pass starts, and a cursor that counts the batches which it has given."""

    def __init__(self, order: Order, start: str | None, place: Place, workers: int = 1) -> None:
        self._order = order
        self.place = place
        self.workers = workers
        self.cursor = order.cursor(start, place, workers=workers)
        self._settle()

    def _settle(self) -> None:
        self.start = self.cursor.save()
        self._start_step = self.cursor.status()["steps_done"]
        self._is_lent = False
        self._repeats = 0

    @property
    def steps_taken(self) -> int:
        return self.cursor.status()["steps_done"] - self._start_step

    def move_to(self, position: str) -> None:
        """An iterator that is under way keeps its cursor, and no longer counts."""
        if self._is_lent:
            self.cursor = self._order.cursor(position, self.place, workers=self.workers)
        else:
            self.cursor.restore(position)
        self._settle()

    def set_epoch(self, epoch: int) -> None:
        start = self._order.start_of(epoch, self.start)
        if epoch != self._order.epoch_of(self.start) or self.steps_taken:
            self.move_to(start)

    def next_start(self) -> str:
        """A pass is complete with its last batch, even if nobody asks for one more."""
        if self._is_lent and not self.cursor.status()["steps_left"]:
            return self._order.after(self.start)
        return self.start

    def begin(self) -> _native.Cursor:
        if self._is_lent:
            start = self.next_start()
            repeats = self._repeats + (self.steps_taken > 1) if start == self.start else 0
            self.move_to(start)
            self._repeats = repeats
            if repeats == REPEATS_BEFORE_WARNING:
                warnings.warn(
                    "each pass stops early, so each repeats the same batches: call set_epoch()"
                    " before a pass, or keep one iterator",
                    stacklevel=3,
                )
        self._is_lent = True
        return self.cursor

    def finish(self, cursor: _native.Cursor) -> None:
        """The cursor has reached the next epoch."""
        if cursor is self.cursor:
            self._settle()
