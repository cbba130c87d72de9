# SPDX-License-Identifier: MIT
"""Measures the Python loader beside C, and the PyTorch data sets beside their peers."""

import argparse
import itertools
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from native.datasets import DataSet, standard_sets
from native.results import Record, Results
from native.system import describe, in_child

from python import accelerators, binding, data_loaders, report

CONTENDERS = {
    "binding": binding.CONTENDERS,
    "undecoded": data_loaders.UNDECODED,
    "decoded": data_loaders.DECODED,
    "accelerators": accelerators.CONTENDERS,
}
FORMS = {
    "binding": (DataSet.volume,),
    "undecoded": (DataSet.volume, DataSet.files, DataSet.lmdb, DataSet.tar, DataSet.array_record),
    "decoded": (DataSet.volume, DataSet.files),
    "accelerators": (DataSet.volume, DataSet.files),
}


def data_sets(build: Path, root: Path) -> dict[str, list[DataSet]]:
    standard = standard_sets(build, root)
    return {
        "binding": [standard["512B"], standard["4KiB"]],
        # Small enough that the peers which fill the page cache can run their whole epoch.
        "undecoded": [
            DataSet("512B", 256 << 10, 512, 32768, build, root),
            DataSet("4KiB", 64 << 10, 4096, 32768, build, root),
        ],
        "decoded": [standard["Fashion-MNIST"]],
        "accelerators": [
            DataSet("ResNet-50", 16000, accelerators.SAMPLE_BYTES, 16000, build, root)
        ],
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench-python ARGS=", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--data", type=Path, help="a folder with 10 GB free, on the disk to test")
    parser.add_argument("--parts", nargs="+", choices=list(CONTENDERS), default=list(CONTENDERS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--update", action="store_true", help="keep earlier results of the rest")
    return parser.parse_args()


def race(part: str, data: DataSet, number: int) -> Iterator[Record]:
    """Contenders take turns within each round, so that all meet the same drift."""
    for (name, setting), measure in CONTENDERS[part].items():
        figures = in_child(partial(measure, data, number + 1))
        yield Record(data.name, part, name, setting, number, figures)


def main() -> None:
    arguments = parse_arguments()
    warnings.filterwarnings("ignore", "This DataLoader will create")
    build = arguments.build.resolve()
    out = build / "bench/python"
    out.mkdir(parents=True, exist_ok=True)
    root = (arguments.data or build / "bench/native/data").resolve()
    sets = data_sets(build, root)
    for part in arguments.parts:
        for data in sets[part]:
            for form in FORMS[part]:
                form(data)

    stored = out / "results.json"
    results = Results.load(stored) if arguments.update and stored.exists() else Results()
    results.machine = describe(root, ("torch", "torchvision", "lmdb", "webdataset", "array-record"))
    for part in arguments.parts:
        results.records = [record for record in results.records if record.state != part]
        for number, data in itertools.product(range(arguments.rounds), sets[part]):
            print(f"{part}, {data.name}: round {number + 1} of {arguments.rounds}", flush=True)
            results.records += race(part, data, number)
            results.save(stored)
    text = report.markdown(results)
    (out / "results.md").write_text(text)
    print(f"\n{text}\nresults.json and results.md are in {out}")


if __name__ == "__main__":
    main()
