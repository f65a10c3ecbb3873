"""The `case/` metrics of segmentation: spacing, misses, tables and rescoring."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from contract import organs
from helpers import ROOT, codes, values
from torch.utils.data import DataLoader

import honesteval as he
from honesteval.metrics.surfaces import surface_scores
from honesteval.report import files

pytestmark = pytest.mark.filterwarnings("ignore::honesteval.EvaluationWarning")
PREDICTED, TRUE = map(np.array, organs.scans(0, [(12, 9)] * 4))
SPACINGS = [(1.0, 2.0), (0.5, 0.7), (3.0, 1.0), (1.5, 0.4)]
SCORES = ["Dice", "HD95", "ASSD", "NSD"]


def task(**options):
    return he.Segmentation(4, **{"surface": True, **options})


def score(task, targets=TRUE, predictions=PREDICTED, **options):
    return he.score(task, targets=targets, predictions=predictions, intervals=False, **options)


def of_cases(result):
    return {key: value for key, value in values(result).items() if key.startswith("case/")}


def by_brute_force(predicted=PREDICTED, true=TRUE, classes=(1, 2, 3), **options):
    return pytest.approx(organs.of_cases(predicted, true, classes, **options))


def loader(spacings, batch_size):
    items = [
        {"image": guess, "label": labels} | ({} if own is None else {"spacing": own})
        for guess, labels, own in zip(PREDICTED, TRUE, spacings, strict=True)
    ]
    return DataLoader(items, batch_size)


def evaluate(task, batches, **sets):
    return he.Evaluator(task, intervals=False).run(lambda image, **_: image, batches, **sets)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(files, "_draw_all", lambda *_: [])


def test_surface_scores_equal_those_of_all_pairs_of_voxels():
    rng = np.random.default_rng(0)
    for seed in range(20):
        shape = rng.integers(1, 12, 2 + seed % 2)
        (guess,), (true,) = organs.scans(seed, [shape])
        classes, spacing = np.intersect1d(guess, true), rng.uniform(0.3, 3, len(shape))
        tolerances = rng.uniform(0, 3, len(classes))
        found = surface_scores(true.astype(np.uint8), guess, classes, spacing, tolerances)
        for label, within, own in zip(classes, tolerances, found, strict=True):
            wanted = organs.of_structure(guess == label, true == label, spacing, within)
            assert own == pytest.approx([wanted[name] for name in SCORES[1:]]), seed


def test_a_distance_on_the_tolerance_is_within_it_in_single_precision():
    true, guess = np.zeros((2, 1, 5, 9), dtype=int)
    true[0, :, 2], guess[0, :, 4] = 1, 1
    targets = {"labels": true, "spacing": np.float32([[1, 0.8]])}
    assert values(score(task(tolerance=1.6), targets, guess))["case/NSD"] == 1
    assert values(score(task(tolerance=1.59), targets, guess))["case/NSD"] == 0


def test_each_case_counts_alike_however_large_its_structure():
    true, guess = np.zeros((2, 3, 10, 10), dtype=int)
    true[0], guess[0], true[1, 0, 0] = 1, 1, 1  # a large hit, a small miss, and nothing
    found = score(he.Segmentation(2, background=0), true, guess).metrics
    assert (found["case/Dice"].value, found["case/Dice"].n) == (0.5, 2)
    assert "case/HD95" not in found


def test_spacing_comes_from_the_option_or_from_the_targets():
    wanted = by_brute_force(spacings=SPACINGS)
    each = [{"labels": own, "spacing": sizes} for own, sizes in zip(TRUE, SPACINGS, strict=True)]
    assert of_cases(score(task(), {"labels": TRUE, "spacing": SPACINGS})) == wanted
    assert of_cases(score(task(), each)) == wanted
    first, second = (he.Accumulator(task(), intervals=False) for _ in range(2))
    first.update(PREDICTED[:2], {"labels": TRUE[:2], "spacing": torch.tensor(SPACINGS[:2])})
    second.update(PREDICTED[2:], each[2:])
    assert of_cases(second.merge(first).compute()) == wanted
    for targets in (TRUE, each):
        declared = score(task(spacing=(2, 0.5)), targets)
        assert of_cases(declared) == by_brute_force(spacings=[(2, 0.5)] * 4)


@pytest.mark.parametrize("batch_size", [1, 2, 3])
@pytest.mark.parametrize("form", [tuple, np.array])
def test_spacing_comes_from_a_dict_batch_however_it_is_collated(form, batch_size):
    result = evaluate(task(), loader(map(form, SPACINGS), batch_size))
    assert of_cases(result) == by_brute_force(spacings=SPACINGS)
    # Two tuples of two sizes are collated into two tensors of two.
    assert ("ambiguous-target" in codes(result)) == (form is tuple and batch_size == 2)


def test_a_shifted_set_that_lacks_the_spacing_is_doubted():
    assert "ambiguous-target" in codes(
        evaluate(task(), loader(SPACINGS, 4), shift=loader([None] * 4, 4))
    )
    both = evaluate(task(), loader(SPACINGS, 4), shift=loader(SPACINGS, 4))
    assert "ambiguous-target" not in codes(both)
    assert values(both)["shift/case/HD95"] == values(both)["case/HD95"]


@pytest.mark.parametrize(
    ("options", "targets", "cause"),
    [
        ({"spacing": (1, 1, 1)}, TRUE, r"have shape \(12, 9\)"),
        ({}, {"labels": TRUE, "spacing": [(1, 0)] * 4}, "a positive size"),
        ({}, {"labels": TRUE, "spacing": ["1x2"] * 4}, "the spacing of sample 0 is '1x2'"),
        ({}, {"mask": TRUE}, "a dict with them as 'labels'"),
        ({"tolerance": (1, 2, 3)}, TRUE, "3 entries for 4 classes"),
        ({"background": "air"}, TRUE, "unknown class 'air'"),
    ],
)
def test_a_bad_option_or_spacing_is_refused(options, targets, cause):
    with pytest.raises(he.InputError, match=cause):
        score(task(**options), targets)


def test_points_have_no_surface():
    with pytest.raises(he.InputError, match="has no surface"):
        score(task(), TRUE.reshape(4, -1), PREDICTED.reshape(4, -1))


def test_a_channel_axis_is_dropped_and_maps_that_pass_for_volumes_are_doubted():
    channel = score(task(), TRUE[:, None], PREDICTED[:, None])
    assert of_cases(channel) == by_brute_force() and "ambiguous-target" not in codes(channel)
    one_hot = np.eye(4, dtype=int)[TRUE], np.eye(4, dtype=int)[PREDICTED]
    for maps, sign in (
        ((TRUE[..., None], PREDICTED[..., None]), "an axis of length 1"),
        (one_hot, "look one-hot"),
        ([np.moveaxis(own, -1, 1) for own in one_hot], "look one-hot"),
    ):
        assert any(sign in check.message for check in score(task(), *maps).checks)


@pytest.mark.parametrize("void", [255, -1])
def test_what_is_predicted_on_ignored_pixels_changes_nothing(void):
    true, guess = TRUE.copy(), PREDICTED.copy()
    true[:, 4:7], guess[:, 4:7] = void, 3
    wanted = by_brute_force(true=np.where(true == void, 255, true))
    assert of_cases(score(task(ignore_index=void), true, guess)) == wanted


def test_the_background_and_excluded_classes_are_in_no_mean():
    assert of_cases(score(task(background=None))) == by_brute_force(classes=range(4))
    named = task(class_names=list("abcd"), background="c", exclude_classes=["b"])
    assert of_cases(score(named)) == by_brute_force(classes=[0, 3])
    nothing = score(task(), 0 * TRUE, 0 * PREDICTED).metrics
    assert all(nothing[f"case/{name}"].reason for name in (*SCORES, "Missed"))


def test_a_missed_structure_fails_only_the_strictest_run_until_it_has_a_distance():
    guess = TRUE.copy()
    guess[2][guess[2] == 1] = 0
    result = score(task(), predictions=guess, ids=list("wxyz"), strict=True)
    assert codes(result) == ["missed-structures"] and "class 1 in y" in result.checks[0].message
    assert values(result)["case/HD95"] == 0
    with pytest.raises(he.CheckFailed, match="missed-structures"):
        score(task(), predictions=guess, strict="all")
    counted = score(task(missed_distance=30), predictions=guess, strict="all")
    assert of_cases(counted) == by_brute_force(guess, missed_distance=30)
    assert of_cases(he.rescore(result, missed_distance=30)) == of_cases(counted)
    made_up = score(task(), guess, TRUE, strict="all")
    assert values(made_up)["case/Missed"] == 0 and values(made_up)["case/NSD"] < 1


def test_saved_maps_answer_for_other_options_and_a_summary_says_that_it_cannot(cli, no_figures):
    evaluate(task(surface=False, save="maps"), loader(SPACINGS, 4), out="maps")
    options = {"tolerance": (0, 1, 2, 3), "missed_distance": 9}
    again = he.rescore("maps", surface=True, background=None, out="again", **options)
    assert of_cases(again) == by_brute_force(classes=range(4), spacings=SPACINGS, **options)
    assert json.loads(cli("verify", "again", "--json").out)["problems"] == []
    for option in ({"spacing": (1, 2)}, {"tolerance": 2}, {"background": None}):
        with pytest.raises(he.InputError, match="save=maps"):
            he.rescore(score(task()), **option)


def test_without_surface_a_batchs_spacing_may_mean_anything():
    result = evaluate(task(surface=False, save="maps"), loader(["fine"] * 4, 2))
    assert "spacing" not in result.predictions()


def test_the_tables_give_each_structure_each_class_and_a_users_metric(tmp_path):
    def parity(saved):
        return np.array([name in "xz" for name in saved["ids"]], dtype=float)

    own = he.CustomMetric("odd", parity, "Whether it is x or z.")
    targets = {"labels": TRUE, "spacing": SPACINGS}
    result = score(task(), targets, ids=list("zyxw"), metrics=own, out=tmp_path)
    per_case, means = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("per_case", "case_means"))
    assert len(per_case) == sum(
        len({*a.flat, *b.flat} - {0}) for a, b in zip(TRUE, PREDICTED, strict=True)
    )
    for _, row in per_case.iterrows():
        at = "zyxw".index(row["id"])
        guess, true = PREDICTED[at] == row["class"], TRUE[at] == row["class"]
        wanted = organs.of_structure(guess, true, SPACINGS[at])
        assert row[SCORES].to_dict() == pytest.approx(wanted, nan_ok=True)
        assert (row.labelled, row.predicted, row.missed) == (
            true.sum(),
            guess.sum(),
            not guess.any(),
        )
        assert row.odd == (row["id"] in "xz")
    by_class = per_case.groupby("class")[SCORES].mean()
    pd.testing.assert_frame_equal(means.set_index("class")[SCORES].sort_index(), by_class)
    assert by_class.mean().to_dict() == pytest.approx(
        {n: values(result)[f"case/{n}"] for n in SCORES}
    )
    assert list(result.samples().odd) == [0, 1, 0, 1]
    assert (tmp_path / "per_case.png").exists()


def test_slices_and_comparisons_are_of_whole_cases():
    result = score(task(), metadata={"site": list("abab")})
    found = {key: own.value for key, own in result.slices["site"]["b"].items() if "case/" in key}
    assert found == by_brute_force(PREDICTED[1::2], TRUE[1::2])
    gain = he.compare(result, score(task(), predictions=TRUE)).metrics["case/HD95"].difference
    assert gain == pytest.approx(-values(result)["case/HD95"])
    assert "case/NSD" not in he.compare(result, score(task(tolerance=2))).metrics


def test_a_users_own_dice_displaces_ours(cli, no_figures):
    own = he.CustomMetric("case/Dice", lambda saved: saved["ids"] / 10, "Mine.")
    result = score(task(surface=False), metrics=own, out="run")
    assert result.metrics["case/Dice"].definition.text == "Mine."
    assert values(result)["case/Dice"] == pytest.approx(0.15)
    assert json.loads(cli("verify", "run", "--json").out)["problems"] == []


def test_a_run_of_the_first_release_gains_the_dice_of_its_cases():
    old = he.load(ROOT / "tests" / "format1" / "segmentation")
    assert "case/Dice" not in old.metrics
    assert 0 < values(he.rescore(old, intervals=False))["case/Dice"] < 1


def shifted_squares(n):
    labels = np.zeros((n, 12, 12), int)
    labels[:, 2:7, 2:7] = 1
    return labels, np.array([np.roll(own, 1 + row % 3, axis=0) for row, own in enumerate(labels)])


def test_a_class_in_a_few_groups_is_cautioned_however_many_cases_it_has():
    labels, predicted = shifted_squares(120)
    labels[:12, 10:, 10:] = predicted[:12, 11:, 10:] = 2
    task, groups = he.Segmentation(3, background=0), np.arange(120) // 4
    result = he.score(task, targets=labels, predictions=predicted, groups=groups)
    assert result.metrics["case/Dice"].caution == "1 class has a score in under 10 groups"


def test_compare_tells_of_cases_whose_spacings_differ():
    labels, predicted = shifted_squares(4)
    task = he.Segmentation(2, surface=True)
    coarse, fine = (
        he.score(task, targets={"labels": labels, "spacing": [size] * 4}, predictions=predicted)
        for size in ((1, 1), (0.5, 0.5))
    )
    assert "different spacings" in " ".join(he.compare(coarse, fine).pairs[0].notices)
    assert "spacings" not in " ".join(he.compare(coarse, coarse).pairs[0].notices)


def test_a_users_metric_displaces_no_column_of_the_samples():
    labels, predicted = shifted_squares(4)
    own = [
        he.CustomMetric(name, lambda saved: saved["ids"] / 2, "Half.") for name in ("group", "age")
    ]
    columns = {"groups": [5, 5, 6, 6], "metadata": {"age": [7, 7, 8, 8]}}
    result = he.score(
        he.Segmentation(2), targets=labels, predictions=predicted, metrics=own, **columns
    )
    samples = result.samples()
    assert (samples["group"].tolist(), samples["age"].tolist()) == ([5, 5, 6, 6], [7, 7, 8, 8])
    assert samples["metric/age"].tolist() == samples["metric/group"].tolist() == [0, 0.5, 1, 1.5]
