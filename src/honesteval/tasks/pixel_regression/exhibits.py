"""The tables and figures of depth maps."""

from collections.abc import Callable

import numpy as np

from honesteval.core.arrays import Array, Fields
from honesteval.core.errors import sample_name
from honesteval.core.exhibits import Figure, Picture, Plot, Series, Table
from honesteval.core.weights import Rows


def worst_images(rows: Rows, limit: int) -> Rows:
    order = np.argsort(-rows["abs_rel"], kind="stable")[:limit]
    return rows.take(order[rows["abs_rel"][order] > 0])


def per_image_table(rows: Rows) -> Table:
    table: Table = {"id": rows["ids"], "pixels": rows["pixels"], "AbsRel": rows["abs_rel"]}
    table |= {"RMSE": np.sqrt(rows["squared"]), "d1": rows["d1"]}
    return table | ({"NLL": rows["nll"]} if "nll" in rows else {})


def depth_figures(rows: Rows, previews: Callable[[Array], list[Fields]]) -> list[Figure]:
    """`previews` gives a small `target` and `prediction` for each of some ids."""
    counts, edges = np.histogram(rows["abs_rel"], 30, (0, rows["abs_rel"].max() or 1))
    spread = Plot("AbsRel of an image", "images", [Series(edges, counts, style="bars")])
    worst, grid = worst_images(rows, 4), []
    for row, views in enumerate(previews(worst["ids"])):
        if views and views["target"].size:
            target, estimate = views["target"], views["prediction"]
            # In one picture, so that a colour is the same depth in both.
            pair = np.hstack([target, np.nan * target[:, :2], estimate])
            name, error = sample_name(worst["ids"][row]), worst["abs_rel"][row]
            errors = Picture(np.abs(estimate - target) / target, f"AbsRel, mean {error:.3f}")
            grid.append([Picture(pair, f"{name}: target, prediction"), errors])
    figures = [Figure("image_errors", "Error by image", [[spread]])]
    return figures + ([Figure("worst_images", "The worst images", grid)] if grid else [])
