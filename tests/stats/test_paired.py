import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from honesteval.stats.paired import holm_factors, mcnemar


@given(st.integers(0, 60), st.integers(0, 60), st.integers(0, 500), st.floats(0.002, 0.1))
def test_mcnemar_is_exact_and_its_interval_agrees(gained, lost, same, alpha):
    n = max(gained + lost + same, 1)
    test = mcnemar(gained, lost, n)
    expected = stats.binomtest(gained, gained + lost).pvalue if gained + lost else 1
    assert test.p_value == pytest.approx(expected)
    low, high = test.ends(alpha / 2)
    assert -1 <= low <= (gained - lost) / n <= high <= 1
    assert (low <= 0 <= high) == (test.p_value >= alpha)


@pytest.mark.parametrize(("gain", "loss"), [(0.0, 0.03), (0.02, 0.05), (0.3, 0.0)])
def test_mcnemars_interval_holds_a_real_difference(gain, loss):
    counts = np.random.default_rng(0).multinomial(100, [gain, loss, 1 - gain - loss], 2000)
    outcomes, often = np.unique(counts[:, :2], axis=0, return_counts=True)
    low, high = np.transpose([mcnemar(*outcome, 100).ends(0.025) for outcome in outcomes])
    assert often @ ((low <= gain - loss) & (gain - loss <= high)) / 2000 >= 0.945


def test_holm_steps_down_and_never_falls():
    p_values = np.array([0.04, 0.01, 0.03, 0.005, 0.0])
    assert p_values * holm_factors(p_values) == pytest.approx([0.06, 0.03, 0.06, 0.02, 0.0])
