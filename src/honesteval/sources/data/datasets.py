"""Datasets from array files and from users' own code."""

from collections.abc import Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, default_collate

from honesteval._utils.files import file_sha256
from honesteval.core.arrays import Array
from honesteval.core.batches import OneByOne
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, unknown
from honesteval.sources.data.transforms import masks_as_arrays
from honesteval.sources.files.array_files import read_arrays
from honesteval.sources.files.label_matrix import NAME_ARRAYS, places
from honesteval.sources.parts import ANY_TASK, DataParts, ForTask, ModelParts


def arrays(
    path: str,
    x_key: str = "x",
    y_key: str = "y",
    labelled: bool = True,
    model: ModelParts | None = None,
    class_names: Sequence[str] | None = None,
    task: ForTask = ANY_TASK,
) -> DataParts:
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
    names = None
    if y and task.target_kind == "labels":
        known = class_names or (model.labels if model else None)
        y[0], names = _by_name(file, content, y[0], known)
    record: dict[str, Any] = {"path": str(file.absolute()), "content": file_sha256(file)}
    if x.dtype == np.float64:  # NumPy's default, which a model in float32 would refuse
        x, record["transform"] = x.astype(np.float32), "float64 inputs cast to float32"
    wide = [a.astype(np.int64) if a.dtype.kind == "u" and a.itemsize > 1 else a for a in (x, *y)]
    dataset = TensorDataset(*(torch.from_numpy(np.require(a, requirements="W")) for a in wide))
    vars(dataset)["rows_in_file"] = np.arange(len(x))  # which data.limit would hide
    columns = {k: v for k, v in content.items() if k not in keys and v.shape == (len(x),)}
    labels = y[0] if y else None
    return DataParts(dataset, class_names=names, labels=labels, columns=columns, record=record)


def _by_name(
    file: Path, content: Mapping[str, Array], targets: Array, known: Sequence[str] | None
) -> tuple[Array, Sequence[str] | None]:
    """Multi-label targets in the order of the `known` labels, if the file names its own."""
    key = next((key for key in NAME_ARRAYS if key in content), None)
    if key is None or targets.ndim != 2:
        return targets, None
    if content[key].shape != targets.shape[1:]:
        raise InputError(
            f"{key} in {file} has shape {content[key].shape}, and the targets {targets.shape}.\n"
            "Save a name for each label."
        )
    own = [str(name) for name in content[key].tolist()]
    remedy = f"Set data.class_names to the names in {key}, in the order of the model's outputs."
    return targets[:, places(file, own, own, known or own, remedy)], known or own


def custom(dataset: Any) -> DataParts:
    """A dataset, or a DataLoader over one. Its `classes` and `columns` are used if it has them."""
    collate = None
    if isinstance(dataset, DataLoader):
        loader: Any = dataset
        streamed = isinstance(loader.dataset, IterableDataset)
        if not streamed and len(loader.sampler) != len(loader.dataset):
            raise InputError("the DataLoader has a sampler.\nReturn a Subset of its dataset.")
        if not streamed and loader.batch_size is None and isinstance(loader.batch_sampler, Sized):
            _doubt_left_out(loader)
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


def _doubt_left_out(loader: Any) -> None:
    """Only the dataset and the collate function of a user's loader are used."""
    given = len({repr(i) for batch in loader.batch_sampler for i in batch})
    size = len(loader.dataset)
    if given < size:
        doubt(
            "ambiguous-split",
            f"the DataLoader's batch sampler gives {given:,} of its dataset's {size:,} samples, "
            "and all were evaluated. For a part of them, return a Subset.",
        )


def collate_any_size(items: list[Any]) -> Any:
    """As torch does, but arrays of different sizes stay lists, for the model to take one by one."""
    if isinstance(items[0], tuple | list) and any(isinstance(p, Image.Image) for p in items[0][1:]):
        items = [[inputs, *masks_as_arrays(rest)] for inputs, *rest in items]
    first = items[0]
    if _have_same_shapes(items):
        return default_collate(items)
    if isinstance(first, Mapping):
        return {key: collate_any_size([item[key] for item in items]) for key in first}
    if isinstance(first, tuple | list):
        return [collate_any_size(list(column)) for column in zip(*items, strict=True)]
    return OneByOne(torch.as_tensor(item) for item in items)


def collate_objects(items: list[Any]) -> Any:
    """A list of the pictures and one of their targets, as torchvision's detectors take them."""
    if isinstance(items[0], Mapping):
        return {key: [item[key] for item in items] for key in items[0]}
    return [list(column) for column in zip(*items, strict=True)]


def _have_same_shapes(items: Sequence[Any]) -> bool:
    """A column at a time, so that only the first item's structure is looked at."""
    first = items[0]
    if isinstance(first, Mapping):
        return all(_have_same_shapes([item[key] for item in items]) for key in first)
    if isinstance(first, tuple | list):
        return all(_have_same_shapes(column) for column in zip(*items, strict=False))
    return len({getattr(item, "shape", None) for item in items}) == 1
