"""Two runs slice by slice, in the metric that leads."""

from collections.abc import Container

import numpy as np

from honesteval._utils.progress import Advance, part_of
from honesteval.core.difference import Difference, SliceDifferences
from honesteval.core.metric import Metric
from honesteval.core.weights import Rows
from honesteval.runs.scoring import value_of
from honesteval.runs.slices import slice_columns
from honesteval.stats.paired import paired_tests
from honesteval.stats.verdicts import Untested, judged


def slice_differences(
    a: Rows,
    b: Rows,
    metrics: tuple[Metric, Metric],
    overall: Difference,
    untested: Container[str],
    seed: int,
    advance: Advance,
) -> SliceDifferences:
    """For the metadata that both runs have alike; Holm-corrected over a column, the worst first."""
    columns = {
        name: column
        for name, column in slice_columns(a)
        if name not in untested
        and column in b
        and np.array_equal(a[column].astype(str), b[column].astype(str))
    }
    key, sign = metrics[0].key, 1 if overall.definition.higher_is_better else -1
    found: SliceDifferences = {}
    for name, column in columns.items():
        values = np.unique(a[column])
        each = part_of(advance, 1 / len(columns) / len(values))
        family: dict[str, Untested] = {}
        for value in values:
            members = a[column] == value
            was, now = a.take(members), b.take(members)
            before, after = value_of(metrics[0], was), value_of(metrics[1], now)
            if np.isfinite([before, after]).all():
                plain = Difference(before, after, after - before, overall.definition)
                test = paired_tests(was, now, [metrics], seed, each)[key]
                family[str(value)] = plain, test
        ranked = sorted(judged(family).items(), key=lambda item: sign * item[1].difference)
        found[name] = {value: {key: difference} for value, difference in ranked}
    return found
