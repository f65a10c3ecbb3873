"""The probe task.

Saved fields, for the `train`, `calibration` and test sets: `features` (N, D) and `targets` (N,);
by point, a (points, D) and a (points,) array for each sample.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Interval, MinLen

from honesteval.core import batches
from honesteval.core import labels as checked
from honesteval.core.arrays import Array, Fields, ragged, ratio, refuse, to_numpy
from honesteval.core.batches import Step
from honesteval.core.checks import LATER_CHECKS
from honesteval.core.errors import InputError, sample_name, warn
from honesteval.core.exhibits import Confusion, Figure, Table
from honesteval.core.metric import Metric
from honesteval.core.predictions.hashing import mix, sample_seeds
from honesteval.core.predictions.store import Predictions
from honesteval.core.reading import Batch
from honesteval.core.score import Check, Scores
from honesteval.core.sets import Fitted, Sets
from honesteval.core.task import Given, Setup
from honesteval.core.weights import Rows
from honesteval.tasks._common import class_checks
from honesteval.tasks._common.class_tables import class_intervals, class_samples, per_class_table
from honesteval.tasks._common.class_task import TaskWithClassMeans, TwoClassesOrMore
from honesteval.tasks._common.features import captured, without_padding
from honesteval.tasks._dense import dense
from honesteval.tasks._dense.class_counts import confusion_of
from honesteval.tasks.probe import linear_probe
from honesteval.tasks.probe.checks import never_fitted, overlap_checks
from honesteval.tasks.probe.exhibits import search_figure, search_table

_FEATURE_KEYS = (
    "features",
    "feat",
    "embeddings",
    "embedding",
    "image_embeds",
    "pooler_output",
    "last_hidden_state",
)
_ROLES = ("train", "calibration")
_C = Annotated[float, Interval(gt=0, le=1e12)]


@dataclass(frozen=True)
class Probe(TaskWithClassMeans):
    """How good frozen features are: the macro F1 of a linear classifier that is fitted on them.

    It is fitted on the `train` set, and its regularisation is chosen on the `calibration` set.
    Labels with more than one value a sample make it a probe by point.

    Args:
        n_classes, class_names, absent_classes, ignore_index: As for `Classification`.
        layer: The module whose output gives the features. By default, the model's own output.
        grid: The values of C, the inverse L2 strength, to choose from.
        pooling: What makes one vector of a sample's tokens or pixels: their "mean", the "first",
            or all of them ("flatten").
        feature_axis: By default, -1 of (N, T, D) and 1 of (N, D, H, W).
        max_points: By point, at most so many of each sample are kept, drawn by the seed.

    Example:
        >>> def loader():
        ...     labels = torch.arange(40) % 2
        ...     return [(torch.rand(40, 3) + 5 * labels[:, None], labels)]
        >>> evaluator = he.Evaluator(he.Probe(2, grid=[1.0]))
        >>> model = torch.nn.Identity()
        >>> result = evaluator.run(model, loader(), train=loader(), calibration=loader())
        >>> result.metrics["probe/mF1"].value
        1.0
    """

    name = "probe"
    roles = _ROLES
    lead = ("probe/mF1", "probe/Acc")
    families = {"probe/": "Linear probe"}
    metric_words = {"probe/mF1": "macro F1", "probe/Acc": "accuracy"}
    lenient_checks = LATER_CHECKS

    n_classes: TwoClassesOrMore
    _: KW_ONLY
    layer: str | None = None
    grid: Annotated[tuple[_C, ...], MinLen(1)] = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
    pooling: Literal["mean", "first", "flatten"] = "mean"
    feature_axis: Literal[1, -1] | None = None
    max_points: Annotated[int, Ge(1)] | None = None

    @classmethod
    def output_width(cls, options: Mapping[str, Any], setup: Setup) -> None:
        return None  # features show no classes

    def fixed_options(self, saved: Predictions) -> Mapping[str, str]:
        fixed = ("layer", "pooling", "feature_axis", "max_points", "ignore_index", "n_classes")
        return dict.fromkeys(fixed, "")

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        super().prepare(roles, extras)
        if missing := [role for role in _ROLES if role not in roles]:
            raise InputError(
                f"a probe needs three sets, and has no {' and no '.join(missing)} set.\nGive "
                "`train` to fit it on and `calibration` to choose its regularisation on."
            )

    def predict(self, model: Any, batch: Batch, step: Step) -> Mapping[str, Any]:
        if self.layer is None:
            return super().predict(model, batch, step)
        with captured(model, [self.layer]) as calls:
            _, target = step(model, batch.raw)
        if len(calls[self.layer]) > 1:
            raise InputError(
                f"layer {self.layer!r} ran {len(calls[self.layer]):,} times for one batch, so its "
                "features are ambiguous.\nName a layer that runs once."
            )
        return self.read(calls[self.layer][0], target, batch)

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        n, ends = len(batch.ids), batches.point_ends(batch.raw)
        features = to_numpy(batch.prediction(output, _FEATURE_KEYS))
        labels = to_numpy(batches.required_target(target))
        if n == 1 and features.ndim == 1:  # the model squeezed a batch of one
            features = features[None]
        if features.ndim < 2 or features.dtype.kind not in "biuf":
            raise InputError(
                f"the features are {features.dtype} of shape {features.shape}.\n"
                "Give numbers, with the samples or the points on the first axis."
            )
        axis = self.feature_axis or (1 if features.ndim > 3 else -1)
        if features.ndim > 2:
            batch.settle("feature_axis", axis)
        features = np.moveaxis(features, axis, -1)
        by_point = labels.size != n if ends is None else labels.size == ends[-1]
        by_event = ends is not None and len(features) == ends[-1]
        units = dense.by_unit(features, n, "features", ends if by_event else None)
        finite = np.array([np.isfinite(unit).all() for unit in units])
        refuse(
            ~finite,
            batch.ids,
            lambda row, sample: (
                f"the features of {sample} hold NaN or inf.\nCheck that input and the weights."
            ),
        )
        self._warn_of_idle_options(features, by_point, by_event)
        if by_point:
            return self._points(units, dense.by_unit(labels, n, "labels", ends), batch)
        if features.ndim == 3 and self.pooling != "flatten":
            units = without_padding(units, batch)
        return {
            "features": self._pooled(units, batch.ids),
            "targets": checked.class_labels(labels, batch.ids, self.n_classes, self.ignore_index),
        }

    def _warn_of_idle_options(self, features: Array, by_point: bool, by_event: bool) -> None:
        """Only the shapes of the features and the labels show which options apply."""
        if self.feature_axis is not None and features.ndim == 2:
            warn("feature_axis has no effect on features with one axis.")
        if self.pooling != "mean" and (by_point or (features.ndim == 2 and not by_event)):
            warn("pooling has no effect where each label has one vector of features.")
        if self.max_points is not None and not by_point:
            warn("max_points has no effect where each sample has one label.")

    def _pooled(self, units: list[Array], ids: Array) -> Array:
        places = [unit.reshape(-1, unit.shape[-1]) for unit in units]
        sizes = np.array([len(unit) for unit in places])
        refuse(
            (sizes == 0) | ((sizes != sizes[0]) & (self.pooling == "flatten")),
            ids,
            lambda row, sample: (
                f"{sample} has {sizes[row]:,} points, which pooling={self.pooling} cannot take.\n"
                "Leave out samples without points; to flatten, all need the same number."
            ),
        )
        if self.pooling == "mean" and sizes.max() > 1:
            return np.stack([unit.mean(axis=0, dtype=np.float64) for unit in places])
        return np.stack([unit.ravel() if self.pooling == "flatten" else unit[0] for unit in places])

    def _points(self, units: list[Array], labels: list[Array], batch: Batch) -> Fields:
        features, targets = [], []
        seeds = sample_seeds(batch.ids, batch.seed)
        for unit, own, sample_id, seed in zip(units, labels, batch.ids, seeds, strict=True):
            if np.squeeze(unit[..., 0]).shape != np.squeeze(own).shape:
                raise InputError(
                    f"{sample_name(sample_id)} has features for {unit.shape[:-1]} points and "
                    f"labels of shape {own.shape}.\nGive one class index a sample (not one-hot) or "
                    "a point; resize the features to the labels, or set feature_axis."
                )
            own = own.ravel()
            if own.size:
                names = np.broadcast_to(sample_id, own.shape)
                own = checked.class_labels(own, names, self.n_classes, self.ignore_index)
            kept = np.flatnonzero(own != self.ignore_index)
            if self.max_points is not None:
                kept = np.sort(kept[mix(mix(kept) ^ seed).argsort()[: self.max_points]])
            features.append(unit.reshape(-1, unit.shape[-1])[kept])
            targets.append(own[kept].astype(np.int64))
        return {"features": ragged(features), "targets": ragged(targets)}

    def adopt(self, given: Given) -> Fields:
        raise InputError(
            "a probe needs three sets, and score takes one.\nGive Evaluator.run loaders of the "
            "features, with torch.nn.Identity() as the model."
        )

    @property
    def _scoring(self) -> linear_probe.Scoring:
        return linear_probe.Scoring(self.n_classes, self.absent_classes, self.ignored_labels)

    def fit(self, sets: Sets) -> Fitted:
        sets.once(overlap_checks)  # refuses sets that overlap, before any work
        return linear_probe.fit(sets, self.grid, self._scoring)

    def measure(self, fields: Fields, sets: Sets) -> Fields:
        return self._scoring.measure(fields, sets.fitted.model.predict)

    def select_rows(self, rows: Rows, name: str, sets: Sets) -> Rows:
        return self._scoring.labelled(rows)

    def metrics(self, sets: Sets) -> list[Metric]:
        return self._scoring.metrics(sets.test)

    def checks(self, sets: Sets) -> list[Check]:
        counts = self._scoring.counts(sets.test.observed)
        labelled = np.flatnonzero(self._scoring.counts(sets.test.unweighted).labelled[0])
        return [
            *sets.once(overlap_checks),
            *self.slice_checks(sets.test),
            *never_fitted(sets.fitted.model.classes, labelled, self.names),
            *class_checks.no_better_than_majority(counts, self.names),
        ]

    def slice_checks(self, rows: Rows) -> list[Check]:
        means = self._scoring.means(rows)
        return class_checks.absent_classes(means, means.counts(rows.observed), self.names)

    def confusion(self, sets: Sets) -> Confusion:
        if linear_probe.is_by_point(sets.test):
            return confusion_of(sets.test, self.names)
        return Confusion.of(sets.test["targets"], sets.test["predicted"], self.names)

    def sample_table(self, sets: Sets) -> Table:
        rows = sets.test
        if not linear_probe.is_by_point(rows):
            return class_samples(rows, self.names)
        points = np.array([cells[:, 2].sum() for cells in rows["confusion"]])
        wrong = [cells[cells[:, 0] != cells[:, 1], 2].sum() for cells in rows["confusion"]]
        return {"id": rows["ids"], "points": points, "loss": ratio(wrong, points)}

    def tables(self, sets: Sets) -> dict[str, Table]:
        means = self._scoring.means(sets.test)
        per_class = per_class_table(sets.test, means, self.names)
        per_class |= class_intervals(sets.test, means, sets.seed)
        return {"per_class": per_class, "grid": search_table(sets.fitted.values)}

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        return [search_figure(sets.fitted.values)]
