# SPDX-License-Identifier: MIT
"""Trains a small network on Fashion-MNIST from a volume, alone or under torchrun.

    python train_fashion_mnist.py fashion.img --pack build/demo/fashion-mnist
    torchrun --nproc-per-node 2 train_fashion_mnist.py fashion.img --checkpoint run.pt

With --checkpoint, a run that was stopped goes on where it was, on any number of ranks.
"""

import argparse
import io
import os
from pathlib import Path
from typing import Any

import dlfs
import dlfs.torch
import numpy as np
import torch
from PIL import Image

BATCH_SIZE = 128
LEARNING_RATE = 0.1
STEPS_BETWEEN_CHECKPOINTS = 100


def decode(png: bytes) -> Any:
    pixels = np.asarray(Image.open(io.BytesIO(png)), np.float32)
    return torch.from_numpy(pixels.ravel() / 255)


def make_network() -> Any:
    return torch.nn.Sequential(torch.nn.Linear(784, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10))


def train_step(network: Any, optimizer: Any, images: Any, labels: Any) -> None:
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(network(images), labels).backward()
    optimizer.step()


def accuracy(network: Any, test: dlfs.View) -> float:
    # "uneven" gives each sample to exactly one rank, with no repeats to skew the count.
    batches = dlfs.torch.IterableDataset(test, transform=decode, tail="uneven")
    correct = torch.tensor(0)
    with torch.no_grad():
        for images, labels in batches:
            correct += (network(images).argmax(1) == labels).sum()
    if torch.distributed.is_initialized():
        torch.distributed.all_reduce(correct)
    return int(correct) / len(test)


def train(volume: dlfs.Volume, epochs: int, workers: int, checkpoint: Path | None) -> None:
    is_distributed = torch.distributed.is_initialized()
    is_first = not is_distributed or torch.distributed.get_rank() == 0
    batches = dlfs.torch.IterableDataset(volume.select("train"), BATCH_SIZE, transform=decode)
    loader = dlfs.torch.DataLoader(batches, num_workers=workers)
    network = make_network()
    if checkpoint and checkpoint.exists():
        saved = torch.load(checkpoint)
        network.load_state_dict(saved["network"])
        loader.load_state_dict(saved["loader"])
    trained = torch.nn.parallel.DistributedDataParallel(network) if is_distributed else network
    optimizer = torch.optim.SGD(trained.parameters(), LEARNING_RATE)

    def save() -> None:
        if checkpoint and is_first:
            state = {"network": network.state_dict(), "loader": loader.state_dict()}
            torch.save(state, f"{checkpoint}.partial")
            os.replace(f"{checkpoint}.partial", checkpoint)

    for epoch in range(loader.epoch, epochs):
        for step, (images, labels) in enumerate(loader, 1):
            train_step(trained, optimizer, images, labels)
            if step % STEPS_BETWEEN_CHECKPOINTS == 0:
                save()
        save()
        score = accuracy(network, volume.select("test"))
        if is_first:
            print(f"epoch {epoch}: test accuracy {score:.2%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("volume")
    parser.add_argument("--pack", metavar="FOLDER", help="first pack train/ and test/ from here")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--checkpoint", type=Path)
    arguments = parser.parse_args()
    if "WORLD_SIZE" in os.environ:
        if arguments.pack:
            parser.error("pack once, without torchrun")
        torch.distributed.init_process_group("gloo")
    if arguments.pack and not os.path.exists(arguments.volume):
        dlfs.pack(arguments.pack, arguments.volume)
    train(dlfs.open(arguments.volume), arguments.epochs, arguments.workers, arguments.checkpoint)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
