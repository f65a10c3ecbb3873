"""One split of a Hugging Face dataset: from a saved folder, Parquet files or the hub."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, import_extra, listed

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_SPLIT = re.compile(r"(?<![a-z])(train|val|dev|test)(?:ing|id|idation)?(?![a-z])")


def load_split(path: str, split: str, subset: str | None, revision: str | None) -> Any:
    datasets = import_extra("datasets", "datasets")
    local = Path(path).expanduser()
    with _loading(datasets, path):
        if any((local / name).is_file() for name in ("dataset_dict.json", "state.json")):
            _refuse_subset(subset, path)
            loaded = datasets.load_from_disk(str(local))
        elif local.is_dir():
            loaded = datasets.load_dataset(str(local), subset)
        elif local.is_file() or "*" in path or path.endswith(".parquet"):
            _refuse_subset(subset, path)
            loaded = datasets.Dataset.from_parquet(_parquet_files(local))
        elif _HUB_NAME.fullmatch(path):
            options = {"split": split, "revision": revision, "trust_remote_code": False}
            return datasets.load_dataset(path, subset, **options)
        else:
            raise InputError(
                f"{local} does not exist.\nSet data.path to a saved dataset, Parquet files or a "
                "name on the hub."
            )
    if not isinstance(loaded, dict):
        _doubt_split(path, split, None if not local.is_dir() else loaded.split)
        return loaded
    if split not in loaded:
        raise InputError(
            f"{path} has no split {split!r}.\nSet data.split to one of: {listed(loaded, 20)}."
        )
    return loaded[split]


@contextlib.contextmanager
def _loading(datasets: Any, path: str) -> Iterator[None]:
    had_bars = not datasets.utils.are_progress_bars_disabled()
    datasets.disable_progress_bars()
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the library fails in many ways, and wraps the cause
        cause = " ".join(str(error.__cause__ or error).split())[:300] or type(error).__name__
        raise InputError(
            f"the dataset {path} cannot be loaded ({cause}).\nCheck data.path, data.subset and "
            "data.split. A name that is no file or folder is looked for on the hub."
        ) from error
    finally:
        if had_bars:
            datasets.enable_progress_bars()


def _parquet_files(local: Path) -> list[str]:
    files = [str(local)] if local.is_file() else sorted(glob.glob(str(local)))  # noqa: PTH207
    if not files:
        raise InputError(f"no file is called {local}.\nCorrect data.path.")
    shared = os.path.commonpath(files)
    splits = {name for file in files for name in _SPLIT.findall(file[len(shared) :].lower())}
    if len(splits) > 1:
        doubt(
            "ambiguous-split",
            f"{local} matches the files of several splits ({listed(sorted(splits))}), and all were "
            "read. Narrow data.path to one split's files, or give their folder and data.split.",
        )
    return [glob.escape(file) for file in files]


def _refuse_subset(subset: str | None, path: str) -> None:
    if subset is not None:
        raise InputError(f"{path} has no subsets.\nLeave data.subset out.")


def _doubt_split(path: str, split: str, own: Any) -> None:
    """The app asks for "test" where no split is named, so only another name says anything."""
    if split == "test" or split[:3].lower() in f"{Path(path).name} {own or ''}".lower():
        return
    doubt(
        "ambiguous-split",
        f"{path} has no splits, so all of it was read, and {split!r} only names it. For another "
        "split, set data.path to that one's files.",
    )
