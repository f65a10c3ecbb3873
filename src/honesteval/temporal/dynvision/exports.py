"""A run as DynVision's files."""

from pathlib import Path

import numpy as np

from honesteval._utils.files import PathLike, replacing
from honesteval._utils.tables import rows_of, write_csv
from honesteval.core.result import Result
from honesteval.temporal import parameters, recordings
from honesteval.temporal.dynvision.settings import SIDECAR
from honesteval.temporal.measures import BLOCK

OUTPUTS, RESPONSES = "test_outputs.csv", "test_responses.pt"


def export(result: Result, folder: PathLike) -> list[Path]:
    """Write a temporal run as DynVision's files, and return their paths.

    Args:
        result: Of the `Temporal` task. Its responses are put together in memory.
        folder: Gets test_outputs.csv, its config and test_responses.pt.

    Example:
        >>> logits = 3 * np.eye(2)[[[1, 0, 0], [1, 1, 1]]]
        >>> result = he.score(he.Temporal(2), targets=[[0, 0, -1], [1, 1, -1]], logits=logits)
        >>> he.temporal.export(result, "exported")[0].name
        'test_outputs.csv'
    """
    import torch
    import yaml

    recording = recordings.of_run(result)
    paths = [Path(folder, name) for name in (OUTPUTS, OUTPUTS + SIDECAR, RESPONSES)]
    Path(folder).mkdir(parents=True, exist_ok=True)
    with replacing(paths[0]) as scratch:
        write_csv(scratch, rows_of(recording.outputs))
    settings = parameters.of_run(result.provenance)
    # DynVision looks for `data.stim`; the stimulus's name is not the data's.
    settings |= {
        key.replace("stimulus.", "", 1): value
        for key, value in settings.items()
        if key.startswith("data.stimulus.") and key != "data.stimulus.name"
    }
    paths[1].write_text(yaml.safe_dump(settings, allow_unicode=True), encoding="utf-8")
    tensors = {}
    for name, responses in recording.responses.items():
        whole = None
        for rows, frames in responses.pieces(BLOCK, None):
            whole = np.empty(responses.shape, frames.dtype) if whole is None else whole
            whole.reshape(-1, *responses.shape[2:])[rows] = frames
        tensors[name] = torch.from_numpy(whole)
    with replacing(paths[2]) as scratch, scratch.open("wb") as file:
        torch.save(tensors, file)
    return paths
