"""Every metric equals its oracle, whatever the batch size, row order, ties, dtype and weights."""

from functools import cache

import numpy as np
import pytest
from contract.case import all_cases
from contract.metric_reference import PAGE, page

from honesteval.core.task_names import built_in_tasks

CASES = {f"{case.task.name}-{case.name}": case for case in all_cases()}
each_case = pytest.mark.parametrize("name", CASES)


def values(result):
    # The size of the model is no function of its predictions.
    return {k: score.value for k, score in result.metrics.items() if not k.startswith("cplx/")}


def assert_same(found, wanted, tolerance=lambda key: 1e-6):
    assert found.keys() == wanted.keys(), "every metric needs an oracle, and every oracle a metric"
    assert found == {
        key: None if value is None else pytest.approx(value, rel=1e-6, abs=tolerance(key))
        for key, value in wanted.items()
    }


def reordered(case, sets):
    """The values of the same samples under other ids, or at least in another order."""
    if case.seeded_by_id:
        return values(case.run(sets, shuffle=True))
    moved = {}
    for name, columns in sets.items():
        order = np.random.default_rng(1).permutation(len(columns[0]))
        moved[name] = tuple([column[i] for i in order] for column in columns)
    return values(case.run(moved, shuffle=True))


@cache
def result_of(name):
    return CASES[name].run(CASES[name].sets())


def plain(name):
    return values(result_of(name))


@each_case
def test_equals_its_oracle(name):
    case = CASES[name]
    assert_same(plain(name), case.expected(case.sets()), case.tolerance)


@each_case
def test_batch_size_changes_nothing(name):
    case = CASES[name]
    for size in case.batch_sizes[1:]:
        assert_same(values(case.run(case.sets(), size)), plain(name))


@each_case
def test_row_order_changes_nothing(name):
    case = CASES[name]
    assert_same(reordered(case, case.sets()), plain(name))


@each_case
def test_ties_never_break_by_position(name):
    case = CASES[name]
    sets = {role: case.tie(*columns) for role, columns in case.sets().items()}
    found = values(case.run(sets))
    assert_same(found, case.expected(sets), case.tolerance)
    assert_same(reordered(case, sets), found)


@each_case
def test_any_dtype_is_scored_as_float64(name):
    case = CASES[name]
    for dtype in case.dtypes:
        found = values(case.run(case.sets(), dtype=dtype))
        assert_same(found, case.expected(case.sets(), dtype), case.tolerance)


def can_copy_samples(case):
    """Copies would draw other random numbers, or outweigh an OOD set."""
    of_text = ("token_classification", "language_model", "multiple_choice")
    weighs = case.task.name in ("classification", "multilabel", *of_text)
    weighs |= case.name.startswith("surfaces")
    return weighs and not case.seeded_by_id and "ood" not in case.sets()


@pytest.mark.parametrize("name", [name for name in CASES if can_copy_samples(CASES[name])])
def test_a_sample_weight_counts_as_so_many_copies(name):
    case = CASES[name]
    sets = case.sets()
    copies = np.random.default_rng(0).integers(1, 4, len(sets["test"][0]))
    result = case.run(sets, sample_weight=0.37 * copies)
    repeated = np.repeat(np.arange(len(copies)), copies)
    wanted = case.expected(sets | {"test": [[own[i] for i in repeated] for own in sets["test"]]})
    wanted |= {k: None for k, s in result.metrics.items() if "no weighted form" in (s.reason or "")}
    assert_same(values(result), wanted, case.tolerance)


def test_every_task_has_a_case():
    assert {case.task.name for case in CASES.values()} == set(built_in_tasks())


def test_the_metric_reference_is_current():
    wanted = page(map(result_of, CASES))
    assert PAGE.read_text(encoding="utf-8") == wanted, (
        "in tests/: python -m contract.metric_reference"
    )


def test_a_metric_without_an_oracle_fails():
    with pytest.raises(AssertionError, match="needs an oracle"):
        assert_same({"cls/Acc": 0.5, "cls/New": 0.5}, {"cls/Acc": 0.5})
