"""The rows behind each number of a run, from which a test is made."""

from typing import NamedTuple

import numpy as np

from honesteval.core.errors import InputError
from honesteval.core.metric import Metric
from honesteval.core.result import Result
from honesteval.core.weights import Rows
from honesteval.runs.plan import is_custom
from honesteval.runs.run import Run

_NO_CODE = "it is users' code, which a run folder does not hold: compare the results in Python"


class Measured(NamedTuple):
    metric: Metric
    rows: Rows
    panel: int  # metrics of one panel share their rows

    def checked_value(self, run: Result) -> float:
        """Refused where a test would be of other numbers than those that are shown."""
        key, value = self.metric.key, float(self.metric.reduce(self.rows.observed)[0])
        if not np.isclose(value, run.metrics[key].value or 0, rtol=1e-6, atol=1e-6):
            raise InputError(
                f"{run.path or 'a result'} holds {key} = {run.metrics[key].value}, and its "
                f"predictions give {value}.\nCheck it with honesteval verify, or rescore it."
            )
        return value


def measured_metrics(run: Result) -> dict[str, Measured]:
    return {
        metric.key: Measured(metric, panel.rows, place)
        for place, panel in enumerate(Run.of(run).analysis.panels)
        for metric in panel.metrics
    }


def why_untestable(run: Result, key: str) -> str:
    """For a number that has no rows behind it."""
    if is_custom(key, run.provenance["evaluation"]) and run.metrics[key].value is not None:
        return _NO_CODE
    return run.metrics[key].ci_reason or _NO_CODE
