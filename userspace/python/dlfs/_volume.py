# SPDX-License-Identifier: MIT
"""Opens volumes, and joins them."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from ._arguments import PATH_TYPES, Path, expanded, integer, size
from ._errors import log
from ._handle import Handle
from ._subset import Folder, Subset
from ._view import View

if TYPE_CHECKING:
    from ._mixture import Mixture

Source: TypeAlias = View | Path


class Volume(View):
    """The view of a whole volume, in which a sample's index is its id."""

    @property
    def info(self) -> dict[str, Any]:
        """The name, UUID, fingerprint, sizes, and the back end in use."""
        return self._subset.handles[0].native.info()

    @property
    def members(self) -> list[dict[str, Any]]:
        """Each member's name and state, and this process's counts of reads and errors."""
        handle = self._subset.handles[0]
        return [handle.native.member(index) for index in range(handle.info["members"])]


def open(
    volume: Path | Iterable[Path],
    *,
    backend: str | None = None,
    cache: bool | None = None,
    cache_dir: Path | None = None,
    cache_size: int | str | None = None,
    verify: bool = True,
    buffered: bool = False,
    queue_depth: int | None = None,
    timeout_ms: int | None = None,
) -> Volume:
    """Opens a volume by its mount point, its name or UUID, any one member, or a list of members.

    A member is an image file or a device that holds the volume or a part of it. It may be an
    s3://, http:// or https:// URL.

    backend: "uring", "pread", "spdk" or "http"; by default the best that works.
    cache: keep as many chunks as fit in memory that the kernel can reclaim. By default only
        map-style data sets do, where that is the page cache.
    cache_dir: keep what is read in this folder on a local disk; by default $DLFS_CACHE_DIR.
    cache_size: the most that it takes, such as "200G"; by default it leaves a fifth of the disk.
    verify: check each sample's checksum.
    buffered: read through the page cache, not with O_DIRECT.
    queue_depth: reads in flight on each member.
    timeout_ms: after this long a silent member counts as lost.
    """
    members = [volume] if isinstance(volume, PATH_TYPES) else volume
    options = {
        "backend": backend,
        "cache": None if cache is None else bool(cache),
        "cache_dir": b"",
        "cache_size": 0 if cache_size is None else size("cache_size", cache_size),
        "verify": verify,
        "buffered": buffered,
        "queue_depth": 0 if queue_depth is None else integer("queue_depth", queue_depth, 1),
        "timeout_ms": 0 if timeout_ms is None else integer("timeout_ms", timeout_ms, 1),
    }
    source = ",".join(map(expanded, members))
    if cache_dir is not None:
        options["cache_dir"] = os.path.abspath(os.fsencode(expanded(cache_dir)))
    handle = Handle(source, options)
    if "not cached on disk" in handle.info["io_notes"]:
        log.warning("dlfs: %r", handle.info["io_notes"])
    return Volume(Subset([handle], [Folder(b"", range(handle.count))]), is_selected=False)


def view_of(source: "Source | Mixture") -> View:
    """A view of the caller's own, which closing `source` leaves open."""
    if isinstance(source, View):
        return View(source._subset, source._is_selected)
    if hasattr(source, "sources"):
        raise TypeError(
            "a mixture has no indices: give it to dlfs.Loader or dlfs.torch.IterableDataset"
        )
    if not isinstance(source, PATH_TYPES):
        raise TypeError(f"expected a volume, a view or a path, not {type(source).__name__}")
    return open(source)


def concat(*sources: Source | Iterable[Source]) -> View:
    """Reads volumes or views as one. Each one's ids follow those of the volumes before it."""
    views = [
        view_of(source)
        for group in sources
        for source in (
            group
            if isinstance(group, Iterable) and not isinstance(group, View | str | bytes)
            else [group]
        )
    ]
    if not views:
        raise ValueError("there is nothing to join")
    is_selected = all(view._is_selected for view in views)
    joined = View(Subset.join([view._subset for view in views]), is_selected)
    for handle in joined._subset.handles:
        for label, (own, other) in enumerate(zip(handle.classes, joined.classes, strict=False)):
            if own != other:
                raise ValueError(
                    f"label {label} is {own!r} in {handle.source!r} but {other!r} in another"
                    " volume: pack them with the same --classes file"
                )
    return joined
