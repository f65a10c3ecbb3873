"""Which sample a row is, and which row of a labels file goes with it."""

import shlex

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.core.predictions.ids import ID_REMEDY, find_repeats
from honesteval.sources.files.array_table import ArrayTable
from honesteval.sources.files.prediction_file import COUNTERS, IDS, PredictionFile, Source


def pair_rows(file: PredictionFile) -> None:
    flags, source, truth = file.flags, file.source, file.truth
    if flags.id is not None:
        own, _, other = (flags.id, "", "") if flags.id in source else flags.id.partition(",")
        names = source.name(own), truth.name(other or own)
    elif file.is_one_file or flags.same_order:
        return _use_usual_ids(file)
    elif shared := _shared_id(file):
        names = source.name(shared), truth.name(shared)
    elif ArrayTable in (type(source), type(truth)) and not (source.find(*IDS) and truth.find(*IDS)):
        if named := source.find(*IDS) or truth.find(*IDS):
            message = (
                f"only one of the two files has ids ({named[0]!r}), so labels and predictions were "
                "paired in the order of their rows. If that is right, give --same-order."
            )
            doubt("ambiguous-rows", message)
        return _use_usual_ids(file)
    else:
        raise file.unclear(
            f"no single id was found in {truth.path} too ({listed(map(repr, truth.names), 10)})",
            "Give --id COLUMN, or --id HERE,THERE, or --same-order if the rows pair up as they are",
        )
    file.arguments["ids"] = ids = _distinct_ids(source, names[0])
    file.use("id", names[:1])
    if not file.is_one_file:
        file.roles["id"] = list(dict.fromkeys(names))
        if flags.subset:
            _keep_predicted(file, ids, _distinct_ids(truth, names[1]))
        file.order = _partners(ids, _distinct_ids(truth, names[1]), source, truth)


def _keep_predicted(file: PredictionFile, ids: Array, others: Array) -> None:
    """The other labels go at once, so that they add no class and none of their faults counts."""
    kept = np.isin(others.astype(str), ids.astype(str))
    if kept.any():
        file.truth.keep(kept)
        file.leave_out_labels(int((~kept).sum()), len(kept))


def _use_usual_ids(file: PredictionFile) -> None:
    """Ids let `compare` pair rows that two files hold in different orders."""
    for name in file.source.find(*IDS):
        if name in file.source.find(file.flags.group or "", file.flags.target or ""):
            continue
        try:
            file.arguments["ids"] = _distinct_ids(file.source, name)
        except InputError:
            file.notes.append(
                f"{name!r} is not one id a row, so samples are numbered from 0; if rows that share "
                "it belong together, give it as --group"
            )
            _doubt_repeated_ids(file, name)
        else:
            return file.use("id", [name])


def _doubt_repeated_ids(file: PredictionFile, name: str) -> None:
    try:
        ids = file.source.keys(name, "").astype(str)
    except InputError:  # such as the pixels of an array called `image`
        return
    # One value throughout names the file or the run, and no sample.
    if file.flags.group is None and 1 < len(np.unique(ids[ids != ""])) < (ids != "").sum():
        message = (
            f"several rows share a value of {name!r}, and each counts as an independent sample. "
            f"If they belong together, give --group {shlex.quote(name)}; if they are repeats, "
            "delete them; else name the real ids with --id."
        )
        doubt("ambiguous-rows", message)


def _shared_id(file: PredictionFile) -> str | None:
    shared = [name for name in file.source.names if name in file.truth]
    usual = [name for name in file.source.find(*IDS) if name in shared]
    counters = [name for name in file.source.find(*COUNTERS) if name in shared]
    named = [n for n in shared if n.lower().endswith(("id", "name")) and n not in counters]
    # A counter comes last: each file may have been numbered after it was sorted.
    found = usual or [n for n in named if not counters or _tells_rows_apart(file, n)] or counters
    first_is_called_id = bool(found) and file.source.find("id") == [found[0]]
    if len(found) == 1 or first_is_called_id:
        return found[0]
    return found[0] if len({_pairing(file, name) for name in found}) == 1 else None


def _pairing(file: PredictionFile, name: str) -> frozenset[tuple[int, int]]:
    here, there = (table.keys(name, "").astype(str) for table in (file.source, file.truth))
    return frozenset(zip(*np.intersect1d(here, there, return_indices=True)[1:], strict=True))


def _tells_rows_apart(file: PredictionFile, name: str) -> bool:
    keys = file.source.keys(name, "")
    return len(np.unique(keys)) == len(keys)


def _distinct_ids(source: Source, name: str) -> Array:
    ids = source.keys(name)
    source.refuse(
        find_repeats(ids), name, f"as an earlier row has.\n{ID_REMEDY} Name it with --group."
    )
    return ids


def _partners(ids: Array, others: Array, source: Source, truth: Source) -> Array:
    if ids.dtype.kind != others.dtype.kind:
        ids, others = ids.astype(str), others.astype(str)
    _, here, there = np.intersect1d(ids, others, assume_unique=True, return_indices=True)
    alike = "Give both files the same samples"
    sides = (
        (ids, here, source, f"no label in {truth.path}", f"{alike}; none is dropped unasked."),
        (others, there, truth, "no prediction", f"{alike}, or --subset to score only the others."),
    )
    for keys, paired, table, lack, remedy in sides:
        if len(alone := np.setdiff1d(np.arange(len(keys)), paired, assume_unique=True)):
            raise InputError(
                f"{len(alone):,} of the {len(keys):,} ids in {table.path} have {lack}: "
                f"{listed(map(repr, keys[alone].tolist()))}, the first at "
                f"{table.where(alone[0])}.\n{remedy}"
            )
    return there[np.argsort(here)]
