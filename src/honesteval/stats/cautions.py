"""Signs that an interval may cover less than it says: a few samples or groups carry the value."""

import numpy as np

from honesteval._utils.text import counted
from honesteval.core.buckets import Buckets
from honesteval.core.metric import Metric
from honesteval.core.weights import MIN_CLUSTERS, Rows, units_of
from honesteval.stats.bootstrap import Moves, influences
from honesteval.stats.resampling import (
    cluster_weights,
    effective_clusters,
    effective_size,
)

FEW_EVENTS = 5  # the textbook condition for a normal approximation to a count
_ALWAYS_ENOUGH = 50


def _enough(tame: float) -> float:
    """The effective count to ask for: 20, or up to 50 where tame data would easily give that.

    A heavy tail keeps the count low however many there are, and hides most where it seems light.
    """
    return float(np.clip(tame, MIN_CLUSTERS, _ALWAYS_ENOUGH))


def unequal_groups(rows: Rows) -> str | None:
    if "groups" not in rows:
        return None
    count, worth = min(map(len, rows.once(cluster_weights))), rows.once(effective_clusters)
    if round(worth, 6) >= _enough(count / 2):
        return None
    return _carried_by("large groups", worth, count)


def uneven_weights(rows: Rows) -> str | None:
    """For a metric without bounds: a large loss on a heavy sample is rarer than either alone."""
    if rows.sample_weights is None:
        return None
    worth = effective_size(rows.sample_weights)
    if worth >= min(2 * _ALWAYS_ENOUGH, rows.n / 2):
        return None
    return _carried_by("heavy samples", worth, rows.n)


def few_losses(metric: Metric, rows: Rows) -> str | None:
    if metric.form.losses is None:
        return None
    losses = np.abs(metric.form.losses(rows).astype(np.float64))
    # Losses that come near their bound can hide no worse ones. An image's wrong pixels have none.
    if not metric.form.is_pooled and 2 * losses.max() >= np.abs(metric.bounds).max():
        return None
    if rows.sample_weights is not None:
        losses = np.where(rows.sample_weights > 0, losses * rows.sample_weights, 0)
    count = rows.n if metric.count is None else metric.count(rows)
    worth = effective_size(losses)
    if 0 < round(worth, 6) < _enough(count / 10):
        return _carried_by("extreme samples", worth, count)
    return None


def few_influences(moves: Moves, buckets: Buckets) -> str | None:
    """For a metric without bounds that does not say what its losses are."""
    worth = effective_size(np.abs(influences(moves, buckets)))
    enough = min(MIN_CLUSTERS, buckets.count / 3)  # normal ones are worth 2/π of their number
    if worth < enough:
        return _carried_by(f"extreme {units_of(buckets.rows)}", worth, buckets.count)
    return None


def _carried_by(units: str, worth: float, count: int) -> str:
    return f"a few {units} carry the value (an effective {int(worth)} of {count:,})"


def few_events(metric: Metric, rows: Rows, value: float, error: float) -> str | None:
    """For a metric with bounds."""
    if (count := metric.form.rests_on(rows)) < MIN_CLUSTERS:
        units = "samples or groups" if "groups" in rows else "samples"
        return f"the value rests on only {count} of the {units}"
    if metric.residuals or metric.form.at_threshold:
        return None
    # A count of k events lies √k standard errors from 0.
    distance = min(value - metric.bounds[0], metric.bounds[1] - value)
    if distance**2 <= FEW_EVENTS * error**2:
        return f"a handful of the {units_of(rows)} decide how far the value lies from its bound"
    return None


def few_mistakes(metric: Metric, rows: Rows) -> str | None:
    if metric.definition.higher_is_better is None or (count := rows.once(mistakes)) >= FEW_EVENTS:
        return None
    if rows.sample_weights is not None and rows["error"].any():
        return "the samples that weigh most hold hardly a mistake, to show what one costs"
    made = f"only {counted(int(count), 'mistake')}" if count else "no mistake"
    return f"the model made {made} here, too few to show what its mistakes cost"


def mistakes(rows: Rows) -> float:
    """How many the resamples see. Under weights, each counts by its share of the variance."""
    errors, weights = rows.get("error"), rows.sample_weights
    if errors is None or errors.dtype != bool:
        return np.inf
    if weights is None:
        return float(errors.sum())
    return effective_size(weights) * float(np.average(errors, weights=weights**2))
