"""A run as DynVision's files."""

from pathlib import Path

import numpy as np

from honesteval.core.files import PathLike, replacing
from honesteval.core.result import Result
from honesteval.report.formats import rows_of, write_csv
from honesteval.temporal import parameters, recordings
from honesteval.temporal.measures import BLOCK

OUTPUTS, RESPONSES = "test_outputs.csv", "test_responses.pt"


def export(result: Result, folder: PathLike) -> list[Path]:
    """Write test_outputs.csv, its config and test_responses.pt, which is put together in memory."""
    import torch
    import yaml

    recording = recordings.of_run(result)
    paths = [Path(folder, name) for name in (OUTPUTS, OUTPUTS + parameters.SIDECAR, RESPONSES)]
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
