"""From saved features to a probe's numbers: fit on one set, choose on a second, score a third."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Fields, ratio, take
from honesteval.core.errors import InputError, listed, warn
from honesteval.core.exhibits import Confusion, Figure, Plot, Series, Table
from honesteval.core.metric import FRACTION, Metric, Panel, share_of
from honesteval.core.overlap import found_in, refuse_fitting_on_scored
from honesteval.core.result import Check, Definition, Score
from honesteval.core.store import TEST, Predictions, identity_columns
from honesteval.core.task import Analysis
from honesteval.core.weights import Draw, Rows, Tally
from honesteval.metrics import confusion
from honesteval.tasks.shared import class_checks

SETS = ("train", "calibration", TEST)
CLASSIFIER = (
    "multinomial logistic regression with an L2 penalty of 1/C, on features standardised by the "
    "train set (scikit-learn, L-BFGS)"
)
_MAX_ITERATIONS = 3000
_WINNER = Definition("The inverse L2 strength that won on the calibration set.", "C", None, "none")


@dataclass(frozen=True)
class _Labelled:
    """A set's labelled samples, or all of their points; `owners` are then their samples' rows."""

    samples: Fields
    features: Array
    targets: Array
    owners: Array | None

    @classmethod
    def of(cls, table: Fields, ignored: Sequence[int], name: str) -> "_Labelled":
        targets, owners = table["targets"], None
        if targets.dtype == object:
            owners = np.repeat(np.arange(len(targets)), [len(own) for own in targets])
            features, targets = (np.concatenate(table[key]) for key in ("features", "targets"))
        else:
            table = take(table, ~np.isin(targets, ignored))
            features, targets = table["features"], table["targets"]
        if not len(targets):
            raise InputError(f"every label of the {name} set is ignored.\nGive labelled samples.")
        return cls(identity_columns(table), features.astype(np.float64), targets, owners)

    def rows(self, predicted: Array, n_classes: int) -> Rows:
        if self.owners is None:
            return Rows({**self.samples, "targets": self.targets, "predicted": predicted})
        first = self.owners * n_classes
        shape = len(self.samples["ids"]), n_classes

        def count(classes: Array, values: Any = 1.0) -> Array:
            tally = Tally(first + classes, shape[0] * n_classes, values)
            return tally(np.ones((1, len(first)))).reshape(shape)

        hits = count(self.targets, self.targets == predicted)
        counts = {"hits": hits, "labelled": count(self.targets), "predicted": count(predicted)}
        return Rows({**self.samples, **counts})


def analysis(
    saved: Predictions,
    grid: Sequence[float],
    names: Sequence[str],
    absent: confusion.AbsentClasses,
    ignored: tuple[int, ...],
    seed: int,
) -> Analysis:
    overlaps = _overlaps(saved)
    sets = {name: _Labelled.of(saved.table(name), ignored, name) for name in SETS}
    fit, choose, test = sets.values()
    if len({(part.features.shape[1], part.owners is None) for part in sets.values()}) > 1:
        raise InputError(
            "the three sets differ in the number of features, or in having labels by point.\n"
            "Give all of them the same preprocessing."
        )
    means, metrics = _metrics(len(names), absent, ignored, by_point=test.owners is not None)
    tried, predictors = [], []
    for strength, predict, converged in _fits(fit, sorted(set(grid))):
        draw = choose.rows(predict(choose.features), len(names)).whole
        values = {metric.key: float(metric.reduce(draw)[0]) for metric in metrics}
        tried.append({"C": strength, **values, "converged": converged})
        predictors.append(predict)
    best = int(np.argmax([row["probe/mF1"] for row in tried]))  # the strongest penalty wins a tie
    if not tried[best]["converged"]:
        warn(f"the probe did not converge at C={tried[best]['C']:g}, which won. Try smaller ones.")
    predicted = predictors[best](test.features)
    rows = test.rows(predicted, len(names))
    counts = means.counts(rows.whole)
    search: Table = {key: [row[key] for row in tried] for key in tried[0]}
    return Analysis(
        panels=[Panel(rows, metrics, TEST)],
        exact={"probe/C": Score.exact(tried[best]["C"], _WINNER, len(choose.targets))},
        fitted={
            "classifier": CLASSIFIER,
            "unit": "sample" if test.owners is None else "point",
            "n_features": fit.features.shape[1],
            "sizes": {
                name: {"samples": len(part.samples["ids"]), "labels": len(part.targets)}
                for name, part in sets.items()
            },
            "grid": tried,
            "winner": tried[best]["C"],
            "seed": seed,
        },
        confusion=Confusion.of(test.targets, predicted, names),
        checks=lambda: [
            *overlaps,
            *class_checks.absent_classes(means, counts, names),
            *_never_fitted(fit, test, names),
            *class_checks.no_better_than_majority(counts, names),
        ],
        slice_checks=lambda part: class_checks.absent_classes(
            means, means.counts(part.whole), names
        ),
        tables=lambda: {"per_class": confusion.per_class_table(counts, names), "grid": search},
        figures=lambda scores: [_search_figure(search, best)],
    )


def _fits(
    fit: _Labelled, grid: Sequence[float]
) -> Iterator[tuple[float, Callable[[Array], Array], bool]]:
    """For each C, what predicts classes from features, and whether its fit converged."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    if len(np.unique(fit.targets)) < 2:
        raise InputError("the train set has labels of one class.\nFit a probe on two or more.")
    scaler = StandardScaler().fit(fit.features)
    standardised = scaler.transform(fit.features)
    for strength in grid:
        # The seed is never used, but without one the global generator would be drawn from.
        model = LogisticRegression(C=strength, tol=1e-6, max_iter=_MAX_ITERATIONS, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(standardised, fit.targets)

        def predict(features: Array, model: Any = model) -> Array:
            return model.predict(scaler.transform(features))

        yield strength, predict, bool(model.n_iter_.max() < _MAX_ITERATIONS)


def _metrics(
    n_classes: int, absent: confusion.AbsentClasses, ignored: tuple[int, ...], by_point: bool
) -> tuple[confusion.ClassMeans, list[Metric]]:
    def counts(draw: Draw) -> confusion.ClassCounts:
        if by_point:
            return confusion.ClassCounts(*map(draw.total, confusion.ClassCounts._fields))
        return draw.once(confusion.label_counts, n_classes)

    def pooled_accuracy(draw: Draw) -> Array:
        return ratio(counts(draw).hits.sum(axis=-1), counts(draw).labelled.sum(axis=-1))

    support = (lambda rows: np.count_nonzero(rows["labelled"], axis=0)) if by_point else None
    means = confusion.ClassMeans(counts, absent, ignored, support)
    units = "points" if by_point else "samples"
    definition = Definition(f"Share of {units} whose class is predicted.", "fraction", True)
    accuracy = (
        Metric("Acc", definition, pooled_accuracy, FRACTION)
        if by_point
        else share_of(lambda rows: rows["predicted"] == rows["targets"], "Acc", definition)
    )
    note = f"By a linear classifier on the frozen features of {units}."
    metrics = [means.macro("mF1", "F1", confusion.f1), accuracy]
    return means, [metric.under("probe/", note) for metric in metrics]


def _overlaps(saved: Predictions) -> list[Check]:
    """Refuses sets that overlap. The engine reports a few shared test inputs; this, the rest."""
    checks = []
    for first, second in combinations([*saved.named("pretrain"), *SETS], 2):
        earlier, later = saved.identity(first), saved.identity(second)
        refuse_fitting_on_scored(earlier, later, (first, second))
        shared = later["ids"][found_in(later, earlier.get("input_hashes", np.empty(0)))]
        if len(shared) and second != TEST:
            message = (
                f"{len(shared):,} inputs of the {second} set also stand in the {first} set "
                f"(samples {listed(shared)}). Remove them from one of the two."
            )
            checks.append(Check("train-overlap", message))
    return checks


def _never_fitted(fit: _Labelled, test: _Labelled, names: Sequence[str]) -> list[Check]:
    missing = np.setdiff1d(test.targets, fit.targets).tolist()
    message = (
        f"{len(missing):,} classes have no labels in the train set "
        f"({listed(names[c] for c in missing)}), so the probe never predicts them and they score "
        "0 whatever the features. Add samples of them to the train set."
    )
    return [Check("absent-classes", message)] if missing else []


def _search_figure(search: Table, best: int) -> Figure:
    x, y = np.log10(search["C"]), np.array(search["probe/mF1"])
    series = [Series(x, y, "tried"), Series(x[best, None], y[best, None], "chosen", "points")]
    plot = Plot("log10 of C (higher: weaker penalty)", "probe/mF1 on the calibration set", series)
    return Figure("regularisation", "Choice of the regularisation", [[plot]])
