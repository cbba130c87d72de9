"""Measures sweeps on a bed. As a program, it is the half of the suite that runs in the guest."""

import itertools
import json
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from compare import beds
from compare.plan import Plan, Point
from compare.runners import Figures, Runners, takes_part
from compare.tools import READER, CompareError, UnavailableError, describe_machine, output


@dataclass
class Outcome:
    runs: list[Figures] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    machines: dict[str, dict[str, str]] = field(default_factory=dict)

    def skip(self, bed: str, sweep: str, contender: str, reason: Exception) -> None:
        entry = {"bed": bed, "sweep": sweep, "contender": contender, "reason": str(reason)}
        if entry not in self.skipped:
            self.skipped.append(entry)


def _take_turns(runners: Runners, bed: str, point: Point, outcome: Outcome) -> Iterator[Figures]:
    """Round 0 warms up and counts system calls. Each round starts with another contender."""
    names = [name for name in point.contenders if takes_part(name, runners.served)]
    for number in range(runners.settings.rounds_of(point) + 1):
        for name in list(names):
            try:
                runs = runners.run(name, point, seed=number, counts_calls=number == 0)
            except UnavailableError as reason:
                outcome.skip(bed, point.sweep, name, reason)
                names.remove(name)
                continue
            place = {"bed": bed, "sweep": point.sweep, "label": point.label, "contender": name}
            facts = {"round": number, "contended": runners.is_contended(name, point)}
            yield from (place | facts | figures for figures in runs)
        names = names[1:] + names[:1]


def measure(
    name: str, bed: beds.Bed, points: Sequence[Point], plan: Plan, outcome: Outcome
) -> None:
    outcome.machines[name] = describe_machine()
    for volume, group in itertools.groupby(points, lambda point: point.volume):
        together = list(group)
        try:
            with bed.serve(volume) as served:
                runners = Runners(served, plan)
                for point in together:
                    print(f"{name}: {point.sweep}: {point.label}", flush=True)
                    outcome.runs += list(_take_turns(runners, name, point, outcome))
        except UnavailableError as reason:
            for point in together:
                outcome.skip(name, point.sweep, "all", reason)


@dataclass
class GuestJob:
    plan: Plan
    points: dict[str, list[Point]]
    disks: list[Path]


def main(job_file: str, outcome_file: str) -> None:
    job: GuestJob = pickle.loads(Path(job_file).read_bytes())
    outcome = Outcome()
    output("mount", "-t", "tracefs", "tracefs", "/sys/kernel/tracing")
    # See hold_counter() in reader.c.
    holder = subprocess.Popen([READER, "hold"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert holder.stdout
    holder.stdout.readline()
    os.chdir(os.environ["TMPDIR"])
    # For mdtest and nvmf_tgt, which may be installed anywhere.
    os.environ["PATH"] += ":" + os.environ["DLFS_HOST_PATH"]
    for name, points in job.points.items():
        transport, target = name.split("/")[:2]
        try:
            measure(name, beds.Guest(transport, target, job.disks), points, job.plan, outcome)
        finally:
            Path(outcome_file).write_text(json.dumps(vars(outcome)))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (CompareError, OSError) as error:
        sys.exit(f"compare: {error}")
