# SPDX-License-Identifier: MIT
"""Measures the mount beside ext4, XFS and EROFS, in one guest, on one NVMe-oF target."""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import summary
from workloads import DATA_SETS, images

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
CASES = [*DATA_SETS, "silence"]


def parse(build: Path) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench-mount ARGS=", description=__doc__)
    add = parser.add_argument
    add("--case", action="append", choices=CASES, help="default: all")
    add("--kernel", default="6.12", help="default: 6.12")
    add("--transport", default="rdma", choices=("rdma", "tcp"), help="default: rdma")
    add("--cpus", default=1, type=int, help="of the guest; default: 1")
    add("--rounds", default=3, type=int, help="default: 3")
    add("--json", default=build / "bench/mount.json", type=Path, metavar="FILE")
    add("--prepare", action="store_true", help="only make the images")
    return parser.parse_args()


def main() -> int:
    build = (ROOT / os.environ.get("DLFS_BUILD", "build")).resolve()
    options = parse(build)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    cases = options.case or CASES
    disks = [
        image for case in cases if case in DATA_SETS for image in images(DATA_SETS[case], build)
    ]
    if options.prepare:
        return 0

    command: list[str | Path] = [ROOT / "scripts/vm", "--kernel", options.kernel]
    command += ["--cpus", str(options.cpus)]
    command += [f"--disk={disk}" for disk in disks]
    command += ["--", "python3", "-B", HERE / "guest.py", options.transport, str(options.rounds)]
    guest = subprocess.run([*command, *cases], stdout=subprocess.PIPE, text=True, check=False)
    if guest.returncode:
        return guest.returncode

    records = [json.loads(line) for line in guest.stdout.splitlines()]
    results = summary.Results(records)
    setting = {name: getattr(options, name) for name in ("kernel", "transport", "cpus", "rounds")}
    document = {
        "guest": setting,
        "measurements": records,
        "targets": [dataclasses.asdict(verdict) for verdict in summary.verdicts(results)],
    }
    options.json.parent.mkdir(parents=True, exist_ok=True)
    options.json.write_text(json.dumps(document, indent=1) + "\n")
    print("From a guest:", ", ".join(f"{name} {value}" for name, value in setting.items()))
    print("", summary.measurement_table(results), "", summary.verdict_table(results), sep="\n")
    print(f"\nEvery measurement is in {options.json}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
