"""The samples behind a run's numbers: what its task shows of each, and what the run knows of it."""

import numpy as np

from honesteval.core.analysis import Analysis
from honesteval.core.arrays import Array
from honesteval.core.exhibits import Table
from honesteval.core.predictions.origins import origins_of
from honesteval.core.predictions.store import METADATA, TEST, Predictions, identity_columns
from honesteval.core.weights import SAMPLE_WEIGHT


def task_columns(analysis: Analysis) -> Table:
    """For a task that shows nothing, the single numbers that it measures of each sample."""
    if table := analysis.sample_table():
        return table
    rows = analysis.panels[0].rows
    known = identity_columns(rows)
    plain = [key for key in rows if rows[key].ndim == 1 and rows[key].dtype != object]
    return {"id": rows["ids"], **{key: rows[key] for key in plain if key not in known}}


def with_context(table: Table, saved: Predictions) -> Table:
    """With each sample's file or row after its id, and its group, weight and metadata last."""
    identity, places = saved.identity(TEST), places_of(table, saved)
    if places is None:
        return table
    table = {"id": table["id"], **origins_of(saved, places), **table}
    names = {"groups": "group", SAMPLE_WEIGHT: SAMPLE_WEIGHT}
    for key in (key for key in identity if key.startswith(METADATA)):
        name = key.removeprefix(METADATA)
        names[key] = key if name in (*table, *names.values(), "correct") else name
    known = {name: key for key, name in names.items() if key in identity and name not in table}
    return table | {name: identity[key][places] for name, key in known.items()}


def places_of(table: Table, saved: Predictions) -> Array | None:
    """Where each of its rows is in the test set; None if they are no samples."""
    ids, own = saved.identity(TEST)["ids"], np.asarray(table.get("id", ()))
    own = np.array(own.tolist()) if own.dtype == object else own if len(own) else ids[:0]
    if "id" not in table or own.dtype.kind != ids.dtype.kind:
        return None
    places = np.searchsorted(ids, own).clip(max=len(ids) - 1)
    return places if np.array_equal(ids[places], own) else None
