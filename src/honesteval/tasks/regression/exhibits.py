"""The tables and figures of a regression."""

from functools import partial

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.exhibits import Figure, Plot, Series, Table
from honesteval.core.predictions.hashing import sample_uniforms
from honesteval.core.weights import Rows
from honesteval.metrics import regression

_DRAWN_POINTS, _DRAWN_OUTPUTS = 3000, 4


def per_output_table(rows: Rows) -> Table:
    errors = rows["errors"]
    mean = partial(np.average, axis=0, weights=rows.sample_weights)
    return {
        "output": np.arange(errors.shape[1]),
        "RMSE": np.sqrt(mean(errors**2)),
        "MAE": mean(np.abs(errors)),
        "bias": mean(errors),
        "R2": regression.r_squared(rows.observed)[0],
    }


def per_sample_table(rows: Rows) -> Table:
    """Each sample with its worst output. Its loss is the mean squared error of all outputs."""
    worst = np.arange(rows.n), np.abs(rows["errors"]).argmax(axis=1)
    targets, errors = rows["targets"][worst], rows["errors"][worst]
    table: Table = {"id": rows["ids"]}
    if rows["errors"].shape[1] > 1:
        table["output"] = worst[1]
    table |= {"target": targets, "predicted": targets + errors, "error": errors}
    return table | ({"NLL": rows["nll"]} if "nll" in rows else {}) | {"loss": rows["squared"]}


def error_figures(rows: Rows) -> list[Figure]:
    shown = np.argsort(sample_uniforms(rows["ids"], 0))[:_DRAWN_POINTS]
    outputs = rows["errors"].shape[1]
    fits, residuals = [], []
    for output in range(min(outputs, _DRAWN_OUTPUTS)):
        title = f"output {output} of {outputs}" if outputs > 1 else ""
        targets, errors = rows["targets"][shown, output], rows["errors"][shown, output]
        estimates = targets + errors
        ends = [targets.min(), targets.max()]
        points = [Series(targets, estimates, style="points"), Series(ends, ends, "exact", "guide")]
        fits.append(Plot("true", "predicted", points, title))
        zero = Series([estimates.min(), estimates.max()], [0, 0], style="guide")
        scatter = [Series(estimates, -errors, style="points"), zero]
        counts, edges = np.histogram(
            -rows["errors"][:, output], 30, _span(rows["errors"][:, output])
        )
        spread = Plot("true - predicted", "count", [Series(edges, counts, style="bars")], title)
        residuals.append([Plot("predicted", "true - predicted", scatter, title), spread])
    part = f" ({len(shown):,} of {rows.n:,} samples drawn)" if len(shown) < rows.n else ""
    return [
        Figure("predicted_vs_true", f"Predicted against true{part}", [fits]),
        Figure("residuals", f"Residuals{part}", residuals),
    ]


def _span(errors: Array) -> tuple[float, float]:
    reach = float(np.abs(errors).max()) or 1.0
    return -reach, reach
