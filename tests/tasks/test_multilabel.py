import json

import numpy as np
import pandas as pd
import pytest
import torch
from contract.cases_multilabel import draw, of_probs
from helpers import codes, loader_of, values
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics as sk
from torch.utils.data import DataLoader

import honesteval as he

NAMES = ("cat", "dog", "eel", "fox")
TASK = he.MultiLabel(4, label_names=NAMES)
LOGITS, TARGETS = draw(0, 200)
PROBS = expit(LOGITS)
seeds = st.integers(0, 10_000)


def scored(targets=TARGETS, task=TASK, **options):
    given = {} if options.keys() & {"logits", "probs", "predictions"} else {"logits": LOGITS}
    return he.score(task, targets=targets, **{"intervals": False, **given, **options})


def weights_from(seed):
    rng = np.random.default_rng(seed)
    return rng.lognormal(size=40) * (rng.random(40) < 0.9) if seed % 2 else None


@given(seeds)
def test_whole_matrices_equal_scikit_learns_own_averages(seed):
    (logits, y), options = draw(seed), {"sample_weight": weights_from(seed)}
    y[2:6] = np.eye(4)  # a weight of 0 should leave each label a positive
    if seed % 2:
        options["sample_weight"][2:6] = 1
    p = expit(logits)
    wanted = {
        "ml/mAP": sk.average_precision_score(y, p, **options),
        "ml/MicroAP": sk.average_precision_score(y, p, average="micro", **options),
        "ml/MacroAUROC": sk.roc_auc_score(y, p, **options),
        "ml/LRAP": sk.label_ranking_average_precision_score(y, p, **options),
        "ml/SubsetAcc": sk.accuracy_score(y, p > 0.5, **options),
        "ml/HammingLoss": sk.hamming_loss(y, p > 0.5, **options),
    }
    for name, average in {"Micro": "micro", "Macro": "macro", "Sample": "samples"}.items():
        wanted[f"ml/{name}F1"] = sk.f1_score(
            y, p > 0.5, average=average, zero_division=0, **options
        )
    found = values(scored(y, probs=p, checks=False, **options))
    assert {key: found[key] for key in wanted} == pytest.approx(wanted, abs=1e-9)


@given(seeds)
def test_an_unknown_cell_counts_nowhere_whatever_its_score(seed):
    (logits, y), weights = draw(seed, unknown=0.3), weights_from(seed)
    wanted = of_probs(expit(logits), y, weights=weights)
    changed = np.where(y < 0, -5 * logits, logits)
    assert values(scored(y, logits=changed, sample_weight=weights, checks=False)) == pytest.approx(
        wanted
    )


def test_another_mark_of_unknown_cells_and_rows_without_a_known_one():
    y = np.where(np.arange(200)[:, None] < 50, 255, TARGETS).astype(np.uint8)
    result = scored(y, he.MultiLabel(4, ignore_index=255))
    assert values(result) == pytest.approx(values(scored(TARGETS[50:], logits=LOGITS[50:])))
    assert result.metrics["ml/mAP"].n == 150 == len(result.samples())


def test_a_label_without_positives_is_left_out_of_the_areas_and_named():
    y = TARGETS * [1, 1, 0, 1]
    result, kept = scored(y), [0, 1, 3]
    assert values(result)["ml/mAP"] == pytest.approx(
        sk.average_precision_score(y[:, kept], PROBS[:, kept])
    )
    assert values(result)["ml/MacroF1"] == pytest.approx(
        sk.f1_score(y, PROBS > 0.5, average="macro")
    )
    assert codes(result) == ["absent-classes"] and "(eel)" in result.checks[0].message
    assert scored(0 * TARGETS).metrics["ml/mAP"].value is None


def test_scores_that_are_misdeclared_or_in_another_order_are_warned_of():
    assert codes(scored()) == []
    assert codes(scored(logits=PROBS)) == ["probabilities-as-logits"]
    assert codes(scored(logits=np.roll(LOGITS, 1, axis=1))) == ["no-better-than-baseline"]


def test_frames_whose_columns_differ_in_order_are_warned_of():
    targets, logits = (pd.DataFrame(own, columns=NAMES) for own in (TARGETS, LOGITS))
    assert codes(scored(targets, logits=logits)) == []
    moved = logits[["cat", "dog", "fox", "eel"]]
    for task in (TASK, he.MultiLabel(4)):
        assert codes(scored(targets, task, logits=moved)) == ["ambiguous-columns"]


def test_a_calibration_file_is_read_by_what_was_typed(cli):
    command = ["score", "--task", "multilabel", "--tracking", "none", "--no-intervals", "--json"]
    for name, (logits, y) in {"test": draw(0), "val": draw(1)}.items():
        pd.DataFrame(logits, columns=NAMES).to_csv(f"{name}.csv", index_label="id")
        labels = pd.DataFrame(y, columns=NAMES).assign(sex=np.arange(40) % 2)
        labels.to_csv(f"{name}_labels.csv", index_label="id")
        np.savez(name, logits=logits, targets=y, **{"label_names": NAMES} if name == "test" else {})
    files = ["test.csv", "--labels", "test_labels.csv", "--metadata", "sex"]
    files += ["--calibration", "val.csv", "--calibration-labels", "val_labels.csv"]
    of_tables = json.loads(cli(*command, *files, "--logits", "post_processing=threshold").out)
    arrays = ["test.npz", "post_processing=threshold", "--calibration", "val.npz"]
    of_arrays = json.loads(cli(*command, *arrays).out)
    assert (
        of_tables["metrics"] == of_arrays["metrics"] and "post/ml/MicroF1" in of_arrays["metrics"]
    )
    assert "ambiguous-classes" in [check["code"] for check in of_arrays["checks"]]


def test_predicted_labels_give_the_decisions_alone():
    found = values(scored(predictions=LOGITS > 0))
    assert "ml/mAP" not in found and found.items() <= values(scored()).items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": TARGETS * [1, 2, 1, 1]}, "target 2 of .*label 'dog', is neither 0 nor 1"),
        ({"targets": TARGETS * 0.9}, "target 0.9 of"),
        ({"targets": TARGETS * np.nan}, "target nan of"),
        ({"targets": TARGETS[:, 0]}, "One class a sample is Classification"),
        ({"targets": 0 * TARGETS - 1}, "every target"),
        ({"targets": 2 * TARGETS - 1}, "no target of 0"),
        ({"logits": LOGITS[:, :3]}, r"shape \(200, 3\), where \(200, 4\)"),
        ({"logits": LOGITS * np.nan}, "no number"),
        ({"probs": LOGITS}, "no probability"),
        ({"predictions": PROBS}, "neither 0 nor 1"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(options, message):
    with pytest.raises(he.InputError, match=message):
        scored(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": (0.5, 0.4)}, "2 entries for 4 labels"),
        ({"label_names": ["a"]}, "1 entries for 4 labels"),
        ({"ignore_index": 0}, "a value of the targets"),
        ({"post_processing": "temperature"}, "one class a sample"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(he.InputError, match=message):
        he.MultiLabel(4, **options)


@pytest.mark.parametrize("batch_size", [1, 4, 7])
def test_targets_as_python_lists_are_not_transposed(batch_size):
    items = list(zip(torch.tensor(LOGITS[:28]), TARGETS[:28].tolist(), strict=True))
    result = he.Evaluator(TASK, intervals=False).run(lambda x: x, DataLoader(items, batch_size))
    assert values(result) == pytest.approx(values(scored(TARGETS[:28], logits=LOGITS[:28])))


def test_a_model_and_an_accumulator_give_what_arrays_give():
    meter = he.Accumulator(TASK, intervals=False)
    loader = loader_of(torch.tensor(LOGITS), torch.tensor(TARGETS).float())
    for batch in loader:
        meter.update(*batch)
    result = he.Evaluator(TASK, intervals=False).run(lambda x: x, loader)
    assert values(meter.compute()) == values(result) == pytest.approx(values(scored()))
    assert he.compare(result, scored()).metrics["ml/mAP"].difference == 0


def test_each_label_has_its_threshold_its_row_and_its_place_in_the_figure(cli):
    logits, y = draw(1, 200)
    y[:, 2] = 0
    task = he.MultiLabel(4, label_names=NAMES, threshold=0.4, post_processing="threshold")
    result = scored(task=task, calibration={"targets": y, "logits": logits}, out="run")
    (check,) = result.checks
    assert "keep the given threshold (eel)" in check.message and "no positive" in check.message
    own, fitted = pd.read_csv("run/per_label.csv"), pd.read_csv("run/per_label_fitted.csv")
    assert own["name"].tolist() == list(NAMES) and fitted["threshold"][2] == 0.4
    assert own["AP"].to_numpy() == pytest.approx(
        sk.average_precision_score(TARGETS, PROBS, average=None)
    )
    for table in (own, fitted):
        wanted = sk.f1_score(TARGETS, table["threshold"].to_numpy() < PROBS, average=None)
        assert table["f1"].to_numpy() == pytest.approx(wanted)
    assert values(result)["post/ml/MacroF1"] == pytest.approx(fitted["f1"].mean())
    assert (result.path / "per_label.png").exists() and cli("verify", "run").status == 0


def test_a_sample_names_its_missed_labels_and_false_alarms():
    table = scored([[1, 1, 0, -1], [0, 0, 0, 0]], logits=[[2, -2, 2, 2], [-2] * 4]).samples()
    shown = table[["labels", "missed", "false_alarms", "correct"]].to_numpy().tolist()
    assert shown == [["cat; dog", "dog", "eel", False], ["", "", "", True]]


def test_two_models_are_compared_at_their_own_thresholds_and_by_slice():
    site = {"metadata": {"site": np.arange(200) % 2}, "intervals": True}
    noisy = LOGITS + 3 * np.random.default_rng(0).normal(size=LOGITS.shape)
    other = he.MultiLabel(4, label_names=NAMES, threshold=(0.2, 0.3, 0.4, 0.5))
    a, b = scored(**site), scored(task=other, logits=noisy, **site)
    found = he.compare(a, b).metrics
    assert found["ml/mAP"].verdict == found["ml/MicroF1"].verdict == "worse"
    wanted = sk.average_precision_score(TARGETS[1::2], PROBS[1::2])
    assert a.slices["site"]["1"]["ml/mAP"].value == pytest.approx(wanted)
    with pytest.raises(he.InputError, match="label"):
        he.compare(a, scored(TARGETS[:, ::-1]))
