# SPDX-License-Identifier: MIT
"""Data sets and a loader for PyTorch."""

from ._data_loader import DataLoader
from ._dataset import Dataset
from ._image_folder import ImageFolder, decode_image
from ._iterable import IterableDataset

__all__ = ["DataLoader", "Dataset", "ImageFolder", "IterableDataset", "decode_image"]
