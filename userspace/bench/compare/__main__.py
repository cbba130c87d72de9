"""Reads the same samples through the kernel and through SPDK, beside ext4, XFS, EROFS and Redis.

It runs in the lab (guests, and loopback) unless --overwrite gives it devices of your own.
"""

import argparse
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import beds, plan, report, summary
from compare.data import MIB, Data
from compare.measure import GuestJob, Outcome, measure
from compare.plan import Plan, Point
from compare.tools import BUILD, ROOT, CompareError, describe_machine, describe_versions

SLOW_DISK_RATE = 12_000_000
QUICK = {
    "rdma/kernel": ("paths", "metadata", "mdtest", "members"),
    plan.LOOPBACK: ("backends", "exact", "batch", "depth", "compute", "cores", "redis"),
}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make compare ARGS=", description=__doc__)
    add = parser.add_argument
    add("--sweep", action="append", choices=plan.SWEEPS, help="default: all")
    add("--bed", action="append", choices=plan.BEDS, help="default: those of each sweep")
    add("--quick", action="store_true", help="check that it all works; the times mean nothing")
    add("--rounds", type=positive, help="default: 3; short sweeps take several times as many")
    add("--mebibytes", type=positive, metavar="N", help="of each sample size (16; own: 1024)")
    add("--cpus", type=positive, help="of the guest (2)")
    add("--kernel", default="6.12", choices=("6.1", "6.12"), help="of the guest (6.12)")
    add("--output", type=Path, default=BUILD / "compare", metavar="DIR", help="(build/compare)")
    add("--add", action="store_true", help="keep the other sweeps of the last results in DIR")
    add("--prepare", action="store_true", help="only make the images")
    add(
        "--overwrite",
        action="append",
        default=[],
        metavar="DEVICE[=ADDRESS]",
        help="DESTROY and measure this blank device; ADDRESS is SPDK's way to the same namespace",
    )
    add("--overwrite-local", type=Path, metavar="DEVICE", help="the same, for local ext4")
    options = parser.parse_args()
    if options.overwrite and options.bed:
        parser.error("--bed is for the lab, and --overwrite for your own devices: give one")
    if options.overwrite_local and not options.overwrite:
        parser.error("--overwrite-local needs --overwrite")
    if len({"=" in text for text in options.overwrite}) > 1:
        parser.error("give an ADDRESS for every device, or for none")
    options.cpus = options.cpus or (1 if options.quick else 2)
    return options


def make_plan(options: argparse.Namespace) -> Plan:
    mebibytes, run_ms, exact = (1024, 3000, 1 << 18) if options.overwrite else (16, 250, 512)
    if options.quick:
        mebibytes, run_ms, exact = 1, 0, 64
    has_mdtest = bool(shutil.which("mdtest") and shutil.which("mpirun"))
    data = Data(options.output / "data", (options.mebibytes or mebibytes) * MIB, has_mdtest)
    rounds = options.rounds or (1 if options.quick else 3)
    return Plan(data, rounds, run_ms, exact, options.quick, len(options.overwrite) or 16)


def choose_points(options: argparse.Namespace, settings: Plan) -> dict[str, list[Point]]:
    chosen: dict[str, list[Point]] = {}
    for name, sweep in plan.SWEEPS.items():
        if options.overwrite:
            names = [plan.OWN] if name in (options.sweep or set(plan.SWEEPS) - {"paths"}) else []
        elif options.quick and not options.sweep:
            names = [bed for bed in options.bed or QUICK if name in QUICK.get(bed, ("backends",))]
        elif options.sweep:
            names = list(options.bed or sweep.beds) if name in options.sweep else []
        else:
            names = [bed for bed in sweep.beds if bed in (options.bed or plan.BEDS)]
        for bed in names:
            is_here = bed in (plan.OWN, plan.LOOPBACK)
            cpus = len(os.sched_getaffinity(0)) if is_here else options.cpus
            chosen.setdefault(bed, []).extend(settings.points(name, bed, cpus))
    return chosen


def in_guest(options: argparse.Namespace, job: GuestJob, outcome: Outcome) -> None:
    with tempfile.TemporaryDirectory(dir=options.output) as folder:
        Path(folder, "job").write_bytes(pickle.dumps(job))
        command = [str(ROOT / "scripts/vm"), f"--kernel={options.kernel}", f"--cpus={options.cpus}"]
        command += [f"--share={options.output}", *(f"--disk={disk}" for disk in job.disks)]
        command += [f"--disk-rate={SLOW_DISK_RATE}"] if plan.SLOW_DISK in job.points else []
        command += [f"--env=PYTHONPATH={ROOT}/userspace/bench", f"--env=DLFS_BUILD={BUILD}"]
        command += ["--env=SPDK_DIR"] if "SPDK_DIR" in os.environ else []
        command += [f"--env=DLFS_HOST_PATH={os.environ['PATH']}"]
        command += [
            "--",
            "/usr/bin/python3",
            "-m",
            "compare.measure",
            f"{folder}/job",
            f"{folder}/out",
        ]
        try:
            if subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode:
                raise CompareError("the guest failed")
        finally:
            if Path(folder, "out").exists():
                found = Outcome(**json.loads(Path(folder, "out").read_text()))
                outcome.runs += found.runs
                outcome.skipped += found.skipped
                outcome.machines |= found.machines


def own_bed(options: argparse.Namespace) -> beds.Own:
    pairs = [text.partition("=") for text in options.overwrite]
    local = options.overwrite_local.resolve() if options.overwrite_local else None
    devices = [Path(device).resolve() for device, _, _ in pairs]
    return beds.Own(devices, [address for _, _, address in pairs if address], local)


def run(
    options: argparse.Namespace, settings: Plan, points: dict[str, list[Point]], outcome: Outcome
) -> None:
    if plan.OWN in points:
        bed = own_bed(options)
        bed.check([point.volume for point in points[plan.OWN]])
        measure(plan.OWN, bed, points[plan.OWN], settings, outcome)
    if plan.LOOPBACK in points:
        measure(plan.LOOPBACK, beds.Loopback(), points[plan.LOOPBACK], settings, outcome)
    for boot in ((plan.SLOW_DISK,), plan.FABRICS):
        if part := {name: points[name] for name in boot if name in points}:
            images = (i for each in part.values() for point in each for i in point.volume.images)
            in_guest(options, GuestJob(settings, part, list(dict.fromkeys(images))), outcome)


def keep_earlier(outcome: Outcome, path: Path) -> None:
    earlier = json.loads(path.read_text())
    done = {(entry["bed"], entry["sweep"]) for entry in [*outcome.runs, *outcome.skipped]}
    outcome.runs += [run for run in earlier["runs"] if (run["bed"], run["sweep"]) not in done]
    outcome.skipped += [e for e in earlier["skipped"] if (e["bed"], e["sweep"]) not in done]
    outcome.machines = earlier["machines"] | outcome.machines


def publish(options: argparse.Namespace, settings: Plan, outcome: Outcome) -> None:
    results = options.output / "results.json"
    if options.add and results.exists():
        keep_earlier(outcome, results)
    outcome.machines["host"] = describe_machine()
    rows = summary.rows(outcome.runs)
    document = {
        "date": time.strftime("%Y-%m-%d %H:%M %Z"),
        "is_quick": options.quick,
        "mebibytes_of_each_size": settings.data.set_bytes // MIB,
        "versions": describe_versions(),
        "verdicts": summary.verdicts(outcome.runs),
        "summary": rows,
        **vars(outcome),
    }
    results.write_text(json.dumps(document) + "\n")
    (options.output / "report.html").write_text(report.page(document))
    print(f"\n{report.digest(document)}\nSee {options.output}/report.html and results.json")


def main() -> None:
    options = parse()
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    options.output = options.output.resolve()
    if options.overwrite:
        own_bed(options).check([])
    settings = make_plan(options)
    points = choose_points(options, settings)
    if options.prepare:
        return
    outcome = Outcome()
    try:
        run(options, settings, points, outcome)
    finally:
        # The points that were finished outlast a failure or an interrupt.
        if outcome.runs or outcome.skipped:
            publish(options, settings, outcome)


if __name__ == "__main__":
    try:
        main()
    except (CompareError, OSError) as error:
        sys.exit(f"compare: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
