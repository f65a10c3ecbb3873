"""Comparisons as figures: differences from a baseline, and methods with their runs."""

from collections.abc import Mapping, Sequence

from honesteval.comparison.compare import Comparison
from honesteval.comparison.differences import Pair, Summary
from honesteval.comparison.groups import Grouped
from honesteval.core.exhibits import Figure, Plot, Series

ARROWS = {True: "↑", False: "↓", None: ""}
_PLOTS_IN_ROW = 3
_MOST_PLOTS = 21  # a task's own metrics come first; the tables have those of further sets too


def groups_figure(grouped: Sequence[Grouped]) -> Figure | None:
    """For each set of samples, a plot for each leading metric."""
    grid = []
    for own in grouped:
        methods, pairs = own.study.methods, own.study.pairs
        keys = pairs[0].lead if pairs else list(next(iter(methods.values())))[:_PLOTS_IN_ROW]
        plots = [
            methods_plot(
                key, own.data, {m: found[key] for m, found in methods.items() if key in found}
            )
            for key in keys
            if any(key in found for found in methods.values())
        ]
        grid.append(plots)
    return methods_figure(grid, "runs")


def methods_figure(plots: Sequence[Sequence[Plot]], repeats: str) -> Figure | None:
    """Each list of plots begins a new row."""
    grid = [row for own in plots for row in _in_rows(own)]
    title = "Values with their 95% intervals"
    if any(len(plot.series) > 1 for own in plots for plot in own):
        title = f"Means with their 95% intervals (blue), and single {repeats} (orange)"
    return Figure("methods", title, grid) if grid else None


def methods_plot(metric: str, title: str, methods: Mapping[str, Summary]) -> Plot:
    """A row a method: its mean with its interval, above each of its runs."""
    means = [own.mean for own in methods.values()]
    low, high = zip(*(own.ci or (None, None) for own in methods.values()), strict=True)
    series = [Series(list(methods), means, style="points", low=low, high=high)]
    if any(own.n_runs > 1 for own in methods.values()):
        names = [name for name, own in methods.items() for _ in own.values]
        values = [value for own in methods.values() for value in own.values]
        series.append(Series(names, values, style="points"))
    higher_is_better = next(iter(methods.values())).definition.higher_is_better
    return Plot("", f"{metric} {ARROWS[higher_is_better]}", series, title)


def _in_rows(plots: Sequence[Plot]) -> list[Sequence[Plot]]:
    return [plots[start : start + _PLOTS_IN_ROW] for start in range(0, len(plots), _PLOTS_IN_ROW)]


def forest_figure(comparison: Comparison) -> Figure | None:
    """A plot for each metric that has a verdict to give, since their units differ; a row a run."""
    pairs: dict[str, list[Pair]] = {}
    for pair in comparison.pairs:
        for key, found in pair.metrics.items():
            if found.ci and found.definition.higher_is_better is not None:
                pairs.setdefault(key, []).append(pair)
    plots = [_forest(key, these) for key, these in pairs.items()][:_MOST_PLOTS]
    baselines = ", ".join(dict.fromkeys(pair.baseline for pair in comparison.pairs))
    title = f"Difference from {baselines}, with 95% intervals"
    return Figure("comparison", title, _in_rows(plots)) if plots else None


def _forest(key: str, pairs: Sequence[Pair]) -> Plot:
    names, found = [pair.run for pair in pairs], [pair.metrics[key] for pair in pairs]
    low, high = zip(*(one.ci or () for one in found), strict=True)
    points = Series(names, [one.difference for one in found], style="points", low=low, high=high)
    better = "higher" if found[0].definition.higher_is_better else "lower"
    zero = Series(names, [0.0] * len(names), style="guide")
    return Plot("", f"difference ({better} is better)", [zero, points], key)
