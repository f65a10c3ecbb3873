import numpy as np
import pandas as pd
import pytest
from scipy import stats

from honesteval import InputError
from honesteval.temporal.figures import curve, over_time


def samples(n=30, seed=0, **constant):
    rng = np.random.default_rng(seed)
    sample, step = np.indices((n, 5)).reshape(2, -1)
    columns = {
        "sample_index": sample,
        "times_index": step,
        "label_index": np.where(np.isin(step, (1, 3, 4)), 0, -1),
        "accuracy": (rng.random(5 * n) < 0.7) * 1.0,
        "V1_response_avg": rng.normal(step, 1),
    }
    return pd.DataFrame(columns | constant)


def test_curves_have_exact_and_students_intervals():
    table = samples()
    step = table[table.times_index == 2]
    share, mean = curve(table, "accuracy"), curve(table, "V1_response_avg")
    exact = stats.binomtest(int(step.accuracy.sum()), 30).proportion_ci()
    assert (share.low[2], share.high[2]) == pytest.approx(tuple(exact))
    student = stats.ttest_1samp(step.V1_response_avg, 0).confidence_interval()
    assert (mean.low[2], mean.high[2]) == pytest.approx(tuple(student))
    assert mean.y[2] == pytest.approx(step.V1_response_avg.mean())


@pytest.mark.parametrize("column", ["accuracy", "V1_response_avg"])
def test_copies_within_a_group_do_not_narrow_an_interval(column):
    table = samples().assign(group=lambda rows: rows.sample_index)
    copies = pd.concat([table.assign(sample_index=table.sample_index + 30 * i) for i in range(4)])
    # A variance that is estimated from groups costs a little more than the binomial one.
    assert curve(copies, column).low == pytest.approx(curve(table, column).low - 0.01, abs=0.0101)


def test_a_column_a_parameter_value_a_line_a_category_and_the_stimulus_shaded():
    runs = [("10", "self"), ("10", "full"), ("2", "self")]
    table = pd.concat([samples(stim=stim, rctype=rctype) for stim, rctype in runs])
    performance, responses = over_time(table, "stim", ["rctype"])
    assert (performance.name, responses.name) == ("performance", "response_avg")
    first, second = responses.grid[0]
    *lines, scale = first.series
    assert scale is second.series[-1]
    assert (first.title, second.title, first.y_label) == ("stim = 2", "stim = 10", "V1")
    assert [(line.label, len(line.x)) for line in lines] == [("full", 0), ("self", 5)]
    assert first.shaded == [(0.5, 1.5), (2.5, 4.5)]


def test_a_class_table_has_no_intervals_to_draw():
    with pytest.raises(InputError, match="sample resolution"):
        over_time(samples().drop(columns="sample_index"), None, ())
