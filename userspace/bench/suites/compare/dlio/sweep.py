"""Finds the most accelerators that each way to read keeps busy, by running DLIO."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness import cgroups
from harness.data import MIB
from harness.machine import (
    BUILD,
    BenchError,
    UnavailableError,
    disk_under,
    guest_disk,
    need,
    output,
)
from harness.results import Column, Figures
from harness.suite import Bench, Suite, positive

from suites.compare import beds
from suites.compare.data import MPI_ENVIRONMENT
from suites.compare.dlio import paths, workloads
from suites.compare.dlio.workloads import Files, Workload
from suites.compare.plan import MOUNT

DLIO = BUILD / "bench/dlio"
DATA_OVER_MEMORY = 5
# A scaled-down run has a disk that can just feed this many accelerators.
DISK_FEEDS, GUEST_DISK_FEEDS = 2, 1
LEAST_STEPS = 2
COLUMNS = (
    Column("Accelerators", "accelerators"),
    Column("Busy, %", "busy"),
    Column("Busy with one more, %", "overloaded_busy"),
    Column("Samples/s with one more", "overloaded_rate"),
    Column("Times loose files", "overloaded_rate", over=paths.LOOSE),
    Column("Of the disk's limit", lambda run: run["overloaded_rate"] / run["disk_rate"]),
)


def python(*arguments: object, launcher: tuple[object, ...] = (), cwd: Path | None = None) -> None:
    path = f"{DLIO}:{Path(__file__).parents[3]}"
    settings = MPI_ENVIRONMENT | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    settings["DFTRACER_ENABLE"] = "0"  # DLIO would trace each of its calls
    output(*launcher, sys.executable, *arguments, env=settings, cwd=cwd)


@dataclass(frozen=True)
class Trials:
    workload: Workload
    stored: paths.Stored
    count: int  # of the files
    limits: Sequence[cgroups.Limit]
    feeds: int  # the accelerators that the disk can just feed; 0 if it has no limit
    seconds: float

    def _settings(self, access: paths.Access, accelerators: int, seed: int) -> dict[str, object]:
        each, share = self.workload, self.count // accelerators
        if share // each.batch < LEAST_STEPS:
            raise BenchError(f"{accelerators} accelerators need more data: raise --dlio-memory")
        steps = max(min(round(self.seconds / each.step_seconds), share // each.batch), LEAST_STEPS)
        dataset = {"data_folder": str(access.folder), "format": each.format}
        sizes = {"record_length": each.sample_bytes, "record_length_resize": each.resized_bytes}
        reader = {"data_loader": "pytorch", "batch_size": each.batch, "read_threads": each.workers}
        reader |= {"file_shuffle": "seed", "sample_shuffle": "seed", **access.reader_settings}
        train = {"total_training_steps": steps, "computation_time": each.step_seconds, "seed": seed}
        return {
            "model": "workload",
            "framework": "pytorch",
            "workflow": {"train": True},
            # DLIO fails unless all ranks have as many files.
            "dataset": dataset | sizes | {"num_files_train": share * accelerators},
            "reader": reader,
            "train": train,
            "checkpoint": {"layer_parameters": []},
        }

    def _run_dlio(self, way: paths.Way, accelerators: int, seed: int) -> Figures:
        with tempfile.TemporaryDirectory() as name:
            home = Path(name)
            for folder in ("data", "workload"):
                (home / folder).mkdir()
            with way(self.stored, home / "data") as access:
                settings = self._settings(access, accelerators, seed)
                (home / "workload/ours.yaml").write_text(json.dumps(settings))
                mpirun = need("mpirun"), "-np", accelerators, "--bind-to", "none"
                options = f"--config-dir={home}", "workload=ours", f"hydra.run.dir={home}"
                launcher = (*access.launcher, *mpirun)
                python("-m", "dlio_benchmark.main", *options, launcher=launcher, cwd=home)
            metrics = json.loads((home / "summary.json").read_text())["metric"]
        return {
            "busy": metrics["train_au_mean_percentage"],
            "rate": metrics["train_throughput_mean_samples_per_second"],
        }

    def run(self, way: paths.Way, seed: int, accelerators: int) -> Figures:
        """One cold run. The limits also hold for a FUSE server and the daemon of `dlfs run`."""
        self.stored.evict()
        with cgroups.limited(*self.limits) as group:
            return group.in_child(partial(self._run_dlio, way, accelerators, seed))


def most_kept_busy(run: Callable[[int], Figures], workload: Workload, first: int) -> Figures:
    """Doubles the count until it fails. A failed run's rate then suggests the next count."""
    runs: dict[int, Figures] = {}
    passed, failed, count = 0, 0, first
    while failed != passed + 1:
        runs[count] = run(count)
        if runs[count]["busy"] >= 100 * workload.least_busy:
            passed = count
        else:
            failed = count
        if failed:
            guess = int(runs[failed]["rate"] / workload.demand / workload.least_busy)
            count = max(min(guess, failed - 1), passed + 1)
        else:
            count *= 2
    figures = {f"overloaded_{name}": value for name, value in runs[failed].items()}
    return figures | {"accelerators": passed} | ({"busy": runs[passed]["busy"]} if passed else {})


def race(bench: Bench, case: str, trials: Trials, names: Iterable[str]) -> None:
    # The libraries enter the page cache here, so that no run is charged for them.
    python("-c", "import dlio_benchmark.main, suites.compare.dlio.plug_in")
    limit = {"disk_rate": trials.feeds * trials.workload.demand} if trials.feeds else {}

    def search(way: paths.Way, seed: int) -> Figures:
        run = partial(trials.run, way, seed)
        return most_kept_busy(run, trials.workload, trials.feeds + 1) | limit

    bench.race(case, {name: partial(search, paths.WAYS[name]) for name in names})


def slowed_for_guest(trials: Trials) -> Trials:
    each = trials.workload
    return replace(
        trials,
        workload=replace(each, step_seconds=each.step_seconds * each.guest_factor),
        stored=paths.Stored(Path("/mnt/loose"), guest_disk(1)),
        feeds=GUEST_DISK_FEEDS,
        seconds=trials.seconds * each.guest_factor / 2,
    )


def in_guest(bench: Bench, case: str, trials: Trials) -> None:
    output("mount", "--mkdir", "-t", "ext4", "-o", "ro,noload", guest_disk(0), trials.stored.loose)
    race(bench, case, trials, (paths.LOOSE, MOUNT))


def measure(bench: Bench, workload: Workload) -> None:
    if not DLIO.exists():
        raise UnavailableError(f"{DLIO} is not installed; `make setup-dlio` gets it")
    options, is_scaled = bench.options, not bench.options.dlio_unscaled
    workload, memory = workload.scaled_down() if is_scaled else workload, options.dlio_memory * MIB
    files = Files(bench.data, workload, DATA_OVER_MEMORY * memory // bench.sized(1, 1, 20))
    sizes = [file.stat().st_size for file in files.loose().glob("train/*")]
    stored, limits = paths.Stored(files.loose(), files.volume()), [cgroups.memory(memory)]
    trials = Trials(workload, stored, len(sizes), limits, 0, bench.sized(8, 4, 1))
    case = f"{workload.name}, {sum(sizes) // MIB:,} MiB in {memory // MIB:,} MiB of memory"
    appetite = workload.demand * sum(sizes) / len(sizes)  # an accelerator's bytes a second
    if options.dlio_guest:
        rate = round(GUEST_DISK_FEEDS * appetite / workload.guest_factor)
        vm = beds.guest_options(options, options.cpus or 2, (files.ext4_image(), files.volume()))
        case += f", in a guest, disk at {rate / 1e6:.1f} MB/s"
        bench.in_guest([*vm, f"--disk-rate={rate}"], in_guest, case, slowed_for_guest(trials))
    elif is_scaled:
        rate = round(DISK_FEEDS * appetite)
        limits.append(cgroups.reading(disk_under(bench.data), rate))
        case += f", disk at {rate / 1e6:.0f} MB/s"
        race(bench, case, replace(trials, limits=limits, feeds=DISK_FEEDS), paths.WAYS)
    else:
        race(bench, case, trials, paths.WAYS)


def retinanet(bench: Bench) -> None:
    """DLIO with MLPerf Storage's retinanet."""
    measure(bench, workloads.RETINANET)


def unet3d(bench: Bench) -> None:
    """DLIO with MLPerf Storage's unet3d."""
    measure(bench, workloads.UNET3D)


def register(suite: Suite) -> None:
    for part in (retinanet, unet3d):
        suite.part(*COLUMNS)(part)
    memory = "that a run of DLIO may use; its data is five times that (%(default)s)"
    suite.option("--dlio-memory", type=positive, default=1536, metavar="MIB", help=memory)
    scale = suite.parser.add_mutually_exclusive_group().add_argument
    unscaled = "MLPerf's own sizes, steps and workers, and no limit on the disk"
    scale("--dlio-unscaled", action="store_true", help=unscaled)
    guest = "the kernel's mount beside loose files in a guest, for a host without the module"
    scale("--dlio-guest", action="store_true", help=guest)
