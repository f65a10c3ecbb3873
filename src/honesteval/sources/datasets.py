"""Datasets from array files and from users' own code."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, default_collate

from honesteval.core.batches import OneByOne
from honesteval.core.errors import InputError, unknown
from honesteval.core.files import file_sha256
from honesteval.sources.array_files import read_arrays
from honesteval.sources.parts import DataParts


def arrays(path: str, x_key: str = "x", y_key: str = "y", labelled: bool = True) -> DataParts:
    """Further arrays of the file, with a value a sample, can be groups or metadata."""
    file = Path(path).expanduser()
    content = read_arrays(file)
    keys = [x_key, y_key] if labelled else [x_key]
    for key in keys:
        if key not in content:
            missing = unknown(f"array of {file.name}", key, content)
            raise InputError(f"{missing} Set data.x_key and data.y_key.")
        if content[key].ndim == 0 or content[key].dtype.kind not in "biuf":
            raise InputError(f"{key} in {file} is no array of numbers.\nSave a row a sample.")
    x, *y = (content[key] for key in keys)
    if y and len(y[0]) != len(x):
        raise InputError(f"{file} has {len(x):,} inputs and {len(y[0]):,} targets.\nSave as many.")
    record: dict[str, Any] = {"path": str(file.absolute()), "content": file_sha256(file)}
    if x.dtype == np.float64:  # NumPy's default, which a model in float32 would refuse
        x, record["transform"] = x.astype(np.float32), "float64 inputs cast to float32"
    wide = [a.astype(np.int64) if a.dtype.kind == "u" and a.itemsize > 1 else a for a in (x, *y)]
    dataset = TensorDataset(*(torch.from_numpy(np.require(a, requirements="W")) for a in wide))
    columns = {k: v for k, v in content.items() if k not in keys and v.shape == (len(x),)}
    return DataParts(dataset, labels=y[0] if y else None, columns=columns, record=record)


def custom(dataset: Any) -> DataParts:
    """A dataset, or a DataLoader over one. Its `classes` and `columns` are used if it has them."""
    collate = None
    if isinstance(dataset, DataLoader):
        loader: Any = dataset
        streamed = isinstance(loader.dataset, IterableDataset)
        if not streamed and len(loader.sampler) != len(loader.dataset):
            raise InputError("the DataLoader has a sampler.\nReturn a Subset of its dataset.")
        dataset, collate = dataset.dataset, dataset.collate_fn
    indexed = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    inputs_and_targets = isinstance(dataset, tuple) and all(hasattr(p, "shape") for p in dataset)
    if inputs_and_targets or not (indexed or isinstance(dataset, IterableDataset)):
        raise InputError(
            f"data.dataset gave a {type(dataset).__name__}.\n"
            "Have it return a torch Dataset or IterableDataset."
        )
    classes, columns = getattr(dataset, "classes", None), getattr(dataset, "columns", None)
    named = isinstance(classes, list | tuple) and all(isinstance(name, str) for name in classes)
    return DataParts(
        dataset,
        class_names=classes if named else None,
        columns=columns if isinstance(columns, dict) else {},
        collate=collate,
    )


@dataclass(frozen=True)
class Transformed:
    """A dataset of (input, ...) items, with a transform on the input."""

    dataset: Any
    transform: Callable[[Any], Any]

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        value, *rest = self.dataset[index]
        return self.transform(value), *rest


def collate_any_size(items: list[Any]) -> Any:
    """As torch does, but arrays of different sizes stay lists, for the model to take one by one."""
    if isinstance(items[0], tuple | list):
        columns = list(zip(*items, strict=True))
        if any(len({getattr(value, "shape", ()) for value in column}) > 1 for column in columns):
            inputs, *rest = (_stacked_if_even(column) for column in columns)
            return [OneByOne(inputs) if isinstance(inputs, list) else inputs, *rest]
    return default_collate(items)


def _stacked_if_even(column: tuple[Any, ...]) -> Any:
    even = len({getattr(value, "shape", ()) for value in column}) == 1
    return default_collate(list(column)) if even else [torch.as_tensor(v) for v in column]
