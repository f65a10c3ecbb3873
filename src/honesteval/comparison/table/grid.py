"""In which row and under which data set each run stands."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from honesteval._utils.nested import recorded
from honesteval.comparison.pairing import names_of
from honesteval.comparison.repeats import fold_keys_of, kinds_of
from honesteval.comparison.sample_sets import Named, sample_sets, split_by
from honesteval.core.errors import InputError, listed
from honesteval.core.folds import fold_column
from honesteval.core.result import Result
from honesteval.runs.settings import (
    NOT_SET,
    data_name,
    model_name,
    overrides_of,
    values_of,
    varied_keys,
)


class DataSet(NamedTuple):
    """The runs under one heading: on one set of samples, or on the folds of one."""

    name: str
    parts: list[Named]


class Grid(NamedTuple):
    row_of: dict[str, str]
    data_sets: list[DataSet]
    notes: list[str]

    def methods(self, runs: Named) -> dict[str, Named]:
        return split_by(runs, self.row_of.__getitem__)


def arrange(runs: Named, rows: Sequence[str], columns: Sequence[str], folds: bool) -> Grid:
    """`rows` and `columns` are keys of the runs' settings; without any, the model and the data."""
    own_names = zip(runs.items(), names_of(list(runs.values())), strict=True)
    row_of = _labels(runs, rows) or {name: model_name(run) or own for (name, run), own in own_names}
    data_of = _labels(runs, columns) or {name: data_name(run) for name, run in runs.items()}
    headings = {
        heading: sample_sets(own, row_of)
        for heading, own in split_by(runs, data_of.__getitem__).items()
    }
    sets = [own for parts in headings.values() for own in parts]
    if not rows:
        row_of = _without_mixed_methods(runs, row_of, sets)
    notes = []
    fold_keys = [key for key in fold_keys_of(runs) if key not in (*rows, *columns)]
    if folds or fold_keys:
        if not columns and len(sets) == len(headings) and _are_one_fold_each(sets, fold_keys):
            headings = {"": sets}  # as where each fold is a file
        data_sets = [
            _cross_validation(heading, _by_fold(parts, fold_keys))
            for heading, parts in headings.items()
        ]
        if folds:
            _refuse_one_fold(runs, data_sets)
    else:
        data_sets = [own for item in headings.items() for own in _told_apart(*item)]
        notes = [_why_apart(*item) for item in headings.items() if len(item[1]) > 1]
    parts = [part for own in data_sets for part in own.parts]
    cells = [own for part in parts for own in split_by(part, row_of.__getitem__).values()]
    return Grid(row_of, data_sets, notes + _about_repeats(cells))


def _labels(runs: Named, keys: Sequence[str]) -> dict[str, str]:
    values = [values_of(runs, key) for key in keys]
    return {name: ", ".join(own[name] for own in values) for name in runs} if keys else {}


def _telling_keys(groups: Sequence[Named]) -> list[str]:
    """The overrides that have one value within each group, and differ between them."""
    varied = varied_keys(run for group in groups for run in group.values())
    within = {key for group in groups for key in varied_keys(group.values())}
    keys = [key for key in varied if key not in within]
    return [key for key in keys if key != "model.checkpoint"] or keys


def _with_settings(label: str, run: Result, keys: Sequence[str]) -> str:
    own = overrides_of(run)
    settings = (f"{key.rpartition('.')[2]}={own.get(key, NOT_SET)}" for key in keys)
    return " ".join([label, *settings]).strip()


def _without_mixed_methods(
    runs: Named, row_of: Mapping[str, str], sets: Sequence[Named]
) -> dict[str, str]:
    """A sweep over a network's width or its post-processing leaves the model's name as it is."""
    keys: dict[str, list[str]] = defaultdict(list)
    for same_samples in sets:
        for row, own in split_by(same_samples, row_of.__getitem__).items():
            keys[row] += [key for key in _telling_keys(kinds_of(own)) if key not in keys[row]]
    labels = {n: _with_settings(row_of[n], run, keys[row_of[n]]) for n, run in runs.items()}
    for same_samples in sets:
        for own in split_by(same_samples, labels.__getitem__).values():
            for number, kind in enumerate(kinds_of(own)[1:], start=2):
                labels |= {name: f"{labels[name]} (variant {number})" for name in kind}
    return labels


def _are_one_fold_each(sets: Sequence[Named], keys: Sequence[str]) -> bool:
    return len(_by_fold(sets, keys)) == len(sets)


def _by_fold(sets: Sequence[Named], keys: Sequence[str]) -> list[Named]:
    """Stratified folds can have the same labels, and all folds can share a held-out test set."""
    parts: list[Named] = []
    for runs in sets:
        fold_of = {name: _with_settings("", run, keys) for name, run in runs.items()}
        parts += split_by(runs, fold_of.__getitem__).values()
    return parts


def _refuse_one_fold(runs: Named, data_sets: Sequence[DataSet]) -> None:
    has_column = any(fold_column(run.provenance) for run in runs.values())
    if not has_column and all(len(own.parts) == 1 for own in data_sets):
        raise InputError(
            f"--folds finds no folds: nothing tells the samples of {listed(runs, 3)} apart.\n"
            "Score them with ids, or sweep a key that is called fold, such as vars.fold."
        )


def _cross_validation(heading: str, folds: list[Named]) -> DataSet:
    firsts = dict(next(iter(fold.items())) for fold in folds)
    for key in ("data.classes", "data.split"):
        kinds = {repr(recorded(run.provenance, key)): name for name, run in firsts.items()}
        if len(kinds) > 1:
            raise InputError(
                f"{listed(kinds.values(), 2)} differ in their {key}, so they are no folds of one "
                "data set.\nName the key that tells the data sets apart with --columns."
            )
    return DataSet(heading, folds)


def _told_apart(heading: str, sets: Sequence[Named]) -> list[DataSet]:
    keys = _telling_keys(sets)
    firsts = [next(iter(own.values())) for own in sets]
    names = [_with_settings(heading, run, keys) for run in firsts]
    if len(set(names)) < len(sets):
        names = [f"{heading} (set {number + 1})".strip() for number in range(len(sets))]
    return [DataSet(name, [own]) for name, own in zip(names, sets, strict=True)]


def _why_apart(heading: str, sets: Sequence[Named]) -> str:
    firsts = listed(next(iter(own)) for own in sets)
    return (
        f"The runs{f' on {heading}' if heading else ''} saw {len(sets)} different sets of samples "
        f"({firsts}), so each set has its own columns. If they are the folds of a "
        "cross-validation, add --folds."
    )


def _about_repeats(cells: Sequence[Named]) -> list[str]:
    """Nothing in a run shows whether its checkpoint is another seed or another method."""
    keys = list(dict.fromkeys(key for own in cells for key in varied_keys(own.values())))
    if not keys:
        return []
    return [
        f"Runs that differ in {listed(keys)} count as repeats. To give them rows of their own, "
        f"use: honesteval table --rows model,{keys[0] if len(keys) == 1 else 'KEY'}"
    ]
