import numpy as np
import pytest
import torch
from contract.cases_regression import FAMILIES, frozen, parameters
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from honesteval.core.weights import Rows
from honesteval.metrics.distributions import Mixture
from honesteval.metrics.regression import LEVELS, qce_noise_floor

each_family = pytest.mark.parametrize("family", FAMILIES)
seeds = st.integers(0, 10**6)


@pytest.fixture(autouse=True, scope="module")
def quiet():
    with np.errstate(all="ignore"):
        yield


def mixture_of(family, **columns):
    return Mixture.of(family, {name: np.array(v, float)[:, None] for name, v in columns.items()})


def drawn(family, seed, components=3, n=4):
    rng = np.random.default_rng(seed)
    given = parameters(rng, family, (components, n))
    given |= {
        name: given[name] * rng.uniform(0.2, 2, (components, n))
        for name in given.keys() & {"scale", "rate", "beta"}
    }
    weights = rng.dirichlet(np.ones(components), n).T
    return Mixture.of(family, given | {"weights": weights}), frozen(family, given), weights


@each_family
@given(seed=seeds, level=st.floats(0.01, 0.99))
def test_density_cdf_and_quantile_are_those_of_the_weighted_sum(family, seed, level):
    mixture, members, weights = drawn(family, seed)
    x = mixture.quantile(level)
    assert (weights * members.cdf(x)).sum(axis=0) == pytest.approx(level, abs=1e-9)
    assert mixture.cdf(x) == pytest.approx(level, abs=1e-9)
    assert mixture.log_density(x) == pytest.approx(np.log((weights * members.pdf(x)).sum(axis=0)))


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"cauchy"}))
def test_mean_and_variance(family):
    mixture, members, weights = drawn(family, 0)
    first, second = ((weights * members.moment(order)).sum(axis=0) for order in (1, 2))
    assert mixture.mean() == pytest.approx(first)
    assert mixture.variance() == pytest.approx(second - first**2)


@each_family
def test_the_mode_is_the_highest_point(family):
    mixture, members, weights = drawn(family, 1, components=4, n=40)
    grid = np.linspace(0, 30, 3001)[:, None, None]
    highest = (weights * members.pdf(grid)).sum(axis=1).max(axis=0)
    assert ((weights * members.pdf(mixture.mode())).sum(axis=0) >= highest - 1e-8).all()


def test_the_mode_may_lie_between_the_members():
    assert mixture_of("normal", loc=[0, 1], scale=[1, 1]).mode() == pytest.approx(0.5, abs=1e-6)


def test_a_gamma_with_a_pole_has_its_mode_there():
    assert mixture_of("gamma", concentration=[0.5, 9], rate=[1, 1]).mode() == 0


@pytest.mark.parametrize("family", ["normal", "laplace"])
def test_the_median_of_far_apart_members_is_where_their_tails_balance(family):
    assert mixture_of(family, loc=[0, 4000], scale=[1, 3]).quantile(0.5) == pytest.approx(1000)


@pytest.mark.parametrize("family", ["normal", "laplace", "cauchy"])
def test_a_far_target_has_a_finite_log_density(family):
    kind = getattr(torch.distributions, family.title())
    wanted = kind(torch.tensor(0.0).double(), 1e-3).log_prob(torch.tensor(50.0).double())
    found = mixture_of(family, loc=[0, 0], scale=[1e-3, 1e-3]).log_density(np.array([50.0]))
    assert found == pytest.approx(wanted.item())


def test_student_tends_to_the_normal():
    found = mixture_of("student", loc=[0], scale=[1], df=[1e14]).log_density(np.array([1.5]))
    assert found == pytest.approx(stats.norm.logpdf(1.5), abs=1e-9)


def test_nig_is_the_normal_with_its_mean_and_variance_integrated_out():
    def joint(variance):
        spread = np.sqrt(variance * (1 + 1 / 0.7))
        return stats.norm.pdf(2.5, 1, spread) * stats.invgamma.pdf(variance, 2.2, scale=1.3)

    mixture = mixture_of("nig", loc=[1], lmbda=[0.7], alpha=[2.2], beta=[1.3])
    wanted = np.log(integrate.quad(joint, 0, np.inf)[0])
    assert mixture.log_density(np.array([2.5])) == pytest.approx(wanted)


def test_a_component_of_no_weight_counts_for_nothing():
    mixture = mixture_of("student", loc=[0, 9], scale=[1, 1], df=[4, 1.5], weights=[1, 0])
    assert mixture.variance() == pytest.approx(2)
    assert mixture.quantile(0.95) == pytest.approx(stats.t.ppf(0.95, 4))


@pytest.mark.parametrize("n", [1, 7, 200])
def test_the_noise_floor_is_the_binomial_mean_deviation(n):
    counts = np.arange(n + 1)[:, None]
    wanted = (stats.binom.pmf(counts, n, LEVELS) * np.abs(counts / n - LEVELS)).sum(axis=0).mean()
    rows = Rows({"ids": np.arange(n), "targets": np.zeros((n, 1))})
    assert qce_noise_floor(rows) == pytest.approx(wanted)


def test_the_search_for_a_mode_ends_beside_an_element_with_a_negative_scale():
    given = {"loc": np.array([[0.0, 0], [1, 1]]), "scale": np.array([[1.0, -1], [1, -1]])}
    assert Mixture.of("normal", given).mode()[0] == pytest.approx(0.5, abs=1e-6)
