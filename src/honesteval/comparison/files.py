"""A comparison as text, JSON, Markdown, LaTeX and a forest plot."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from honesteval._utils.files import replacing, to_json
from honesteval.comparison.compare import Comparison, compare_sweep, render_comparison
from honesteval.comparison.differences import Group, Pair
from honesteval.core.exhibits import Figure, Plot, Series
from honesteval.core.result import Result
from honesteval.report.figures import draw

FORMATS = ("text", "json", "markdown", "latex")
_PLOTS_IN_ROW = 3
_MOST_PLOTS = 21  # a task's own metrics come first; the tables have those of further sets too


def document(comparison: Comparison, groups: Sequence[Group] = ()) -> dict[str, object]:
    return {**comparison.to_json(), "groups": [asdict(group) for group in groups]}


def forest_figure(comparison: Comparison) -> Figure | None:
    """A plot for each metric that has a verdict to give, since their units differ; a row a run."""
    pairs: dict[str, list[Pair]] = {}
    for pair in comparison.pairs:
        for key, found in pair.metrics.items():
            if found.ci and found.definition.higher_is_better is not None:
                pairs.setdefault(key, []).append(pair)
    plots = [_forest(key, these) for key, these in pairs.items()][:_MOST_PLOTS]
    grid = [plots[start : start + _PLOTS_IN_ROW] for start in range(0, len(plots), _PLOTS_IN_ROW)]
    baselines = ", ".join(dict.fromkeys(pair.baseline for pair in comparison.pairs))
    title = f"Difference from {baselines}, with 95% intervals"
    return Figure("comparison", title, grid) if plots else None


def _forest(key: str, pairs: Sequence[Pair]) -> Plot:
    names, found = [pair.run for pair in pairs], [pair.metrics[key] for pair in pairs]
    low, high = zip(*(one.ci or () for one in found), strict=True)
    points = Series(names, [one.difference for one in found], style="points", low=low, high=high)
    better = "higher" if found[0].definition.higher_is_better else "lower"
    zero = Series(names, [0.0] * len(names), style="guide")
    return Plot("", f"difference ({better} is better)", [zero, points], key)


def write_sweep_comparison(folder: Path, runs: Sequence[Result]) -> list[Path]:
    """Compares the runs that share their samples. Gives the files; none if no two runs do."""
    comparison = compare_sweep(runs)
    if not comparison.pairs:
        return []
    texts = {
        folder / "comparison.json": to_json(document(comparison)),
        folder / "comparison.md": render_comparison(comparison, "markdown") + "\n",
    }
    for path, text in texts.items():
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8")
    written = list(texts)
    figure, picture = forest_figure(comparison), folder / "comparison.png"
    if figure and draw(figure, picture):
        written.append(picture)
    return written
