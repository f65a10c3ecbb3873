"""Every form of a multi-label file gives the same matrices, or a message with the cause."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import codes, values
from sklearn import metrics

import honesteval as he
from honesteval.app.prediction_files import read_predictions
from honesteval.core.doubts import collecting_doubts, take_doubts
from honesteval.sources.files.prediction_file import FileFlags

NAMES, OTHER_ORDER = ["cat", "sea lion", "dog"], ["dog", "cat", "sea lion"]
QUICK = ("--task", "multilabel", "--no-intervals", "--tracking", "none", "--out", "run")


def sample(seed, n=40):
    rng, ids = np.random.default_rng(seed), pd.Index([f"s{seed}_{i}" for i in range(n)], name="id")
    targets = (rng.random((n, 3)) < [0.3, 0.5, 0.4]).astype(int)
    probs = (targets * [0.2, 0.3, 0.4] + 0.55 * rng.random((n, 3)) + 0.01).round(4)
    return pd.DataFrame(probs, ids, NAMES), pd.DataFrame(targets, ids, NAMES)


P, Y = sample(0)
LOGITS = np.log(P / (1 - P))
SETS = [[name for name in NAMES if row[name]] for _, row in Y.iterrows()]
INDICES = [np.flatnonzero(row).tolist() for row in Y.to_numpy()]
HOT = Y.to_numpy().tolist()


def lists(cells, form=lambda cell: cell, column="labels"):
    return pd.DataFrame({column: list(map(form, cells))}, Y.index)


def changed(frame, column, value):
    frame = frame.astype(object)
    frame.at[frame.index[4], column] = value
    return frame


def write(name, content, suffix="csv"):
    if isinstance(content, dict):
        np.savez(name, **content)
        return f"{name}.npz"
    if isinstance(content, np.ndarray):
        np.save(name, content)
        return f"{name}.npy"
    path, frame = f"{name}.{suffix}", content.reset_index()
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(path, index=False)
    return path


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(scores, labels=None, suffix="csv", options=(), **flags):
    """The file as it was read, and the codes of the doubts."""
    labels = None if labels is None else write("y", labels, suffix)
    flags = FileFlags(task="multilabel", labels=labels, **flags)
    with collecting_doubts():
        file = read_predictions(write("p", scores, suffix), flags, dict(options))
        return file, [check.code for check in take_doubts()]


def assert_reads(outcome, kind="probs", scores=P, targets=Y, doubts=()):
    file, found = outcome
    assert sorted(file.classes) == sorted(scores.columns)
    assert file.arguments["targets"].tolist() == targets[file.classes].to_numpy().tolist()
    assert file.arguments[kind] == pytest.approx(scores[file.classes].to_numpy())
    assert found == list(doubts)


BY_NAME = {
    "columns": Y[OTHER_ORDER],
    "true_": Y[OTHER_ORDER].add_prefix("true_"),
    "_label": Y.add_suffix("_label"),
    "booleans": Y.astype(bool),
    "yes": Y.replace({0: "no", 1: "Yes"}),
    "floats": Y.astype(float),
    **{repr(mark): lists(SETS, mark.join) for mark in (";", "|", ",", ", ", "\n")},
    "json": lists(SETS, json.dumps),
    "python": lists(SETS, repr),
    "tuple": lists(SETS, tuple),
    "numpy": lists(SETS, lambda cell: str(np.array(cell))),
    "numpy's strings": lists(SETS, lambda cell: repr(list(np.array(cell)))),
}
BY_PLACE = {
    "indices": lists(INDICES),
    "spaced indices": lists(INDICES, lambda cell: " ".join(map(str, cell))),
    "multi-hot": lists(HOT),
    "multi-hot floats": lists(HOT, lambda cell: str(np.array(cell, float))),
    "multi-hot booleans": lists(HOT, lambda cell: list(map(bool, cell))),
    "bare multi-hot": lists(HOT, lambda cell: ",".join(map(str, cell))),
}


@pytest.mark.parametrize("form", BY_NAME)
def test_targets_that_name_their_labels(form):
    assert_reads(read(P, BY_NAME[form][::-1]))
    assert_reads(read(P.add_prefix("prob_").join(BY_NAME[form])))


@pytest.mark.parametrize("form", BY_PLACE)
def test_targets_by_place_are_doubted_until_their_order_is_given(form):
    assert_reads(read(P, BY_PLACE[form][::-1]), doubts=["ambiguous-classes"])
    assert_reads(read(P[OTHER_ORDER], BY_PLACE[form], classes=NAMES))


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_columns_of_lists(suffix):
    probs = lists(P.to_numpy().tolist(), column="probs")
    for targets in (lists(SETS), lists(INDICES), lists(HOT), BY_PLACE["multi-hot booleans"]):
        assert_reads(read(probs.join(targets), suffix=suffix, classes=NAMES))
    assert_reads(read(P, Y.astype(bool), suffix=suffix))
    with pytest.raises(he.InputError, match=r"row 5 .* has no list in column 'labels'"):
        read(P, changed(lists(SETS), "labels", None), suffix=suffix)


def test_matrices_follow_the_names_that_are_saved_with_them():
    probs, targets = P[OTHER_ORDER].to_numpy(), Y[OTHER_ORDER].to_numpy()
    both = {"y_true": targets, "y_score": probs, "label_names": OTHER_ORDER}
    assert_reads(read(both))
    assert_reads(read(both, classes=NAMES))
    assert_reads(read(both, {"y": Y.to_numpy(), "classes": NAMES}))
    assert_reads(read(probs, targets.astype(bool), classes=OTHER_ORDER))
    assert_reads(read(P.to_numpy(), Y, same_order=True), doubts=["ambiguous-classes"])
    assert_reads(read(probs, Y, same_order=True, classes=OTHER_ORDER))


def test_numbered_columns_are_places():
    numbered = P.set_axis(["prob_0", "prob_1", "prob_2"], axis=1).iloc[:, ::-1]
    assert_reads(read(numbered, Y), doubts=["ambiguous-classes"])
    assert_reads(read(numbered, Y[OTHER_ORDER], classes=NAMES))
    assert_reads(read(numbered.join(lists(SETS)), classes=NAMES))


@pytest.mark.parametrize("names", [["t_a", "t_b", "t_c"], ["row", "credit_score", "is_spam"]])
def test_labels_whose_names_look_like_something_else(names):
    probs, targets = P.set_axis(names, axis=1), Y.set_axis(names, axis=1)
    assert_reads(read(probs, targets), scores=probs, targets=targets)
    one = probs.add_prefix("prob_").join(targets.add_prefix("true_"))
    assert_reads(read(one), scores=probs, targets=targets)
    if names[0] == "t_a":
        sets = lists(INDICES, lambda cell: ";".join(names[at] for at in cell))
        assert_reads(read(probs, sets), scores=probs, targets=targets)


def test_logits_and_predicted_labels():
    assert_reads(read(LOGITS, Y, logits="*"), "logits", LOGITS)
    assert_reads(read(LOGITS.add_prefix("logit_").join(Y)), "logits", LOGITS)
    decided = (P > 0.5).astype(int)
    sets = [";".join(row.index[row > 0]) for _, row in decided.iterrows()]
    for outcome in (
        read(decided, Y),
        read(decided.astype(bool), Y),
        read(decided[OTHER_ORDER].add_prefix("pred_").join(Y), pred="pred_*"),
        read(lists(sets, column="pred"), Y, pred="pred"),
        read(lists(sets, column="pred").join(lists(SETS)), pred="pred", classes=NAMES),
    ):
        assert_reads(outcome, "predictions", decided)


def test_unknown_cells():
    for mark, options in ((-1, {}), (-100, {"ignore_index": -100})):
        targets = changed(Y, "dog", mark)
        assert_reads(read(P, targets, options=options), targets=targets)
        hot = lists(targets.to_numpy().tolist())
        assert_reads(read(P, hot, options=options, classes=NAMES), targets=targets)


ONE = P.add_prefix("prob_").join(Y.add_prefix("true_"))
REFUSED = [
    ((P, changed(Y, "dog", 2)), {}, r"row 6 of y.csv has '2' in column 'dog', which is neither 0"),
    ((P, changed(Y, "dog", "")), {}, r"row 6 of y.csv has an empty cell .*\n.*unknown cell is -1"),
    ((P, Y.assign(dog=0.5)), {}, "'0.5' in column 'dog', which is neither 0 nor 1"),
    ((P.to_numpy(), Y.assign(dog=2)), {"same_order": True}, "'2' in column 'dog'"),
    ((P.to_numpy(), 2 * Y.to_numpy()), {}, "has 2 in 'array', which is neither 0 nor 1"),
    ((P, Y[NAMES[:2]]), {}, "label columns differ: y.csv has no column for 'dog'"),
    ((P[NAMES[:2]], Y), {}, "label columns differ: y.csv has 'dog', which is none of"),
    ((P[["cat"]], Y), {}, "label columns differ: y.csv has 'sea lion', 'dog', which"),
    ((ONE.drop(columns="prob_dog"),), {}, "has 'true_dog', which is none of"),
    ((ONE.join(Y[["dog"]]),), {}, "has 'true_dog', 'dog' for one label"),
    ((ONE.join(LOGITS.add_prefix("logit_")),), {}, "could each hold the scores"),
    ((P.to_numpy()[:, :2], Y), {"same_order": True}, "p.npy has 2 values a sample .* 3 labels"),
    ((P.to_numpy()[1:], Y.to_numpy()), {}, "40 labels for 39 predictions"),
    ((LOGITS, Y), {}, "no probability.\nIf the scores are logits, give --logits"),
    ((P, changed(lists(SETS), "labels", "cat;cow")), {}, "row 6 .* 'cow' .* none of the labels"),
    ((P, changed(lists(SETS), "labels", "['cat', 7]")), {}, "none of the labels"),
    ((P, changed(lists(SETS), "labels", "{'cat': 1, 'dog': 0}")), {}, "none of the labels"),
    ((P, changed(lists(HOT), "labels", [1, 0])), {}, "row 6 .* needed for each of 3 labels"),
    ((P, changed(lists(HOT), "labels", "")), {}, "row 6 .* needed for each of 3 labels"),
    ((P, changed(lists(HOT), "labels", [0, 2, 1])), {}, "row 6 .* neither 0 nor 1"),
    ((P.to_numpy(), lists(SETS)), {"same_order": True}, "with --classes"),
    ((P, Y[OTHER_ORDER]), {"options": {"threshold": [0.2, 0.3, 0.4]}}, "thresholds as --classes"),
    ((P, Y), {"options": {"ignore_index": "x"}}, "ignore_index"),
    ((P, changed(lists(SETS), "labels", "No Finding")), {}, "'No Finding' .* none of the labels"),
    ((P, Y[["cat"]].set_axis(["adult"], axis=1)), {}, "has 'adult', which is none of"),
    ((lists(INDICES, column="pred"), Y), {}, "for predicted labels, --pred"),
    ((P, Y), {"probs": "*", "pred": "cat"}, "Give one of them"),
]


@pytest.mark.parametrize(("files", "flags", "message"), REFUSED)
def test_a_refusal_names_the_cause(files, flags, message):
    with pytest.raises(he.InputError, match=message):
        read(*files, **flags)


def test_groups_metadata_and_weights_are_no_labels(cli):
    at = np.arange(len(Y))
    labels = write("y", Y.assign(patient=at // 2, sex=at % 2, w=1 + at % 3)[::-1])
    further = ["--group", "patient", "--metadata", "sex", "--sample-weight", "w"]
    outcome = cli("score", write("p", P[OTHER_ORDER]), "--labels", labels, *further, *QUICK)
    assert outcome.status == 0, outcome.err
    expected = metrics.average_precision_score(Y, P, sample_weight=1 + at % 3)
    assert values(he.load("run"))["ml/mAP"] == pytest.approx(expected)


def best_threshold(targets, probs):
    levels = np.unique(probs)
    cuts = (levels[1:] + levels[:-1]) / 2
    return max(cuts[::-1], key=lambda cut: metrics.f1_score(targets, probs > cut))


@pytest.fixture(scope="module")
def fitted_f1():
    probs, targets = sample(1)
    cuts = [best_threshold(targets[name], probs[name]) for name in NAMES]
    return metrics.f1_score(Y, cuts < P, average="macro")


@pytest.mark.parametrize("form", ["two files", "one file", "arrays"])
def test_calibration_files_in_another_order(cli, fitted_f1, form):
    probs, targets = (frame[OTHER_ORDER] for frame in sample(1))
    if form == "two files":
        given = [write("cp", probs), "--calibration-labels", write("cy", targets.iloc[::-1, ::-1])]
    elif form == "one file":
        given = [write("cp", probs.add_prefix("prob_").join(targets))]
    else:
        given = [write("cp", {"probs": probs, "y": targets, "label_names": OTHER_ORDER})]
    test = [write("p", P), "post_processing=threshold", "--labels", write("y", Y)]
    outcome = cli("score", *test, "--calibration", *given, *QUICK)
    assert outcome.status == 0, outcome.err
    assert values(result := he.load("run"))["post/ml/MacroF1"] == pytest.approx(fitted_f1)
    assert codes(result) == []


def test_calibration_files_with_other_labels(cli):
    probs, targets = (frame.rename(columns={"dog": "cow"}) for frame in sample(1))
    given = ["--calibration", write("cp", probs), "--calibration-labels", write("cy", targets)]
    outcome = cli("score", write("p", P), "--labels", write("y", Y), *given, *QUICK)
    assert outcome.status == 2 and not Path("run").exists()
    assert "cp.csv has no column for 'dog', and has 'cow'" in outcome.err
    assert "the same labels as the test set" in outcome.err


def test_goemotions_gives_the_reference_values_and_a_verdict(cli, real_data):
    reference = json.loads((real_data / "reference_tasks.json").read_text())["multilabel"]
    keys = {
        "mAP": "average_precision_macro",
        "MicroAP": "average_precision_micro",
        "MacroAUROC": "roc_auc_macro",
        "LRAP": "lrap",
        "SubsetAcc": "subset_accuracy",
        "HammingLoss": "hamming_loss",
        "SampleF1": "f1_samples",
    }
    for mean in ("Micro", "Macro"):
        keys |= {mean + own: f"{own}_{mean}".lower() for own in ("F1", "Precision", "Recall")}
    for model, own in reference.items():
        files = [real_data / own["scores"], "--labels", real_data / own["targets"]]
        outcome = cli("score", *files, *QUICK[:-1], model)
        assert outcome.status == 0, outcome.err
        found, expected = values(he.load(model)), {**own, **own["score>0.5"]}
        for key, name in keys.items():
            assert found[f"ml/{key}"] == pytest.approx(expected[name], abs=1e-9), key
    difference = he.compare(he.load("a"), he.load("b"), metrics="ml/MicroF1").metrics["ml/MicroF1"]
    a, b = (reference[model]["score>0.5"]["f1_micro"] for model in "ab")
    assert difference.verdict == ("better" if b > a else "worse")
