"""Rows of text beside Hugging Face datasets, Lance, LitData and Streaming; and packing Parquet.

Every reader gives shuffled batches of 256 texts as str, from cold.
"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness.cgroups import confined
from harness.data import once, size_text
from harness.machine import BenchError, evict, evict_contents, in_child, output, timed
from harness.peers import load
from harness.results import RATE, SECONDS, Column, Figures, rate
from harness.suite import Bench, Suite, positive

BATCH, SHUFFLE_BUFFER, SHARD_BYTES, GROUP_BYTES = 256, 16_384, 64 << 20, 32 << 20
MOST_ROWS = 1 << 19
LEAST_MEMORY = 384 << 20  # in which every reader can work
# These map the table, and gain as the page cache fills. The others' rates are steady.
FILLING = {("datasets", "workers=0"), ("datasets", "workers=2")}
WRITE_ARROW = """
import os, sys, pyarrow as pa, pyarrow.parquet as pq
table = pq.ParquetFile(sys.argv[1])
with open(sys.argv[2], "wb") as file:
    with pa.ipc.new_file(file, table.schema_arrow) as writer:
        for batch in table.iter_batches(1024):
            writer.write_batch(batch)
    file.flush()
    os.fsync(file.fileno())
"""

suite = Suite(__doc__, peers=["pyarrow", "datasets", "pylance", "litdata"])
suite.option("--sizes", type=positive, nargs="+", default=[512, 4096], metavar="BYTES")

Batches = Iterable[Sequence[str]]


def write_parquet(count: int, size: int, path: Path) -> None:
    """Random letters, which no format can shrink much."""
    pa, random = load("pyarrow"), np.random.default_rng(0)
    schema, step = pa.schema({"text": pa.string(), "label": pa.int64()}), GROUP_BYTES // size
    with load("pyarrow.parquet").ParquetWriter(path, schema) as writer:
        for first in range(0, count, step):
            rows = min(step, count - first)
            letters = random.integers(ord("a"), ord("z") + 1, rows * size, np.uint8)
            texts = pa.array(letters.view(f"S{size}")).cast(pa.string())
            writer.write_table(pa.table([texts, random.integers(0, 10, rows)], schema=schema))


def rows_of(parquet: Path) -> Iterator[dict[str, Any]]:
    for batch in load("pyarrow.parquet").ParquetFile(parquet).iter_batches(1024):
        yield from batch.to_pylist()


def write_dlfs(parquet: Path, path: Path) -> None:
    output("mkfs.dlfs", "--rows", "--from", parquet, path)


def write_hugging_face(parquet: Path, path: Path) -> None:
    datasets = load("datasets")
    datasets.disable_progress_bars()
    datasets.Dataset(load("pyarrow.parquet").read_table(parquet)).save_to_disk(path)


def write_lance(parquet: Path, path: Path) -> None:
    load("lance").write_dataset(load("pyarrow.dataset").dataset(parquet), path)


def write_litdata(parquet: Path, path: Path) -> None:
    path.mkdir()
    writer = load("litdata.streaming.writer").BinaryWriter(str(path), chunk_bytes=SHARD_BYTES)
    for index, row in enumerate(rows_of(parquet)):
        writer[index] = row
    writer.done()
    writer.merge()


def write_streaming(parquet: Path, path: Path) -> None:
    columns = {"text": "str", "label": "int"}
    with load("streaming").MDSWriter(out=str(path), columns=columns) as writer:
        for row in rows_of(parquet):
            writer.write(row)


def read_dlfs(path: Path, seed: int) -> Batches:
    return (
        batch.column("text") for batch in load("dlfs").Loader(path, batch_size=BATCH, seed=seed)
    )


def through_torch(dataset: Any, workers: int, **options: Any) -> Batches:
    loader = load("torch.utils.data").DataLoader(dataset, BATCH, num_workers=workers, **options)
    return (batch["text"] for batch in loader)


def hugging_face_texts(path: Path) -> Any:
    return load("datasets").load_from_disk(path).select_columns("text")


def read_hugging_face(path: Path, seed: int, workers: int) -> Batches:
    dataset = hugging_face_texts(path).shuffle(seed, keep_in_memory=True)
    if workers:
        return through_torch(dataset, workers)
    return (batch["text"] for batch in dataset.iter(BATCH))


def read_hugging_face_shards(path: Path, seed: int) -> Batches:
    shards = hugging_face_texts(path).to_iterable_dataset(num_shards=64)
    return (batch["text"] for batch in shards.shuffle(seed, buffer_size=SHUFFLE_BUFFER).iter(BATCH))


def read_lance(path: Path, seed: int, threads: int) -> Batches:
    dataset = load("lance").dataset(path)
    order = np.random.default_rng(seed).permutation(dataset.count_rows())
    batches = np.split(order, range(BATCH, len(order), BATCH))
    take = partial(dataset.take, columns=["text"])
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(batches), 4 * threads):
            for table in pool.map(take, batches[first : first + 4 * threads]):
                yield table["text"].to_pylist()


def read_litdata(path: Path, seed: int, workers: int) -> Batches:
    litdata = load("litdata")
    dataset = litdata.StreamingDataset(str(path), shuffle=True, seed=seed)
    loader = litdata.StreamingDataLoader(dataset, batch_size=BATCH, num_workers=workers)
    return (batch["text"] for batch in loader)


def read_streaming(path: Path, seed: int, workers: int) -> Batches:
    options = {"shuffle": True, "shuffle_seed": seed, "batch_size": BATCH}
    dataset = load("streaming").StreamingDataset(local=str(path), **options)
    return through_torch(dataset, workers)


def settings(read: Callable[..., Batches], name: str, *values: int) -> dict[str, Any]:
    return {f"{name}={value}": partial(read, **{name: value}) for value in values}


# By contender: what it imports, its writer, and its reader for each setting.
CONTENDERS: dict[str, tuple[str, Callable[[Path, Path], None], dict[str, Any]]] = {
    "DLFS": ("dlfs", write_dlfs, {"": read_dlfs}),
    "datasets": (
        "torch datasets",
        write_hugging_face,
        settings(read_hugging_face, "workers", 0, 2) | {"shards": read_hugging_face_shards},
    ),
    "Lance": ("pyarrow lance", write_lance, settings(read_lance, "threads", 4, 16)),
    "LitData": ("litdata", write_litdata, settings(read_litdata, "workers", 0, 2)),
    "Streaming": ("streaming", write_streaming, settings(read_streaming, "workers", 0, 2)),
}


def parquet_of(bench: Bench, size: int) -> Path:
    count = min(bench.sized(1 << 30, 256 << 20, 2 << 20) // size, MOST_ROWS)
    path = bench.data / f"rows-{count}x{size}" / "table.parquet"
    return once(path, lambda path: in_child(partial(write_parquet, count, size, path)))


def consume(batches: Callable[[], Batches], size: int, limit: float) -> Figures:
    """An epoch, or `limit` seconds from its first batch. The time includes opening the data set."""
    start, samples, deadline = time.perf_counter(), 0, 0.0
    for texts in batches():
        if not isinstance(texts[-1], str) or len(texts[-1]) != size:
            raise BenchError("a reader gave something other than the text")
        samples += len(texts)
        deadline = deadline or time.perf_counter() + limit
        if time.perf_counter() > deadline:
            break
    return {"samples": samples, "seconds": time.perf_counter() - start}


@suite.part(RATE, Column("DLFS is this many times as fast", rate, under="DLFS"))
def read(bench: Bench) -> None:
    """A cold, shuffled epoch of texts."""

    def run(name: str, setting: str, size: int, memory: int | None, seed: int) -> Figures:
        modules, write, readers = CONTENDERS[name]
        # Each child then starts with them, but with none of their threads.
        for module in modules.split():
            if module != "lance":
                load(module)
        parquet = parquet_of(bench, size)
        path = once(parquet.with_name(name), lambda path: in_child(partial(write, parquet, path)))
        limit = bench.sized(10, 4, 1) if (name, setting) in FILLING and not memory else 1.5

        def measure() -> Figures:
            load(modules.split()[-1])
            return consume(partial(readers[setting], evict_contents(path), seed), size, limit)

        return confined(memory, measure)

    keys = [(name, setting) for name, (_, _, readers) in CONTENDERS.items() for setting in readers]
    for size in bench.options.sizes:
        bench.race(size_text(size), {key: partial(run, *key, size, None) for key in keys})
        half = parquet_of(bench, size).stat().st_size // 2
        if half >= LEAST_MEMORY:
            limited = [key for key in keys if key[0] in ("DLFS", "datasets")]
            contenders = {key: partial(run, *key, size, half) for key in limited}
            bench.race(f"{size_text(size)}, half fits", contenders)


@suite.part(SECONDS, Column("Times pyarrow's time", "seconds", over="pyarrow"))
def pack(bench: Bench) -> None:
    """Packing a cold Parquet file, beside writing its rows to a synced Arrow file."""

    def run(parquet: Path, *command: object) -> Figures:
        result = evict(parquet).with_name("packed")
        try:
            return timed(*command, parquet, result)
        finally:
            result.unlink(missing_ok=True)

    for size in bench.options.sizes:
        parquet = parquet_of(bench, size)
        commands = {
            "DLFS": ("mkfs.dlfs", "--rows", "--from"),
            "pyarrow": (sys.executable, "-c", WRITE_ARROW),
        }
        turns = {name: partial(run, parquet, *words) for name, words in commands.items()}
        bench.race(size_text(size), {name: ignoring_seed(turn) for name, turn in turns.items()})


def ignoring_seed(work: Callable[[], Figures]) -> Callable[[int], Figures]:
    return lambda _: work()
