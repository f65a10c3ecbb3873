"""The saved sets of one run, as the steps of a task see them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from honesteval._utils.memo import Memo
from honesteval.core.arrays import Fields
from honesteval.core.metric import Metric, Panel
from honesteval.core.predictions.store import PREVIEW, TEST, Predictions
from honesteval.core.score import Check, Definition, Score, Scores
from honesteval.core.weights import Rows

SEVERITY = Definition("The severity of the shift, as it was declared.", "level", None, "none")


@dataclass(frozen=True)
class Fitted:
    """What a task's `fit` has learnt from the sets that are not scored.

    Args:
        model: Whatever the later steps need; they find it as `sets.fitted.model`.
        values: What to save as fitted.json.
        scores: Fitted numbers to report beside the metrics, made with `Score.exact`.
        warnings: What went wrong with the fit. These are reported even where checks are off.

    Example:
        >>> he.extend.Fitted(model=0.25, values={"offset": 0.25}).model
        0.25
    """

    model: Any = None
    values: dict[str, Any] = field(default_factory=dict)
    scores: Scores = field(default_factory=dict)
    warnings: list[Check] = field(default_factory=list)


class _Steps(Protocol):
    def fit(self, sets: "Sets") -> Fitted: ...

    def measure(self, fields: Fields, sets: "Sets") -> Fields: ...

    def select_rows(self, rows: Rows, name: str, sets: "Sets") -> Rows: ...


class Sets(Memo):
    """A run's saved predictions, measured by its task. Each set is measured once, when asked for.

    The engine makes one and hands it to every step after `read`.

    Args:
        task: Whose `fit`, `measure` and `select_rows` it calls.
        requested: The keys that the user asked for with `metrics=`, beyond the task's own.
        seed: For whatever a step draws at random.
        predictions: The shards themselves.

    Example:
        >>> def tables(self, sets):
        ...     return {"per_sample": {"id": sets.test["ids"], "off": sets.test["off"]}}
    """

    def __init__(
        self, task: _Steps, predictions: Predictions, requested: Sequence[str], seed: int
    ) -> None:
        super().__init__()
        self._task = task
        self.predictions = predictions
        self.requested = requested
        self.seed = seed

    @property
    def names(self) -> list[str]:
        """Of all saved sets: `test`, and perhaps `calibration`, `ood/photos` and others."""
        return list(self.predictions.sets)

    def named(self, role: str) -> list[str]:
        """The sets that play this role: `ood` gives `ood`, or `ood/photos` and `ood/noise`."""
        return self.predictions.named(role)

    @cached_property
    def fitted(self) -> Fitted:
        """What the task's `fit` returned."""
        return self._task.fit(self)

    @property
    def test(self) -> Rows:
        """The rows of the set that is reported on, whatever its split is called."""
        return self.rows(TEST)

    def rows(self, name: str) -> Rows:
        """The rows of a set, from the task's `measure` and `select_rows`."""
        return self.once(Sets._rows, name)

    def _rows(self, name: str) -> Rows:
        return self._task.select_rows(self.all_rows(name), name, self)

    def all_rows(self, name: str) -> Rows:
        """The rows of a set from `measure`, before `select_rows` leaves any out."""
        return self.once(Sets._all_rows, name)

    def _all_rows(self, name: str) -> Rows:
        return self.table(name, lambda fields: self._task.measure(fields, self))

    def table(self, name: str, measure: Callable[[Fields], Fields] = dict) -> Rows:
        """A set's saved fields, or another `measure` of each shard. This is how `fit` reads."""

        def without_previews(fields: Fields) -> Fields:
            measured = measure(fields)
            return {key: measured[key] for key in measured if not key.startswith(PREVIEW)}

        return Rows(self.predictions.table(name, without_previews))

    def under_shift(self, metrics: Sequence[Metric]) -> list[Panel]:
        """The metrics again on each shifted set, under its name."""
        return [
            Panel(self.rows(name), shifted(metrics, name), name) for name in self.named("shift")
        ]

    def severities(self) -> Scores:
        """The declared severity of each shifted set."""
        declared = self.predictions.facts.get("severity", {})
        return {f"{name}/severity": Score.exact(at, SEVERITY) for name, at in declared.items()}


def shifted(metrics: Sequence[Metric], name: str) -> list[Metric]:
    return [metric.under(f"{name}/", "On shifted data.") for metric in metrics]
