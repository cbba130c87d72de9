# SPDX-License-Identifier: MIT
"""The examples, on a part of Fashion-MNIST."""

import gzip
import re
import runpy
import sys

import pytest


@pytest.fixture
def example(root_dir, monkeypatch, capsys):
    def example(name, *arguments):
        monkeypatch.syspath_prepend(root_dir / "examples")
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(root_dir / "examples" / name)["main"]()
        return capsys.readouterr().out

    return example


@pytest.fixture(scope="module")
def folders(root_dir, make_tree):
    fashion = runpy.run_path(root_dir / "scripts/demo/fashion_mnist.py")
    labels = gzip.decompress((fashion["SOURCE"] / "t10k-labels-idx1-ubyte.gz").read_bytes())[8:]
    pixels = gzip.decompress((fashion["SOURCE"] / "t10k-images-idx3-ubyte.gz").read_bytes())[16:]
    files = {}
    for index in range(3500):
        name = f"{'train' if index < 3000 else 'test'}/{labels[index]}/{index}.png"
        files[name] = fashion["png"](pixels[index * 784 : (index + 1) * 784])
    return make_tree(files)


def test_the_network_learns_and_goes_on_from_its_checkpoint(example, folders, tmp_path):
    words = "train_fashion_mnist.py", tmp_path / "v.img", "--checkpoint", tmp_path / "run.pt"
    assert example(*words, "--pack", folders, "--epochs", 2).count("epoch") == 2
    ((epoch, score),) = re.findall(r"epoch (\d): test accuracy ([\d.]+)%", example(*words))
    assert epoch == "2"
    assert float(score) > 40


def test_shuffles_are_compared_and_plotted(example, folders, pack, tmp_path):
    output = example("compare_shuffles.py", pack(folders)[0], tmp_path / "plot.svg", "--seeds", 1)
    scores = {name: float(mean) for name, mean in re.findall(r"(.+?) +([\d.]+)% ", output)}
    assert scores["chunk"] > scores["none"] + 10
    assert "test accuracy" in (tmp_path / "plot.svg").read_text()
