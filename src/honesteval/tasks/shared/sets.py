"""Shifted and out-of-distribution sets, for any task."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError
from honesteval.core.exhibits import Figure, Plot, Series
from honesteval.core.metric import Metric, Panel
from honesteval.core.result import Definition, Score, Scores
from honesteval.core.store import Predictions
from honesteval.core.weights import Draw, Rows
from honesteval.metrics import detection
from honesteval.metrics.ranking import Cumulative, ranked

OOD_DEFAULTS = tuple(f"ood/{name}" for name in (*detection.DEFAULTS, "FPR95_ID"))
_SEVERITY = Definition("The severity of the shift, as it was declared.", "level", None, "none")


def shift_panels(
    saved: Predictions, rows_of: Callable[[str], Rows], metrics: Sequence[Metric]
) -> list[Panel]:
    """The metrics again on each shifted set, under its name."""
    return [
        Panel(rows_of(name), [m.under(f"{name}/", "On shifted data.") for m in metrics], name)
        for name in saved.named("shift")
    ]


def severities(saved: Predictions) -> Scores:
    declared = saved.facts.get("severity", {})
    return {f"{name}/severity": Score.exact(level, _SEVERITY) for name, level in declared.items()}


def severity_figures(scores: Scores, keys: Sequence[str]) -> list[Figure]:
    """Each key against severity, from the clean set at 0. `blur1` to `blur5` make one line."""
    lines: dict[str, list[tuple[float, str]]] = {}
    for key, score in scores.items():
        if key.startswith("shift/") and score.definition == _SEVERITY and score.value is not None:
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


def ood_metric(key: str, positives: detection.Positives = outsiders) -> Metric | None:
    """What a key such as `ood/AUROC` or `ood/FPR90_ID` names, keyed without its `ood/`."""
    family, _, name = key.partition("/")
    if family != "ood":
        return None
    if not (name.startswith("FPR") and name.endswith("_ID")):
        return detection.detection_metric(name, positives, "out of distribution")
    metric = detection.detection_metric(
        name.removesuffix("_ID"), lambda draw: detection.swapped(positives(draw)), "in distribution"
    )
    return metric and replace(metric, key=name)


def besides_ood(keys: Sequence[str], names: Iterable[str]) -> list[str]:
    """The keys that are not for OOD detection; those that are need an OOD set among `names`."""
    detecting = [key for key in keys if ood_metric(key)]
    if detecting and not any(name.partition("/")[0] == "ood" for name in names):
        raise InputError(f"{detecting[0]} needs an out-of-distribution set.\nPass one as ood.")
    return [key for key in keys if key not in detecting]


class Detection:
    """The test set against each OOD set, by their rows' `ood_score`: higher means outside."""

    def __init__(self, saved: Predictions, inside: Rows, rows_of: Callable[[str], Rows]) -> None:
        self._inside = inside
        self._outside = {name: rows_of(name) for name in saved.named("ood")}
        self._joined = {name: _joined(inside, rows) for name, rows in self._outside.items()}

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
        curves = {name: outsiders(rows.whole) for name, rows in self._joined.items()}
        return [
            Figure("ood_scores", "Out-of-distribution scores", [[plot]]),
            detection.roc_figure("ood_roc", "Out-of-distribution detection", curves),
        ]


def _joined(inside: Rows, outside: Rows) -> Rows:
    """Both sets in one table, as strata 0 and 1, so that they are resampled apart."""
    columns = {"strata": np.repeat([False, True], [inside.n, outside.n])}
    for key in ("ids", "ood_score", "input_hashes"):
        if key in inside and key in outside:
            columns[key] = np.concatenate([inside[key], outside[key]])
    if "groups" in inside:
        columns["groups"] = np.concatenate([inside["groups"], outside["ids"]])
    return Rows(columns)
