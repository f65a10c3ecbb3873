"""Slices by metadata: the scores of each, and how each differs from the rest of the set."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence

import numpy as np

from honesteval._utils.progress import Advance, part_of, slow_progress
from honesteval.core.arrays import Array
from honesteval.core.difference import Difference, SliceDifferences
from honesteval.core.metric import Panel
from honesteval.core.predictions.store import METADATA
from honesteval.core.score import Scores
from honesteval.core.summary import ranking_key
from honesteval.core.weights import Rows
from honesteval.runs.plan import Plan
from honesteval.runs.scoring import Measured, measure_panels, score_panels
from honesteval.stats.estimate import independent_difference
from honesteval.stats.verdicts import Untested, judged


def slice_columns(rows: Rows) -> Iterator[tuple[str, str]]:
    """Each metadata column: its name for users, and its key in the rows."""
    for key in sorted(key for key in rows if key.startswith(METADATA)):
        yield key.removeprefix(METADATA), key


def _where(panels: Sequence[Panel], column: str, value: object, inside: bool = True) -> list[Panel]:
    parts = [
        Panel(panel.rows.take((panel.rows[column] == value) == inside), panel.metrics)
        for panel in panels
        if column in panel.rows
    ]
    return [part for part in parts if part.rows.n]


def score_slices(
    panels: Sequence[Panel], plan: Plan, lead: Sequence[str], advance: Advance
) -> dict[str, dict[str, Scores]]:
    """Each metadata column's values, worst first by the leading metric."""
    rows, slices = panels[0].rows, {}
    columns = dict(slice_columns(rows))
    for name, column in columns.items():
        values = np.unique(rows[column])
        each = part_of(advance, 1 / len(columns) / len(values))
        scores = {str(v): score_panels(_where(panels, column, v), plan, each) for v in values}
        slices[name] = _worst_first(scores, ranking_key(scores, lead))
    return slices


def _worst_first(slices: dict[str, Scores], key: str) -> dict[str, Scores]:
    def merit(value: str) -> float:
        score = slices[value][key]
        if score.value is None:
            return np.inf
        return score.value if score.definition.higher_is_better else -score.value

    return {value: slices[value] for value in sorted(slices, key=merit)}


def slice_gaps(
    panels: Sequence[Panel],
    plan: Plan,
    slices: Mapping[str, Mapping[str, Scores]],
    keys: Container[str],
) -> SliceDifferences:
    """For these slices and metrics: the slice less the rest, Holm-corrected over its column."""
    wanted = [Panel(p.rows, [m for m in p.metrics if m.key in keys]) for p in panels]
    wanted = [panel for panel in wanted if panel.metrics]
    gaps: SliceDifferences = {}
    with slow_progress("slice gaps") as advance:
        for name, in_order in slices.items():
            values = np.unique(panels[0].rows[METADATA + name])
            found = _gaps(wanted, plan, METADATA + name, values, part_of(advance, 1 / len(slices)))
            gaps[name] = {value: found.get(value, {}) for value in in_order}
    return gaps


def _gaps(
    panels: Sequence[Panel], plan: Plan, column: str, values: Array, advance: Advance
) -> dict[str, dict[str, Difference]]:
    families: dict[str, dict[str, Untested]] = defaultdict(dict)
    each = part_of(advance, 1 / len(values) / 2)
    for value in values:
        inside = measure_panels(_where(panels, column, value), plan, each)
        tested = any(not isinstance(own.estimate, str) for own in inside.values())
        outside = _where(panels, column, value, inside=False)
        rest = measure_panels(outside, plan, each, with_intervals=tested)
        for key, own in inside.items():
            if key in rest and (gap := _gap(rest[key], own)):
                families[key][str(value)] = gap
    gaps: dict[str, dict[str, Difference]] = defaultdict(dict)
    for key, family in families.items():
        # With two slices, each is the other's rest: that is one test.
        for name, difference in judged(family, corrected=len(values) > 2).items():
            gaps[name][key] = difference
    return gaps


def _gap(rest: Measured, own: Measured) -> Untested | None:
    baseline, value = rest.score.value, own.score.value
    if baseline is None or value is None:
        return None
    plain = Difference(baseline, value, value - baseline, own.score.definition)
    if isinstance(own.estimate, str):
        return plain, own.estimate
    if isinstance(rest.estimate, str):
        return plain, f"for the rest, {rest.estimate}"
    return plain, independent_difference(rest.estimate, own.estimate)
