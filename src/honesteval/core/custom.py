"""Users' own metrics, for any task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
from annotated_types import MinLen

from honesteval.core.arrays import Fields, Floats, take, to_numpy
from honesteval.core.errors import InputError
from honesteval.core.metric import Metric, Panel, mean_of
from honesteval.core.options import validate
from honesteval.core.result import Definition
from honesteval.core.store import TEST, Predictions, identity_columns
from honesteval.core.weights import Draw, Rows


@dataclass(frozen=True)
class CustomMetric:
    """`function` gets the arrays of `Result.predictions()` as one dict.

    It returns a number for each sample, which are averaged, or one number for them all. In the
    second form it is called again for every resample, which is slower.
    """

    name: Annotated[str, MinLen(1)]
    function: Callable[[Fields], Any]
    definition: Annotated[str, MinLen(1)]
    higher_is_better: bool | None = None
    unit: str = "unspecified"

    def __post_init__(self) -> None:
        validate(self)

    def _panel(self, table: Fields, prefix: str) -> Panel:
        values = to_numpy(self.function(dict(table)))
        n = len(table["ids"])
        if values.dtype.kind not in "biuf" or values.shape not in ((), (n,)):
            raise InputError(
                f"the metric {self.name!r} returned {values.dtype} of shape {values.shape}.\n"
                f"Return one number, or one for each of the {n:,} samples."
            )
        averaging = "micro" if values.ndim else "custom"
        definition = Definition(self.definition, self.unit, self.higher_is_better, averaging)
        why = {"why": lambda rows: "the function gave no finite number"}
        if values.ndim:
            rows = Rows({**identity_columns(table), "value": values})
            return Panel(rows, [mean_of("value", prefix + self.name, definition, **why)])
        reduce = partial(_on_each_resample, self.function)
        return Panel(Rows(table), [Metric(prefix + self.name, definition, reduce, why=why["why"])])


def _on_each_resample(function: Callable[[Fields], Any], draw: Draw) -> Floats:
    units = np.arange(draw.rows.n)
    drawn = (np.repeat(units, weights.astype(np.int64)) for weights in draw.weights)
    return np.array([float(function(take(draw.rows, index))) for index in drawn])


def custom_panels(
    metrics: Sequence[CustomMetric], panels: Sequence[Panel], saved: Predictions
) -> list[Panel]:
    """Each metric on the very units that the task scored, in the test set and the shifted ones."""
    made = []
    for panel in panels if metrics else ():
        if panel.source is not None:
            table = saved.table(panel.source)
            table = take(table, np.isin(table["ids"], panel.rows["ids"]))
            prefix = "" if panel.source == TEST else f"{panel.source}/"
            made += [metric._panel(table, prefix) for metric in metrics]
    return made
