# SPDX-License-Identifier: MIT
"""Plots test accuracy on Fashion-MNIST under each shuffle, over several seeds.

Fails if the mean for chunk shuffling lies below the range of exact shuffling's seeds.
"""

import argparse
import statistics
import sys
from pathlib import Path
from typing import Any

import dlfs
import matplotlib
import torch
from matplotlib.figure import Figure
from train_fashion_mnist import BATCH_SIZE, LEARNING_RATE, decode, make_network, train_step

# The default window holds half of this data set, so a small one stands in for a large data set.
SHUFFLES: dict[str, dict[str, Any]] = {
    "exact": {"shuffle": "exact"},
    "chunk": {"shuffle": "chunk"},
    "chunk, window 1,024": {"shuffle": "chunk", "window": 1024},
    "none": {"shuffle": "none"},
}


def final_accuracy(volume: dlfs.Volume, images: Any, seed: int, epochs: int, name: str) -> float:
    torch.manual_seed(seed)
    network = make_network()
    loader = dlfs.Loader(volume.select("train"), BATCH_SIZE, seed, **SHUFFLES[name])
    optimizer = torch.optim.SGD(network.parameters(), LEARNING_RATE)
    # Without decay the last few batches decide the accuracy, and their noise hides the shuffle.
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epochs * len(loader))
    for _ in range(epochs):
        for batch in loader:
            train_step(network, optimizer, images[batch.ids], torch.from_numpy(batch.labels))
            schedule.step()
    test = volume.select("test")
    guesses = network(images[test.ids.copy()]).argmax(1).numpy()
    return float((guesses == test.labels).mean() * 100)


def plot(scores: dict[str, list[float]], path: Path) -> None:
    figure = Figure(figsize=(8, 2.6), layout="constrained")
    whole, close = figure.subplots(1, 2, sharey=True)
    for row, (name, values) in enumerate(scores.items()):
        for axes in (whole,) if name == "none" else (whole, close):
            axes.plot(values, [row] * len(values), "o", color="#1f6fb2", alpha=0.6)
    close.axvspan(min(scores["exact"]), max(scores["exact"]), color="#a9b1ba", alpha=0.3, lw=0)
    whole.set(xlim=(0, 100), ylim=(len(scores) - 0.5, -0.5), xlabel="test accuracy, %")
    whole.set_yticks(range(len(scores)), list(scores))
    close.set_xlabel("the same, magnified; grey: the range of exact")
    figure.suptitle("Fashion-MNIST, packed from class-sorted folders: a dot for each seed")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dlfs"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("volume", help="as train_fashion_mnist.py packs it")
    parser.add_argument("plot", type=Path, help="an SVG or PNG file to write")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    volume = dlfs.open(arguments.volume)
    # Decoding would take most of the time, so it is done once. The loader gives the order.
    images = torch.stack([decode(sample) for sample in volume.select()])
    scores = {}
    for name in SHUFFLES:
        values = scores[name] = [
            final_accuracy(volume, images, seed, arguments.epochs, name)
            for seed in range(arguments.seeds)
        ]
        spread = f"{min(values):.2f} to {max(values):.2f}"
        print(f"{name:20} {statistics.mean(values):.2f}% ({spread})", flush=True)
    plot(scores, arguments.plot)
    if statistics.mean(scores["chunk"]) < min(scores["exact"]):
        print("chunk shuffling is worse than every seed of exact shuffling", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
