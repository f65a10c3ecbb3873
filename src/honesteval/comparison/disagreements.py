"""The samples on which two runs differ."""

import numpy as np

from honesteval.core.arrays import Array, take
from honesteval.core.exhibits import Table
from honesteval.core.result import Result
from honesteval.runs.run import Run
from honesteval.runs.samples import task_columns, with_context


def disagreements(baseline: Result, run: Result) -> Table:
    """What one gets right and the other wrong; without right and wrong, where the loss differs.

    The run's greatest losses against the baseline come first. The runs must pair.
    """
    tables = [task_columns(Run.of(own).analysis) for own in (baseline, run)]
    _, *places = np.intersect1d(tables[0]["id"], tables[1]["id"], return_indices=True)
    was, now = (
        take({name: np.asarray(column) for name, column in table.items()}, own)
        for table, own in zip(tables, places, strict=True)
    )
    shared = [name for name in was if name in now and name != "id"]
    differs = {name: _differs(was[name], now[name]) for name in shared}
    deciding = next(([name] for name in ("correct", "loss") if name in shared), shared)
    listed = np.any([np.zeros(len(was["id"]), bool), *(differs[n] for n in deciding)], axis=0)
    with np.errstate(invalid="ignore"):  # an infinite loss in both
        worse = [was[n].astype(float) - now[n] for n in ("loss",) if n in shared]
    worse += [now[n].astype(int) for n in ("correct",) if n in shared]
    order = np.lexsort([np.arange(len(listed)), *worse])
    order = order[listed[order]]
    table: Table = {"id": was["id"][order]}
    for name in shared:
        if name in ("label", "labels", "target") and not differs[name].any():
            table[name] = was[name][order]
        else:
            table |= {f"baseline_{name}": was[name][order], f"run_{name}": now[name][order]}
    # Either run may be the one that knows the files or the groups, and their rows may differ.
    ours, theirs = (with_context(table, Run.of(own).predictions) for own in (baseline, run))
    merged: Table = {}
    for name in sorted(ours | theirs, key=lambda name: name not in ("id", "file", "row")):
        in_both = name in ours and name in theirs and name not in table
        if in_both and not np.array_equal(ours[name], theirs[name]):
            merged |= {f"baseline_{name}": ours[name], f"run_{name}": theirs[name]}
        else:
            merged[name] = (ours | theirs)[name]
    return merged


def _differs(was: Array, now: Array) -> Array:
    if was.dtype.kind == now.dtype.kind == "f":
        return ~np.isclose(was, now, rtol=1e-6, atol=0, equal_nan=True)
    return was != now
