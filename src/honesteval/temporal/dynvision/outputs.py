"""DynVision's test_outputs.csv and test_responses.pt as a recording."""

from pathlib import Path

import numpy as np

from honesteval.core.arrays import Fields, take
from honesteval.core.errors import InputError, warn
from honesteval.temporal.dynvision.archive import stored_tensors
from honesteval.temporal.dynvision.settings import settings_of_files
from honesteval.temporal.measures import CONFIDENCES
from honesteval.temporal.recordings import INDICES, Recording

_KNOWN = ("image_index", "first_label_index", "accuracy", *CONFIDENCES)


def of_files(responses: Path, outputs: Path, decimal: str | None = None) -> Recording:
    columns, steps = _complete(_read_outputs(outputs, decimal), outputs)
    return Recording(
        f"{responses} with {outputs}",
        columns,
        steps,
        stored_tensors(responses),
        lambda names: settings_of_files(responses, outputs, names),
    )


def _read_outputs(path: Path, decimal: str | None) -> Fields:
    from honesteval.sources.files.tables import read_table

    table = read_table(path, decimal=decimal)
    columns: Fields = {}
    for name in INDICES:
        values = table.numbers(name)
        least = 0 if name in INDICES[:2] else -(2**31)
        bad = (values != np.rint(values)) | (values < least) | (values >= 2**31) | (values.ndim > 1)
        table.refuse(bad, name, "which is not an index.\nCorrect it.")
        columns[name] = values.astype(np.int64)
    spelt = {table.name(name): name for name in (*INDICES, *_KNOWN) if name in table}
    for name in table.names:
        if name not in table.unnamed and (key := spelt.get(name, name)) not in INDICES:
            values = table.numbers(name, missing=True) if key in CONFIDENCES else table.values(name)
            columns[key] = values if values.ndim == 1 else np.array(table.text(name, missing=True))
    return columns


def _complete(columns: Fields, path: Path) -> tuple[Fields, int]:
    """In order, each sample at each step once."""
    samples, steps = (int(columns[name].max()) + 1 for name in INDICES[:2])
    places = columns["sample_index"] * steps + columns["times_index"]
    distinct, first, place = np.unique(places, return_index=True, return_inverse=True)
    if len(distinct) < samples * steps:
        gap = int(np.append(distinct != np.arange(len(distinct)), True).argmax())
        raise InputError(
            f"{path} lacks {samples * steps - len(distinct):,} of {samples * steps:,} rows, the "
            f"first for sample {gap // steps:,} at step {gap % steps:,}.\n"
            "Run the test again if it ended early; samples and steps count from 0."
        )
    if len(distinct) < len(places):
        for name, column in columns.items():
            if (differs := column.astype(str) != column[first][place].astype(str)).any():
                sample, step = divmod(int(places[differs.argmax()]), steps)
                raise InputError(
                    f"{path} has several rows for sample {sample:,} at step {step:,}, which "
                    f"differ in {name}.\nKeep one row for each sample and step."
                )
        warn(f"{path} repeats {len(places) - len(distinct):,} rows; each was counted once.")
    return take(columns, first), steps
