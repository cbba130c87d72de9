"""All runs of a benchmark, kept as JSON, and the statistics over them."""

import json
import statistics
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Record:
    data: str
    state: str
    name: str
    setting: str
    round: int
    figures: dict[str, float]

    @property
    def rate(self) -> float:
        return self.figures["samples"] / self.figures["seconds"]


@dataclass(frozen=True)
class Spread:
    median: float
    least: float
    most: float

    @staticmethod
    def of(values: Iterable[float]) -> "Spread":
        ordered = sorted(values)
        return Spread(statistics.median(ordered), ordered[0], ordered[-1])

    def text(self, show: Callable[[float], str]) -> str:
        return f"{show(self.median)} ({show(self.least)} to {show(self.most)})"


@dataclass
class Results:
    machine: dict[str, str] = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def load(path: Path) -> "Results":
        stored = json.loads(path.read_text())
        records = [Record(**record) for record in stored["records"]]
        return Results(stored["machine"], records, stored["skipped"])

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1))

    def data_sets(self) -> list[str]:
        return list(dict.fromkeys(r.data for r in self.records if r.state != "probe"))

    def find(self, data: str, state: str, name: str) -> list[Record]:
        return [r for r in self.records if (r.data, r.state, r.name) == (data, state, name)]

    def best(self, data: str, state: str, *names: str) -> list[Record]:
        """The runs of whichever contender and setting has the highest median rate."""
        groups: dict[tuple[str, str], list[Record]] = {}
        for name in names:
            for record in self.find(data, state, name):
                groups.setdefault((name, record.setting), []).append(record)
        return max(groups.values(), key=lambda runs: rates(runs).median, default=[])


def rates(runs: list[Record]) -> Spread:
    return Spread.of(run.rate for run in runs)


def ratios(ours: list[Record], theirs: list[Record]) -> Spread:
    """Pairs runs by round, since the machine drifts between rounds."""
    by_round = {run.round: run.rate for run in theirs}
    return Spread.of(run.rate / by_round[run.round] for run in ours)
