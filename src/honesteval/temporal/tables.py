"""The tidy table of an experiment: every recording's rows, beside its parameters."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from annotated_types import Ge, Gt

from honesteval._utils.files import PathLike, replacing
from honesteval._utils.tables import write_csv
from honesteval.core.errors import InputError, listed, warn
from honesteval.core.options import validate
from honesteval.core.result import Result
from honesteval.runs.run import load
from honesteval.temporal import recordings
from honesteval.temporal.columns import Budget, sample_columns
from honesteval.temporal.measures import Measures
from honesteval.temporal.parameters import Settings

CLASS_KEYS = ["first_label_index", "times_index"]
_OF_SAMPLE = ("sample_index", "image_index", recordings.GROUP)
_ROWS_AT_ONCE = 5_000


@dataclass(frozen=True)
class Request:
    """What a table holds. Without `measures`, it has all that the input allows but the top-k."""

    parameter: str | None = None
    category: str | None = None
    additional_parameters: Sequence[str] = ("epoch",)
    measures: Sequence[str] | None = None
    sample_resolution: Literal["sample", "class"] = "sample"
    batch_size: Annotated[int, Ge(1)] | None = None
    memory_limit_gb: Annotated[float, Gt(0)] = 4.0

    def __post_init__(self) -> None:
        validate(self)
        Measures.named(self.measures)


@dataclass
class Parts:
    """Takes recordings one at a time and keeps their rows in `folder`, not in memory."""

    request: Request
    folder: Path
    settings: list[Settings] = field(default_factory=list)
    rows: int = 0
    _names: dict[str, None] = field(default_factory=dict)
    _varying: set[str] = field(default_factory=set)
    _text: set[str] = field(default_factory=set)

    def add(self, recording: recordings.Recording) -> None:
        request = self.request
        settings = self._settings_of(recording)
        budget = Budget(request.memory_limit_gb, request.batch_size)
        columns = sample_columns(recording, Measures.named(request.measures), budget)
        frame = pd.DataFrame({k: v for k, v in columns.items() if k not in settings}, copy=False)
        if request.sample_resolution == "class":
            frame = frame.drop(columns=list(_OF_SAMPLE), errors="ignore")
        self._names |= dict.fromkeys(frame)
        frame = self._by_class(frame) if request.sample_resolution == "class" else frame
        if settings in self.settings:
            warn(
                f"{recording.name} has the same parameters as an earlier input, so the table "
                "cannot tell their rows apart. Name what differs as an additional parameter."
            )
        frame.to_parquet(self.folder / str(len(self.settings)), compression=None, index=False)
        self.settings.append(settings)
        self.rows += len(frame)

    def _settings_of(self, recording: recordings.Recording) -> Settings:
        needed = [name for name in (self.request.parameter, self.request.category) if name]
        names = [*needed, *self.request.additional_parameters]
        settings = recording.settings(names)
        lacking = [name for name in names if name not in settings and name not in recording.outputs]
        if absent := [name for name in lacking if name in needed]:
            raise InputError(
                f"{recording.name}: there is no parameter {absent[0]!r}.\nName a key of the "
                "run's config, of test_outputs.csv.config.yaml, or of a folder Name:key=value."
            )
        if absent := [name for name in lacking if name != "epoch"]:
            warn(f"{recording.name}: there is no parameter {listed(map(repr, absent))}.")
        return {name: settings[name] for name in names if name in settings}

    def _by_class(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Each column's first value, mean and std: which of them stay, all recordings decide."""
        groups, summary = frame.groupby(CLASS_KEYS), {}
        for name in frame.columns.drop(CLASS_KEYS):
            summary[f"first {name}"] = groups[name].first()
            if groups[name].nunique().max() > 1:
                self._varying.add(name)
            if pd.api.types.is_numeric_dtype(frame[name]):
                summary |= {f"avg {name}": groups[name].mean(), f"std {name}": groups[name].std()}
            else:
                self._text.add(name)
        return pd.DataFrame(summary).reset_index()

    def _sources(self) -> dict[str, str]:
        """For each column of the table but the parameters, its name in the stored parts."""
        if self.request.sample_resolution == "sample":
            return {name: name for name in self._names}
        sources = {name: name for name in CLASS_KEYS}
        for name in self._names:
            if name in self._varying and name not in self._text:
                sources |= {f"{name}_{kind}": f"{kind} {name}" for kind in ("avg", "std")}
            elif name not in (*self._varying, *CLASS_KEYS):
                sources[name] = f"first {name}"
        return sources

    def frames(self) -> Iterator[pd.DataFrame]:
        """The table in stretches of rows, all with the same columns."""
        from pyarrow.parquet import ParquetFile

        if dropped := self._varying & self._text:
            warn(f"text has no mean, so the class table leaves out {listed(sorted(dropped))}.")
        sources = self._sources()
        named = dict.fromkeys(name for settings in self.settings for name in settings)
        for place, settings in enumerate(self.settings):
            with ParquetFile(self.folder / str(place)) as file:
                for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                    frame = batch.to_pandas().reindex(columns=list(sources.values()))
                    frame.columns = list(sources)
                    whole = [
                        name for name in sources if re.fullmatch(r"classifier_top\d+_id", name)
                    ]
                    frame = frame.astype(dict.fromkeys(whole, "Int64"))
                    given = {name: settings.get(name, frame.get(name)) for name in named}
                    yield frame.assign(**given)

    def write(self, path: Path) -> None:
        """The file appears once it is whole and on disk."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            write_csv(scratch, csv_rows(self.frames()))


def csv_rows(frames: Iterable[pd.DataFrame]) -> Iterator[Sequence[Any]]:
    for place, frame in enumerate(frames):
        if place == 0:
            yield list(frame.columns)
        yield from frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


@contextmanager
def collecting(request: Request, near: Path | None = None) -> Iterator[Parts]:
    """The parts wait in the folder `near`: the usual scratch folder may itself be memory."""
    with tempfile.TemporaryDirectory(prefix=".parts-", dir=near) as folder:
        yield Parts(request, Path(folder))


def table(
    runs: Result | PathLike | Iterable[Result | PathLike],
    *,
    parameter: str | None = None,
    category: str | None = None,
    additional_parameters: Sequence[str] = ("epoch",),
    measures: Sequence[str] | None = None,
    sample_resolution: Literal["sample", "class"] = "sample",
) -> pd.DataFrame:
    """One table of temporal runs, with a row for each step of each sample.

    It is what `honesteval process` writes.

    Args:
        runs: Results, run folders or sweep folders.
        parameter, category: Settings that get a column each. Every run must have them.
        additional_parameters: Further settings that get a column where a run has them.
        measures: The columns to compute. By default, the layer measures and the confidences.
        sample_resolution: "class" gives a row for each step of each class.

    Example:
        >>> logits = 3 * np.eye(2)[[[1, 0, 0], [1, 1, 1]]]
        >>> result = he.score(he.Temporal(2), targets=[[0, 0, -1], [1, 1, -1]], logits=logits)
        >>> he.temporal.table(result)["guess_index"].tolist()
        [1, 0, 0, 1, 1, 1]
    """
    request = Request(parameter, category, additional_parameters, measures, sample_resolution)
    with collecting(request) as parts:
        for run in [runs] if isinstance(runs, Result | str | os.PathLike) else runs:
            for result in [run] if isinstance(run, Result) else map(load, run_folders(Path(run))):
                parts.add(recordings.of_run(result))
        if not parts.settings:
            raise InputError("there are no runs.\nGive at least one.")
        frame = pd.concat(parts.frames(), ignore_index=True)
    for name in {name for settings in parts.settings for name in settings}:
        numbers = pd.to_numeric(frame[name], errors="coerce")
        frame[name] = numbers if np.array_equal(numbers.isna(), frame[name].isna()) else frame[name]
    return frame


def run_folders(folder: Path) -> list[Path]:
    """A sweep folder stands for its runs, finished or not."""
    inner = [path.parent for path in folder.glob("*/predictions")]
    return sorted(inner, key=lambda path: (len(path.name), path.name)) or [folder]
