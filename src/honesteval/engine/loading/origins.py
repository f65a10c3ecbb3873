"""The file or the row behind each sample of a dataset, where the dataset shows it.

A wrong file is worse than none, and a dataset may shuffle or repeat its list as it reads. So some
items are read again, to see that they come from the entries that they seem to.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, DataLoader, Subset

from honesteval.core.arrays import Array, Fields, join, take
from honesteval.engine.loading.loader_pass import LoaderPass
from honesteval.engine.loading.wrappers import length

# As torchvision's datasets call their lists, and most that are written by hand.
_OF_FILES = re.compile(r"sample|path|file|im(a?g|_)|item|data", re.IGNORECASE)
_OF_TARGETS = re.compile(r"mask|label|target|seg|ann|depth|gt", re.IGNORECASE)
_FILE_NAME = re.compile(r"\.\w{1,11}\Z")  # as against a text, which `samples` may hold as well
_TRIED = 16  # items of each list
_TRIED_REPEATS = 200
_DEEPEST = 8  # wrappers around one another
_Place = tuple[dict[str, Any], str]  # of a list: a dataset's attributes, and its name there


def seen_origins(test: LoaderPass, with_files: bool) -> list[Fields]:
    """The `ids` that a pass gave, with their `file` or `row`; nothing if those are not known."""
    in_order = test.batched and not (test.streamed or test.reordered or test.order_in_doubt())
    if not (test.seen and in_order and type(test.loader).__iter__ is DataLoader.__iter__):
        return []
    ids, positions, hashes = zip(*test.seen, strict=True)
    places: list[_Place] = []
    try:
        known = take(_guessed(test.dataset, places, _DEEPEST), at := np.concatenate(positions))
        if "file" in known and with_files:
            known = _confirmed(test.dataset, places, known, at, np.concatenate(hashes))
        elif "file" in known:
            return []
    except Exception:  # the dataset is the user's code, and the numbers do not need this
        return []
    return [{"ids": np.concatenate(ids), **known}] if known else []


def _guessed(dataset: Any, places: list[_Place], depth: int) -> Fields:
    """In dataset order. Beside each `file` is the number of its `list` among `places`."""
    if depth == 0 or not hasattr(type(dataset), "__getitem__"):
        return {}
    if isinstance(dataset, Subset):
        whole = _guessed(dataset.dataset, places, depth - 1)
        return take(whole, np.asarray(dataset.indices, dtype=np.int64))
    if isinstance(dataset, ConcatDataset):
        parts = [_guessed(part, places, depth - 1) for part in dataset.datasets if length(part)]
        return join(parts) if all("file" in part for part in parts) else {}
    known = getattr(dataset, "__dict__", {})  # a property might load every picture
    if isinstance(known.get("rows_in_file"), np.ndarray):
        return {"row": known["rows_in_file"]}
    names = [name for name in known if _OF_FILES.search(name) and not _OF_TARGETS.search(name)]
    for name in names:
        entries = known[name]
        is_list = isinstance(entries, list | tuple) and len(entries) == len(dataset)
        if is_list and all(map(_file_of, entries)):
            with _watching([(known, name)]) as read:
                dataset[0]
            if read:
                places.append((known, name))
                files = np.array(list(map(_file_of, entries)), dtype=object)
                return {"file": files, "list": np.full(len(files), len(places))}
    # Only files can be confirmed, so rows pass through no wrapper of the user's.
    is_ours = type(dataset).__module__.startswith("honesteval.")
    for inner in list(known.values()):
        if hasattr(inner, "__dict__") and length(inner) == len(dataset):
            found = _guessed(inner, places, depth - 1)
            if "file" in found or (found and is_ours):
                return found
    return {}


def _file_of(entry: Any) -> str | None:
    entry = entry[0] if isinstance(entry, tuple | list) and entry else entry
    is_file = isinstance(entry, PurePath) or (isinstance(entry, str) and _FILE_NAME.search(entry))
    return str(entry) if is_file else None


def _confirmed(
    dataset: Any, places: list[_Place], known: Fields, positions: Array, hashes: Array
) -> Fields:
    files = known["file"]
    with _watching(places) as read:

        def reads_its_file(row: int) -> bool:
            read.clear()
            position, several = int(positions[row]), getattr(dataset, "__getitems__", None)
            several([position]) if several else dataset[position]
            return read == {files[row]}

        # A dataset that cannot read a file may give another's picture, which is then seen twice.
        _, content, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        twice = np.flatnonzero(counts[content] > 1).tolist()
        strays = [row for row in twice[:_TRIED_REPEATS] if not reads_its_file(row)]
        strays += twice[_TRIED_REPEATS:] if strays else []
        files[strays] = None
        for own in np.unique(known["list"]):
            rows = np.setdiff1d(np.flatnonzero(known["list"] == own), strays)
            tried = np.random.default_rng(0).permutation(rows)[:_TRIED]
            if not (len(tried) and all(map(reads_its_file, tried))):
                return {}
    return {"file": files}


@contextmanager
def _watching(places: list[_Place]) -> Iterator[set[str | None]]:
    """Yields the files that are looked up in these lists, until the block ends."""
    read: set[str | None] = set()

    class Watched(list[Any]):
        def __getitem__(self, index: Any) -> Any:
            read.add(_file_of(entry := super().__getitem__(index)))
            return entry

    lists = [known[name] for known, name in places]
    try:
        for (known, name), entries in zip(places, lists, strict=True):
            known[name] = Watched(entries)
        yield read
    finally:
        for (known, name), entries in zip(places, lists, strict=True):
            known[name] = entries
