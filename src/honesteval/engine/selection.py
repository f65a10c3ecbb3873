"""What a checkpoint says of how it was chosen, and whether that taints the samples at hand."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.overlap import found_in
from honesteval.core.result import Check
from honesteval.sources.checkpoints import read_checkpoint

# In a checkpoint: {"metric", "value", "split", "candidates", "input_hashes" (int64), ...}
SELECTION_KEY = "honesteval_selection"
_VALIDATION = ("val", "valid", "validation")


def selection_of(checkpoint: Path) -> dict[str, Any] | None:
    if not zipfile.is_zipfile(checkpoint):
        return None
    with zipfile.ZipFile(checkpoint) as archive:
        pickles = [name for name in archive.namelist() if name.endswith("/data.pkl")]
        if not pickles or SELECTION_KEY.encode() not in archive.read(pickles[0]):
            return None
    return read_checkpoint(checkpoint).get(SELECTION_KEY)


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
