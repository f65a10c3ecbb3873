"""From saved features to a probe's numbers: fit on one set, choose on a second, score a third."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Fields
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.core.metric import Metric, share_of
from honesteval.core.predictions.store import TEST
from honesteval.core.score import Definition, Score
from honesteval.core.sets import Fitted, Sets
from honesteval.core.weights import Draw, Rows
from honesteval.metrics import confusion
from honesteval.metrics.instances import overlaps
from honesteval.tasks._dense import class_counts, dense

SETS = ("train", "calibration", TEST)
CLASSIFIER = (
    "multinomial logistic regression with an L2 penalty of 1/C, on features standardised by the "
    "train set (scikit-learn, L-BFGS)"
)
_MAX_ITERATIONS = 3000
_WINNER = Definition("The inverse L2 strength that won on the calibration set.", "C", None, "none")


def is_by_point(rows: Mapping[str, Array]) -> bool:
    return "confusion" in rows


@dataclass(frozen=True)
class Scoring:
    """The options of `Probe` that decide rows and metrics."""

    n_classes: int
    absent: confusion.AbsentClasses
    ignored: tuple[int, ...]

    def measure(self, fields: Mapping[str, Array], predict: Callable[[Array], Array]) -> Fields:
        """By sample, its label and its predicted class; by point, its small confusion matrix."""
        targets = fields["targets"]
        if targets.dtype != object:
            return {"targets": targets, "predicted": predict(fields["features"])}
        predicted = predict(np.concatenate(fields["features"]))
        by_sample = np.split(predicted, np.cumsum([len(own) for own in targets])[:-1])
        units = ({"confusion": overlaps(*pair)} for pair in zip(targets, by_sample, strict=True))
        return dense.stacked(units, uneven=["confusion"])

    def labelled(self, rows: Rows) -> Rows:
        """Ignored points were never saved."""
        return rows if is_by_point(rows) else rows.take(~np.isin(rows["targets"], self.ignored))

    def means(self, rows: Rows) -> confusion.ClassMeans:
        if is_by_point(rows):
            return class_counts.class_means(self.n_classes, self.absent, self.ignored)

        def counts(draw: Draw) -> confusion.ClassCounts:
            return draw.once(confusion.label_counts, self.n_classes)

        return confusion.ClassMeans(counts, self.absent, self.ignored)

    def counts(self, draw: Draw) -> confusion.ClassCounts:
        return self.means(draw.rows).counts(draw)

    def metrics(self, rows: Rows) -> list[Metric]:
        means, units = self.means(rows), "points" if is_by_point(rows) else "samples"
        text = f"Share of {units} whose class is predicted."
        if is_by_point(rows):
            accuracy = class_counts.accuracy(means, "Acc", text)
        else:
            definition = Definition(text, "fraction", True)
            accuracy = share_of(lambda own: own["predicted"] == own["targets"], "Acc", definition)
        note = f"By a linear classifier on the frozen features of {units}."
        metrics = [means.macro("mF1", "F1", confusion.f1), accuracy]
        return [metric.under("probe/", note) for metric in metrics]


@dataclass(frozen=True)
class LinearProbe:
    """A fitted scikit-learn scaler and classifier."""

    scaler: Any
    classifier: Any

    @property
    def classes(self) -> Array:
        return self.classifier.classes_

    @property
    def converged(self) -> bool:
        return bool(self.classifier.n_iter_.max() < _MAX_ITERATIONS)

    def predict(self, features: Array) -> Array:
        if not len(features):
            return np.empty(0, dtype=np.int64)
        return self.classifier.predict(self.scaler.transform(features.astype(np.float64)))


def fit(sets: Sets, grid: Sequence[float], scoring: Scoring) -> Fitted:
    """The probe whose C is best on the calibration set. Of the test set it sees only sizes."""
    shapes = {name: _shape(sets, name, scoring.ignored) for name in SETS}
    if len({(shape.n_features, shape.by_point) for shape in shapes.values()}) > 1:
        raise InputError(
            "the three sets differ in the number of features, or in having labels by point.\n"
            "Give all of them the same preprocessing."
        )
    calibration, tried, probes = sets.table("calibration"), [], []
    for strength, probe in _fits(sets.table("train"), sorted(set(grid)), scoring.ignored):
        measured = scoring.measure(calibration, probe.predict)
        rows = scoring.labelled(Rows({"ids": calibration["ids"], **measured}))
        values = {m.key: float(m.reduce(rows.observed)[0]) for m in scoring.metrics(rows)}
        tried.append({"C": strength, **values, "converged": probe.converged})
        probes.append(probe)
    best = int(np.argmax([row["probe/mF1"] for row in tried]))  # the strongest penalty wins a tie
    winner = tried[best]["C"]
    if not probes[best].converged:
        doubt(
            "unconverged-fit",
            f"the probe did not converge at C={winner:g}, which won. Give grid smaller values.",
        )
    sizes = {name: {"samples": own.samples, "labels": own.labels} for name, own in shapes.items()}
    return Fitted(
        model=probes[best],
        values={
            "classifier": CLASSIFIER,
            "unit": "point" if shapes[TEST].by_point else "sample",
            "n_features": shapes[TEST].n_features,
            "sizes": sizes,
            "grid": tried,
            "winner": winner,
            "seed": sets.seed,
        },
        scores={"probe/C": Score.exact(winner, _WINNER, shapes["calibration"].labels)},
    )


@dataclass(frozen=True)
class _Shape:
    by_point: bool
    n_features: int
    samples: int
    labels: int


def _shape(sets: Sets, name: str, ignored: Sequence[int]) -> _Shape:
    def count_labels(fields: Fields) -> Fields:
        targets, by_point = fields["targets"], fields["targets"].dtype == object
        return {
            "labels": np.array(list(map(len, targets))) if by_point else ~np.isin(targets, ignored),
            "by_point": np.full(len(targets), by_point),
            "width": np.full(len(targets), fields["features"][0].shape[-1]),
        }

    table = sets.table(name, count_labels)
    by_point, labels = bool(table["by_point"][0]), int(table["labels"].sum())
    if not labels:
        raise InputError(f"every label of the {name} set is ignored.\nGive labelled samples.")
    return _Shape(by_point, int(table["width"][0]), table.n if by_point else labels, labels)


def _fits(
    train: Rows, grid: Sequence[float], ignored: Sequence[int]
) -> Iterator[tuple[float, LinearProbe]]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    features, targets = train["features"], train["targets"]
    if targets.dtype == object:
        features, targets = np.concatenate(features), np.concatenate(targets)
    labelled = ~np.isin(targets, ignored)
    features, targets = features[labelled].astype(np.float64), targets[labelled]
    if len(np.unique(targets)) < 2:
        raise InputError("the train set has labels of one class.\nFit a probe on two or more.")
    scaler = StandardScaler().fit(features)
    standardised = scaler.transform(features)
    for strength in grid:
        # The seed is never used, but without one the global generator would be drawn from.
        model = LogisticRegression(C=strength, tol=1e-6, max_iter=_MAX_ITERATIONS, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(standardised, targets)
        yield strength, LinearProbe(scaler, model)
