# SPDX-License-Identifier: MIT
"""Where the next pass starts, shared by a rank and its workers.

Workers get a copy of the data set, so nothing that they change in it reaches the next pass, and
nothing that the rank changes reaches persistent ones. This record lies in an anonymous file.
"""

import contextlib
import fcntl
import json
import os
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from multiprocessing import context, reduction
from typing import Any

import torch.utils.data

MAX_RECORD_BYTES = 1 << 17
ABANDONED_PASS = -1


@dataclass
class Record:
    position: str
    pass_number: int = 0
    has_started: bool = False
    finished: list[int] = field(default_factory=list)  # workers, in this pass
    crew: str = ""  # tells one DataLoader's workers from another's
    turns: dict[str, int] = field(default_factory=dict)  # how many passes each of them has begun

    def new_pass(self) -> None:
        self.pass_number += 1
        self.has_started, self.finished = False, []


class SharedPosition:
    def __init__(self, position: str) -> None:
        self._create(position)

    def _create(self, position: str) -> None:
        self._attach(os.memfd_create("dlfs-position"), os.getpid())
        self._write(Record(position))

    def _attach(self, descriptor: int, owner: int) -> None:
        self._descriptor = descriptor
        self._owner = owner
        self._turn = 0
        self._close = weakref.finalize(self, os.close, descriptor)
        LIVE.add(self)

    def _write(self, record: Record) -> None:
        os.pwrite(self._descriptor, json.dumps(vars(record)).encode() + b"\n", 0)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[Record]:
        # This kind of lock belongs to a process, and ends with it.
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        try:
            line = os.pread(self._descriptor, MAX_RECORD_BYTES, 0).partition(b"\n")[0]
            record = Record(**json.loads(line))
            yield record
            self._write(record)
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)

    def claim(self) -> None:
        """A child that is no worker is a rank, and goes its own way."""
        if self._owner != os.getpid() and torch.utils.data.get_worker_info() is None:
            with self._locked() as record:
                position = record.position
            self._close()
            self._create(position)

    def _edit(self) -> contextlib.AbstractContextManager[Record]:
        self.claim()
        return self._locked()

    def get(self) -> tuple[str, bool]:
        """The position, and whether a pass has started there."""
        with self._edit() as record:
            return record.position, record.has_started

    def move_to(self, position: str) -> None:
        with self._edit() as record:
            record.position = position
            record.new_pass()

    def start(self, worker: int, crew: str) -> tuple[str, int]:
        """A worker's position, and the number of its pass."""
        with self._edit() as record:
            self._turn += 1
            if crew != record.crew or self._turn <= record.turns.get(str(worker), 0):
                record.crew, record.turns = crew, {}
            latest = max(record.turns.values(), default=0)
            record.turns[str(worker)] = self._turn
            # A persistent worker can begin a pass after the others have left it for the next.
            if self._turn < latest:
                return record.position, ABANDONED_PASS
            if self._turn > latest:
                record.new_pass()
            record.has_started = True
            return record.position, record.pass_number

    def finish(self, pass_number: int, worker: int, workers: int, following: str) -> None:
        """The position moves with the last worker, so that a slow starter still finds it."""
        with self._edit() as record:
            if pass_number == record.pass_number:
                record.finished = sorted({*record.finished, worker})
                if len(record.finished) == workers:
                    record.position = following

    def __reduce__(self) -> tuple[Callable[..., "SharedPosition"], tuple[Any, ...]]:
        position, _ = self.get()
        if context.get_spawning_popen() is None:
            return SharedPosition, (position,)
        return attach, (reduction.DupFd(self._descriptor), self._owner)


def attach(duplicate: Any, owner: int) -> SharedPosition:
    shared = SharedPosition.__new__(SharedPosition)
    shared._attach(duplicate.detach(), owner)
    return shared


def claim_all() -> None:
    """A rank may fork workers before it has touched the data set that it inherited."""
    for shared in list(LIVE):
        shared.claim()


LIVE: weakref.WeakSet[SharedPosition] = weakref.WeakSet()
os.register_at_fork(before=claim_all)
