"""Shifted and out-of-distribution sets, for any task."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats
from honesteval.core.errors import InputError
from honesteval.core.exhibits import Figure, Plot, Series
from honesteval.core.metric import Metric, Panel
from honesteval.core.score import Scores
from honesteval.core.sets import SEVERITY, Sets
from honesteval.core.weights import SAMPLE_WEIGHT, Draw, Rows
from honesteval.metrics import roc
from honesteval.metrics.ranking import Cumulative, placements, ranked
from honesteval.tasks._common.figures import roc_figure

OOD_DEFAULTS = tuple(f"ood/{name}" for name in (*roc.DEFAULTS, "FPR95_ID"))


def severity_figures(scores: Scores, keys: Sequence[str]) -> list[Figure]:
    """Each key against severity, from the clean set at 0. `blur1` to `blur5` make one line."""
    lines: dict[str, list[tuple[float, str]]] = {}
    for key, score in scores.items():
        if key.startswith("shift/") and score.definition == SEVERITY and score.value is not None:
            prefix = key.removesuffix("severity")
            line = prefix.removeprefix("shift/").rstrip("/0123456789._-") or "shift"
            lines.setdefault(line, [(0, "")]).append((score.value, prefix))

    def series(label: str, key: str) -> Series:
        levels, prefixes = zip(*sorted(lines[label]), strict=True)
        points = [scores[prefix + key] for prefix in prefixes]
        values = np.array([point.value for point in points], dtype=float)
        low, high = np.array([point.ci or (None, None) for point in points], dtype=float).T
        return Series(levels, values, label, low=low, high=high)

    plots = [
        Plot("severity", key, [series(label, key) for label in lines])
        for key in keys
        if key in scores
    ]
    return [Figure("shift", "Under shift", [plots])] if lines and plots else []


def outsiders(draw: Draw) -> Cumulative:
    return draw.once(ranked, "ood_score", "strata")


def _placements(rows: Rows) -> tuple[Floats, Floats]:
    return placements(rows, "ood_score", "strata")


def ood_metric(key: str, positives: roc.Positives = outsiders) -> Metric | None:
    """What a key such as `ood/AUROC` or `ood/FPR90_ID` names, keyed without its `ood/`."""
    family, _, name = key.partition("/")
    if family != "ood":
        return None
    if not (name.startswith("FPR") and name.endswith("_ID")):
        of_samples = _placements if positives is outsiders else None
        return roc.detection_metric(name, positives, "out of distribution", of_samples)
    metric = roc.detection_metric(
        name.removesuffix("_ID"), lambda draw: roc.swapped(positives(draw)), "in distribution"
    )
    return metric and replace(metric, key=name)


def without_ood_keys(keys: Sequence[str], names: Iterable[str]) -> list[str]:
    """The keys that are not for OOD detection; those that are need an OOD set among `names`."""
    detecting = [key for key in keys if ood_metric(key)]
    if detecting and not any(name.partition("/")[0] == "ood" for name in names):
        raise InputError(f"{detecting[0]} needs an out-of-distribution set.\nPass one as ood.")
    return [key for key in keys if key not in detecting]


def idle_without_ood(roles: Sequence[str]) -> dict[str, str]:
    return {} if "ood" in roles else {"ood_criterion": "without an out-of-distribution set"}


class OodDetection:
    """The test set against each OOD set, by their rows' `ood_score`: higher means outside."""

    def __init__(self, sets: Sets) -> None:
        self._inside = sets.test
        self._outside = {name: sets.rows(name) for name in sets.named("ood")}
        self._joined = {name: _joined(sets.test, rows) for name, rows in self._outside.items()}

    def panels(self, criterion: str, keys: Sequence[str], own: Sequence[Metric]) -> list[Panel]:
        """`keys` add to the default metrics; `own` are measured on the OOD samples alone."""
        metrics = [m for m in map(ood_metric, dict.fromkeys([*OOD_DEFAULTS, *keys])) if m]
        panels = []
        for name, outside in self._outside.items():
            scored = [m.under(f"{name}/", f"Scored by {criterion}.") for m in metrics]
            alone = [m.under(f"{name}/", "On the out-of-distribution set.") for m in own]
            panels += [Panel(self._joined[name], scored), Panel(outside, alone)]
        return panels

    def figures(self, criterion: str) -> list[Figure]:
        if not self._outside:
            return []
        sets = {"in distribution": self._inside, **self._outside}
        scores = np.concatenate([rows["ood_score"] for rows in sets.values()])
        edges = np.histogram_bin_edges(scores[np.isfinite(scores)], 40)

        def shares(rows: Rows) -> Array:
            return np.histogram(np.clip(rows["ood_score"], edges[0], edges[-1]), edges)[0] / rows.n

        bars = [Series(edges, shares(rows), name, "bars") for name, rows in sets.items()]
        plot = Plot(f"score by {criterion} (higher: outside)", "share of the set", bars)
        curves = {name: outsiders(rows.observed) for name, rows in self._joined.items()}
        return [
            Figure("ood_scores", "Out-of-distribution scores", [[plot]]),
            roc_figure("ood_roc", "Out-of-distribution detection", curves),
        ]


def _joined(inside: Rows, outside: Rows) -> Rows:
    """Both sets in one table, as strata 0 and 1, so that they are resampled apart."""
    keys = [key for key in ("ids", "ood_score", "input_hashes") if key in inside and key in outside]
    columns = {key: np.concatenate([inside[key], outside[key]]) for key in keys}
    return Rows(columns | as_strata(inside, outside))


def as_strata(inside: Rows, outside: Rows) -> Fields:
    """The columns by which the units of two joined sets are resampled and weighted."""
    columns = {"strata": np.repeat([False, True], [inside.n, outside.n])}
    if "groups" in inside or "groups" in outside:
        columns["groups"] = np.concatenate(
            [own.get("groups", own["ids"]) for own in (inside, outside)]
        )
    if inside.sample_weights is not None:  # their mean is 1, which an OOD sample weighs
        columns[SAMPLE_WEIGHT] = np.concatenate([inside.sample_weights, np.ones(outside.n)])
    return columns
