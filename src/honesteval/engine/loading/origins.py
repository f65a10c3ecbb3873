"""The file or the row behind each sample of a dataset, where the dataset shows it."""

from pathlib import PurePath
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from honesteval.core.arrays import Fields, join, take
from honesteval.sources.data.transforms import Transformed

# As torchvision's datasets call them, and most that are written by hand.
_FILE_LISTS = ("samples", "paths", "files", "filenames", "image_paths", "images", "_image_files")


def dataset_origins(dataset: Any) -> Fields:
    """In dataset order. Only wrappers that are known to keep the order are looked into."""
    if isinstance(dataset, Subset):
        return take(dataset_origins(dataset.dataset), np.asarray(dataset.indices, dtype=np.int64))
    if isinstance(dataset, Transformed):
        return dataset_origins(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        parts = [dataset_origins(part) for part in dataset.datasets]
        return join(parts) if all("file" in part for part in parts) else {}
    known = getattr(dataset, "__dict__", {})  # a property might load every picture
    if isinstance(known.get("rows_in_file"), np.ndarray):
        return {"row": known["rows_in_file"]}
    for name in _FILE_LISTS:
        entries = known.get(name)
        if isinstance(entries, list | tuple) and len(entries) == len(dataset):
            files = [own[0] if isinstance(own, tuple) and own else own for own in entries]
            if all(map(_is_file_name, files)):
                return {"file": np.array(list(map(str, files)))}
    return {}


def _is_file_name(entry: Any) -> bool:
    """As against a text, which `samples` may hold as well."""
    if not isinstance(entry, str):
        return isinstance(entry, PurePath)
    _, dot, suffix = entry.rpartition(".")
    return bool(dot) and suffix.isalnum() and len(suffix) <= 11
