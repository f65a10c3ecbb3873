"""What a checkpoint says of how it was chosen, and whether that taints the samples at hand."""

import base64
import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import torch

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError
from honesteval.core.predictions.overlap import found_in
from honesteval.core.score import Check
from honesteval.sources.models.checkpoints import read_checkpoint

# In a checkpoint: {"metric", "value", "split", "candidates", "input_hashes" (int64), ...}.
# In safetensors it is JSON in the metadata, with the hashes in base 64.
SELECTION_KEY = "honesteval_selection"
_TALLY_KEY = "honesteval_tally"
BEST, LAST = "model_best.pth", "model_last.pth"
_VALIDATION = ("val", "valid", "validation")


def hashes_to_keep(samples: Mapping[str, Array]) -> torch.Tensor:
    hashes = samples.get("input_hashes", np.empty(0, dtype=np.uint64))
    return torch.from_numpy(np.unique(hashes).view(np.int64))


def as_metadata(selection: Mapping[str, Any]) -> dict[str, str]:
    hashes = base64.b64encode(selection["input_hashes"].numpy().astype("<i8").tobytes()).decode()
    return {SELECTION_KEY: json.dumps({**selection, "input_hashes": hashes})}


def selection_of(checkpoint: Path) -> dict[str, Any] | None:
    try:
        read = _from_pickle if zipfile.is_zipfile(checkpoint) else _from_metadata
        if (selection := read(checkpoint)) is None:
            return None
        json.dumps({**selection, "input_hashes": None}, allow_nan=False)
        return {
            **selection,
            "metric": str(selection["metric"]),
            "candidates": max(int(selection["candidates"]), _counted_since(checkpoint, selection)),
            "input_hashes": selection["input_hashes"].to(torch.int64),
        }
    except (KeyError, TypeError, ValueError, AttributeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{checkpoint} has a damaged record of how it was selected ({error!r:.100}).\n"
            f"Copy it again, or save it without its {SELECTION_KEY!r}."
        ) from error


def tally(best: Mapping[str, Any] | None, candidates: int) -> dict[str, Any]:
    """For the last checkpoint, which is written anyway, to count those that lose to the best."""
    winner = best and {key: best.get(key) for key in ("epoch", "step", "value", "fingerprint")}
    return {_TALLY_KEY: {"candidates": candidates, "best": winner}}


def _counted_since(checkpoint: Path, selection: Mapping[str, Any]) -> int:
    """A training that goes on, or was killed, has not yet put its full count in the record."""
    if checkpoint.name == BEST:
        with suppress(InputError, LookupError, TypeError):  # missing, or not the saver's
            last = read_checkpoint(checkpoint.with_name(LAST))[_TALLY_KEY]
            if last == tally(selection, last["candidates"])[_TALLY_KEY]:
                return int(last["candidates"])
    return 0


def _from_pickle(checkpoint: Path) -> Any:
    with zipfile.ZipFile(checkpoint) as archive:
        pickles = [name for name in archive.namelist() if name.endswith("/data.pkl")]
        if not pickles or SELECTION_KEY.encode() not in archive.read(pickles[0]):
            return None
    return read_checkpoint(checkpoint).get(SELECTION_KEY)


def _from_metadata(checkpoint: Path) -> Any:
    try:
        with safetensors.safe_open(checkpoint, "np") as file:
            text = (file.metadata() or {}).get(SELECTION_KEY)
    except (safetensors.SafetensorError, OSError):  # some other format
        return None
    if text is None:
        return None
    selection = json.loads(text)
    hashes = np.frombuffer(base64.b64decode(selection["input_hashes"]), "<i8")
    return {**selection, "input_hashes": torch.from_numpy(hashes.astype(np.int64))}


def selected_on_test(
    selection: Mapping[str, Any] | None, samples: Mapping[str, Array], split: str | None
) -> list[Check]:
    if selection is None or str(split).lower() in _VALIDATION:
        return []
    shared = found_in(samples, selection["input_hashes"].numpy().view(np.uint64))
    # A few inputs in both sets are chance.
    if shared.sum() <= 0.01 * min(len(shared), len(selection["input_hashes"])):
        return []
    message = (
        f"this checkpoint was the best of {selection['candidates']:,} by {selection['metric']} on "
        f"{shared.sum():,} of these {len(shared):,} samples, so the numbers are optimistic. "
        'Report on samples that played no part in the choice, or declare split="val".'
    )
    return [Check("selected-on-test", message)]
