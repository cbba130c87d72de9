"""Times one program's shuffled open-read-close pass over loose files and under `dlfs run`."""

import argparse
import json
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from native.datasets import random_samples, write_files
from native.results import Spread
from native.system import drop_inodes, evict, output

TARGET = 5
TARGET_BYTES = 4096
BASELINES = {
    "cold": "cold files",
    "cold, --no-cache": "cold files",
    "warm": "warm files",
    "warm, outside DIR": "warm files",
}
# Without the right to drop all caches, the files' data is evicted and their inodes stay.
EVICT = () if os.access("/proc/sys/vm/drop_caches", os.W_OK) else ("--evict",)


@dataclass(frozen=True)
class DataSet:
    build: Path
    home: Path
    size: int
    count: int

    @property
    def files(self) -> Path:
        return self.home / "files"

    @property
    def image(self) -> Path:
        return self.home / "volume.img"

    def make(self) -> None:
        if self.image.exists():
            return
        write_files(random_samples(self.count, self.size), self.files)
        names = (bytes(path.relative_to(self.files)) for path in self.files.glob("*/*"))
        (self.home / "list").write_bytes(b"\0".join(names) + b"\0")
        output(self.build / "bin/mkfs.dlfs", "-q", "--from", self.files, self.image)
        os.sync()

    def reader(self, seed: int, *options: str) -> list[str]:
        program = self.build / "tools/read-files"
        words = program, f"--seed={seed}", f"--list={self.home}/list", *options, self.files
        return list(map(str, words))

    def under_dlfs(self, *options: str, at: str = "files") -> list[str]:
        """The volume takes the place of the files, so the reader's command stays the same."""
        words = self.build / "bin/dlfs", "run", *options, self.image, self.home / at, "--"
        return list(map(str, words))

    def rate(self, command: list[str], *, with_start: bool = False) -> float:
        """Samples a second in the last pass that the command makes."""
        start = time.perf_counter()
        figures = json.loads(output(*command).splitlines()[-1])
        seconds = time.perf_counter() - start if with_start else figures["seconds"]
        if figures["bytes"] != figures["samples"] * self.size:
            raise SystemExit(f"{command} read {figures}")
        return float(figures["samples"] / seconds)

    def measure(self, seed: int, threads: int) -> dict[str, float]:
        reader = self.reader(seed, f"--threads={threads}")
        drop_inodes()
        rates = {"cold files": self.rate(self.reader(seed, f"--threads={threads}", *EVICT))}
        rates["warm files"] = self.rate(reader)
        rates["warm, outside DIR"] = self.rate(self.under_dlfs(at="elsewhere") + reader)
        evict(self.image)
        rates["cold"] = self.rate(self.under_dlfs() + reader, with_start=True)
        rates["warm"] = self.rate([*self.under_dlfs(), "sh", "-c", '"$@" && "$@"', "sh", *reader])
        uncached = self.under_dlfs("--no-cache") + self.reader(
            seed, f"--threads={threads}", "--seconds=1"
        )
        rates["cold, --no-cache"] = self.rate(uncached)
        return rates


def report(data: DataSet, threads: int, rounds: list[dict[str, float]]) -> bool:
    """Prints the rows of one setting. Returns whether it meets the target, if it has one."""
    is_met = True
    for name, baseline in BASELINES.items():
        theirs, ours = (Spread.of(rates[key] for rates in rounds) for key in (baseline, name))
        ratio = Spread.of(rates[name] / rates[baseline] for rates in rounds)
        print(
            f"| {data.size:,} B | {threads} | {name} | {theirs.median:,.0f} | {ours.median:,.0f} "
            f"| {ratio.text('{:.1f}'.format)} |",
            flush=True,
        )
        if name == "cold" and data.size <= TARGET_BYTES and threads == 1:
            is_met = ratio.median >= TARGET
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--folder", type=Path, help="for the data (BUILD/bench-preload)")
    parser.add_argument("--sizes", type=int, nargs="+", default=[512, 4096, 110_000])
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--count", type=int, default=40_000, help="samples, up to 500 MB of them")
    parser.add_argument("--rounds", type=int, default=3, help="0 only makes the data")
    parser.add_argument("--keep", action="store_true", help="keep the data for the next run")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    folder = (arguments.folder or build / "bench-preload").resolve()

    print("| Sample | Threads | State | Files/s | dlfs run/s | Ratio |\n|--:|--:|---|--:|--:|---|")
    verdicts = []
    for size in arguments.sizes:
        count = min(arguments.count, 500_000_000 // size)
        data = DataSet(build, folder / f"{count}x{size}", size, count)
        data.make()
        for threads in arguments.threads if arguments.rounds else []:
            rounds = [data.measure(seed, threads) for seed in range(arguments.rounds)]
            verdicts.append(report(data, threads, rounds))
        if not arguments.keep:
            shutil.rmtree(data.home)
    if EVICT:
        print("Without root the files' inodes stayed cached, which favours the files.")
    if not all(verdicts):
        raise SystemExit(f"missed: {TARGET}x loose files, cold, for samples up to {TARGET_BYTES} B")


if __name__ == "__main__":
    main()
