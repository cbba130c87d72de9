"""Prints the tables of docs/benchmarks/pack.md."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from native import system

from . import inputs

Command = Sequence[str | Path]
Row = Sequence[str]
SAMPLE_SIZES = (64, 512, 4097, 32_769, 110_000, 262_145, 1_048_577, 8_388_609)
SPACE_BYTES = 65 << 20
NAME_BYTES = len("00000000.bin")


@dataclass
class Bench:
    build: Path
    folder: Path
    rounds: int
    millions: list[int]

    @property
    def output(self) -> Path:
        return self.folder / "output"

    def tool(self, name: str) -> Path:
        return self.build / "bin" / name

    def mkfs(self, source: str | Path, *options: str) -> Command:
        return [self.tool("mkfs.dlfs"), "--json", "--from", source, *options, self.output]

    def cold_seconds(self, command: Command) -> float:
        """From empty caches until the output is on the disk."""
        self.output.unlink(missing_ok=True)
        os.sync()
        system.drop_inodes()
        subprocess.run([command[0], "--help"], capture_output=True, check=False)
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        if self.output.exists():
            with self.output.open("rb") as file:
                os.fsync(file.fileno())
        return time.perf_counter() - started

    def race(self, commands: Sequence[Command]) -> list[list[float]]:
        """Each command's times. They take turns, so that drift hits all alike."""
        rounds = [[self.cold_seconds(command) for command in commands] for _ in range(self.rounds)]
        return [list(times) for times in zip(*rounds, strict=True)]

    def pack_generated(self, count: int, size: int) -> dict[str, Any]:
        """The packer's summary, with its processor time and peak memory."""
        self.output.unlink(missing_ok=True)
        generate: Command = [self.build / "tools/bench-make-tar", str(count), str(size)]
        with (
            subprocess.Popen(generate, stdout=subprocess.PIPE) as source,
            subprocess.Popen(self.mkfs("-"), stdin=source.stdout, stdout=subprocess.PIPE) as packer,
        ):
            assert packer.stdout
            summary: dict[str, Any] = json.load(packer.stdout)
            usage = os.wait4(packer.pid, 0)[2]
        return summary | {"cpu": usage.ru_utime + usage.ru_stime, "peak": usage.ru_maxrss * 1024}


def spread(values: Iterable[float], digits: int = 2) -> str:
    ordered = sorted(values)
    middle = statistics.median(ordered)
    return f"{middle:.{digits}f} ({ordered[0]:.{digits}f} to {ordered[-1]:.{digits}f})"


def ratios(theirs: list[float], ours: list[float]) -> str:
    return spread(a / b for a, b in zip(theirs, ours, strict=True))


def folders(bench: Bench) -> Iterator[Row]:
    yield "Tree", "mkfs.dlfs, s", "`tar cf` takes, x", "mkfs.erofs takes, x"
    for tree in (inputs.small_files(bench.folder), inputs.photos(bench.folder)):
        tar: Command = ["tar", "cf", bench.output, "-C", tree, "."]
        erofs: Command = ["mkfs.erofs", "--quiet", bench.output, tree]
        ours, *peers = bench.race([bench.mkfs(tree), tar, erofs])
        yield tree.name, spread(ours), *(ratios(times, ours) for times in peers)


def archives(bench: Bench) -> Iterator[Row]:
    yield "Archive", "mkfs.dlfs, s", "Reading it and writing its data to one file takes, x"
    small, large = inputs.small_files(bench.folder), inputs.photos(bench.folder)
    for tree, suffix in (
        (small, "tar"),
        (small, "tar.gz"),
        (small, "tar.zst"),
        (small, "zip"),
        (large, "tar"),
    ):
        path = inputs.archive(tree, bench.folder, suffix)
        unpack = 'unzip -p "$0" >"$1"' if suffix == "zip" else 'tar xOf "$0" >"$1"'
        ours, peer = bench.race([bench.mkfs(path), ["sh", "-c", unpack, path, bench.output]])
        yield path.name, spread(ours), ratios(peer, ours)


def compression(bench: Bench) -> Iterator[Row]:
    yield "Data", "Codec", "Ratio", "Packing, s", "Reading, thousand samples/s"
    sources = {
        "raw images": inputs.raw_images(bench.folder),
        "C headers": inputs.texts(bench.build / "kernels"),
    }
    for name, source in sources.items():
        for codec in ("none", "lz4", "zstd"):
            command = bench.mkfs(source, "--force", "--skip-bad", "--compress", codec)
            summary = [json.loads(system.output(*command)) for _ in range(2)][-1]
            epochs = [
                json.loads(system.output(bench.tool("dlfs"), "read", "--json", bench.output))
                for _ in range(bench.rounds)
            ]
            speeds = (epoch["samples"] / epoch["seconds"] / 1e3 for epoch in epochs)
            ratio = summary["data_bytes"] / summary["stored_bytes"]
            yield name, codec, f"{ratio:.2f}", f"{summary['seconds']:.2f}", spread(speeds, 0)


def space(bench: Bench) -> Iterator[Row]:
    yield (
        "Sample, bytes",
        "Samples",
        "Image beyond data and directory",
        "Directory beyond the name, bytes a sample",
    )
    for size in SAMPLE_SIZES:
        count = SPACE_BYTES // size + 1
        summary = bench.pack_generated(count, size)
        excess = (
            bench.output.stat().st_size / (summary["sample_bytes"] + summary["directory_bytes"]) - 1
        )
        yield (
            f"{size:,}",
            f"{count:,}",
            f"{excess:.2%}",
            f"{summary['directory_bytes'] / count - NAME_BYTES:.1f}",
        )


def scale(bench: Bench) -> Iterator[Row]:
    yield (
        "Samples",
        "Packing, s",
        "Processor, µs a sample",
        "Peak memory, GiB",
        "Directory, GiB",
        "Opening, s",
    )
    for millions in bench.millions:
        summary = bench.pack_generated(millions * 10**6, 32)
        first: Command = [bench.tool("dlfs"), "cat", bench.output, "train/000/00000000.bin"]
        openings = []
        for _ in range(bench.rounds):
            started = time.perf_counter()
            subprocess.run(first, check=True, stdout=subprocess.DEVNULL)
            openings.append(time.perf_counter() - started)
        yield (
            f"{millions} million",
            f"{summary['seconds']:.1f}",
            f"{summary['cpu'] / millions:.2f}",
            f"{summary['peak'] / 2**30:.2f}",
            f"{summary['directory_bytes'] / 2**30:.2f}",
            spread(openings),
        )


PARTS = {part.__name__: part for part in (folders, archives, compression, space, scale)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)} (all)")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--folder", type=Path, help="for data and output (BUILD/bench/pack)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 10, 50])
    options = parser.parse_args()
    parts = options.parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if not os.access("/proc/sys/vm/drop_caches", os.W_OK):
        print("Caches cannot be dropped without root: these runs are warm.", file=sys.stderr)
    folder = options.folder or options.build / "bench/pack"
    folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.build, folder, options.rounds, options.millions)
    for part in parts:
        print(f"\n## {part.capitalize()}\n")
        for number, row in enumerate(PARTS[part](bench)):
            print("|", " | ".join(row), "|", flush=True)
            if not number:
                print("|---" * len(row) + "|")
    bench.output.unlink(missing_ok=True)


main()
