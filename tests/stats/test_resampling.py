"""Resampling buckets gives what resampling units gives, at a cost that does not grow with them."""

import numpy as np
import pytest
from scipy import stats

import honesteval as he
from honesteval.core.buckets import BucketDraw
from honesteval.core.weights import Draw, Rows
from honesteval.runs.run import Run
from honesteval.stats.resampling import (
    BUCKETS,
    bootstrap_counts,
    dealt,
    degrees_of_freedom,
    evaluated,
)


def counts_of(seed=0, **columns):
    buckets = dealt(Rows(columns), seed)
    return BucketDraw(buckets, bootstrap_counts(buckets, seed)).counts


def binary(n, **options):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=n)
    given = {"targets": labels, "logits": 2 * rng.standard_normal(n) + 4 * labels - 2}
    return he.score(he.Classification(2), **given, checks=False, **options)


def regression(n, **options):
    targets, errors = np.random.default_rng(0).standard_normal((2, n))
    given = {"targets": targets, "predictions": {"loc": targets + errors, "scale": np.ones(n)}}
    return he.score(he.Regression(dist_family="normal"), **given, checks=False, **options)


def depth(n, **options):
    targets, factors = np.random.default_rng(0).uniform(1, 2, (2, n, 3, 3))
    task = he.PixelRegression(pooling="pixel")
    return he.score(task, targets=targets, predictions=targets * factors, checks=False, **options)


def segmentation(n, **options):
    rng = np.random.default_rng(0)
    given = {"targets": rng.integers(2, size=(n, 3, 3)), "logits": rng.normal(size=(n, 2, 3, 3))}
    return he.score(he.Segmentation(2), **given, checks=False, **options)


def test_counts_are_multinomial_within_each_stratum():
    strata = np.arange(100) >= 70
    drawn = counts_of(ids=np.arange(100), strata=strata)
    assert (drawn[:, strata].sum(axis=1) == 30).all() and (drawn.sum(axis=1) == 100).all()
    assert (drawn == 0).mean() == pytest.approx(np.exp(-1), abs=0.015)
    assert np.abs(drawn.mean(axis=0) - 1).max() < 0.25


def test_counts_and_buckets_are_the_same_in_every_release():
    assert counts_of(ids=np.arange(6))[:2].tolist() == [[1, 2, 0, 2, 0, 1], [2, 1, 0, 1, 1, 1]]
    assert dealt(Rows({"ids": np.arange(2000)}), 0).of_unit[:4].tolist() == [235, 111, 250, 503]


def test_buckets_are_even_and_split_no_group_or_stratum():
    ids = np.arange(6000)
    buckets = dealt(Rows({"ids": ids, "groups": ids // 3, "strata": ids >= 5700}), 0)
    assert buckets.in_stratum == [BUCKETS, 100]
    assert (np.ptp(buckets.of_unit.reshape(-1, 3), axis=1) == 0).all()
    assert set(np.bincount(buckets.of_unit[:5700])) == {9, 12}
    assert buckets.of_unit[5700:].min() == BUCKETS


def test_a_dominant_group_leaves_few_degrees_of_freedom():
    ids = np.arange(100)
    assert degrees_of_freedom(dealt(Rows({"ids": ids, "groups": ids // 4}), 0)) == 24
    assert degrees_of_freedom(dealt(Rows({"ids": ids, "groups": np.minimum(ids, 50)}), 0)) < 3


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("evaluation", [binary, regression, depth, segmentation])
def test_sums_by_bucket_equal_sums_by_unit_and_read_no_unit(evaluation, weighted):
    weights = np.arange(560) % 3 if weighted else None
    panel = Run.of(evaluation(560, intervals=False, sample_weight=weights)).analysis.panels[0]
    metrics = [metric for metric in panel.metrics if metric.weighted or not weighted]
    buckets = dealt(panel.rows, 0)
    drawn = bootstrap_counts(buckets, 0)[:3]
    by_bucket = evaluated(buckets, [metric.reduce for metric in metrics], drawn)
    assert not buckets.read_by_unit
    by_unit = Draw(panel.rows, drawn[:, buckets.of_unit])
    for metric, found in zip(metrics, by_bucket, strict=True):
        on_grid = 0.01 if metric.key in ("cal/Slope", "cal/Intercept") else 0  # of logits
        assert found == pytest.approx(metric.reduce(by_unit), rel=1e-9, abs=on_grid), metric.key


def test_quantile_cells_give_the_spread_of_exact_ranks():
    panel = Run.of(binary(20_000, intervals=False)).analysis.panels[0]
    buckets = dealt(panel.rows, 0)
    drawn = bootstrap_counts(buckets, 0)[:200]
    coarse, exact = BucketDraw(buckets, drawn), Draw(panel.rows, drawn[:, buckets.of_unit])
    ranked = [m for m in panel.metrics if m.key.startswith(("sc/", "cls/AU", "cls/FPR"))]
    assert len(ranked) == 7
    for metric in ranked:
        ours, expected = metric.reduce(coarse), metric.reduce(exact)
        assert not np.array_equal(ours, expected), metric.key
        assert ours.std() == pytest.approx(expected.std(), rel=0.15), metric.key


def test_sorted_samples_get_the_interval_of_independent_ones():
    errors = np.sort(np.random.default_rng(0).exponential(size=20 * BUCKETS))
    found = he.score(he.Regression(), targets=errors, predictions=2 * errors, checks=False)
    mae = found.metrics["reg/MAE"]
    assert np.ptp(mae.ci) == pytest.approx(2 * 1.96 * stats.sem(errors), rel=0.15)
    assert mae.ci_method.endswith("in 512 random buckets")
