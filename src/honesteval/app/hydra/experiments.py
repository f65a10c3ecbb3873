"""What a temporal sweep leaves beside its runs: one table, and its plots."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from honesteval.core.options import build
from honesteval.core.result import Result
from honesteval.temporal import figures, parameters, recordings, tables

TABLE = "test_data.csv"


def request_of(analysis: Mapping[str, Any]) -> tables.Request:
    """The `analysis` node holds the options of `honesteval process`."""
    return build(tables.Request, analysis, "analysis")


def finish(folder: Path, runs: Sequence[Result], analysis: Mapping[str, Any]) -> list[Path]:
    """Returns the files that it wrote."""
    request = request_of(analysis)
    request = dataclasses.replace(request, additional_parameters=_telling_apart(runs, request))
    files = [folder / TABLE]
    # The plots always rest on the samples.
    for resolution in dict.fromkeys((request.sample_resolution, "sample")):
        wanted = dataclasses.replace(request, sample_resolution=resolution)
        with tables.collecting(wanted, folder) as parts:
            for run in runs:
                parts.add(recordings.of_run(run))
            if wanted == request:
                parts.write(files[0])
            if resolution == "sample":
                files += figures.plot_parts(parts, folder)
    return files


def _telling_apart(runs: Sequence[Result], request: tables.Request) -> tuple[str, ...]:
    """The additional parameters, and any swept key without which two runs would look alike."""
    settings = [parameters.of_run(run.provenance) for run in runs]
    fixed = [name for name in (request.parameter, request.category) if name]
    names = list(request.additional_parameters)

    def distinct(*more: str) -> int:
        return len({str(parameters.pick(own, [*fixed, *names, *more])) for own in settings})

    for key in dict.fromkeys(k for run in runs for k in parameters.overrides_of(run.provenance)):
        if distinct(key) > distinct():
            names.append(key)
    return tuple(names)
