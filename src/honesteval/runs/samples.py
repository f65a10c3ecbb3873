"""The samples behind a run's numbers: what its task shows of each, and what the run knows of it."""

import numpy as np

from honesteval.core.analysis import Analysis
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
    identity, ids = saved.identity(TEST), np.asarray(table.get("id", ()))
    if "id" not in table or not np.isin(ids, identity["ids"]).all():
        return table  # its rows are no samples
    places = np.searchsorted(identity["ids"], ids)
    names = {"groups": "group", SAMPLE_WEIGHT: SAMPLE_WEIGHT}
    for key in (key for key in identity if key.startswith(METADATA)):
        name = key.removeprefix(METADATA)
        names[key] = key if name in (*table, *names.values(), *origins_of(saved)) else name
    origins = {name: column[places] for name, column in origins_of(saved).items()}
    known = {name: identity[key][places] for key, name in names.items() if key in identity}
    return {"id": ids, **origins, **table, **{n: own for n, own in known.items() if n not in table}}
