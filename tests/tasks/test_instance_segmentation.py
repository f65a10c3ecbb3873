import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import adjusted_rand_score

import honesteval as he
from honesteval.metrics import instances
from honesteval.runs.run import Run

TRUE = np.array([[1, 1, 1, 0, 2, 2, 2, 2]])
FOUND = np.array([[4, 4, 0, 0, 3, 3, 3, 3]])


def score(targets, predictions, out=None, **options):
    task = he.InstanceSegmentation(**options)
    return he.score(task, targets=targets, predictions=predictions, intervals=False, out=out)


def values(result):
    return {key.removeprefix("ins/"): score.value for key, score in result.metrics.items()}


def test_nuclei_match_the_reference(real_data, reference):
    file = np.load(real_data / "dense" / "nuclei.npz")
    found = score([file["target"]], [file["prediction"]]).metrics
    for key, value in reference["dense/nuclei.npz"].items():
        assert found[key].value == pytest.approx(value, abs=1e-8)


def test_images_without_instances_or_without_predictions_count():
    square, nothing = np.pad(np.ones((2, 2), dtype=int), (0, 2)), np.zeros((4, 4), dtype=int)
    result = score([square, square, nothing], [square, nothing, square])
    table = Run.of(result).analysis.tables()["per_sample"]
    assert [table[key].tolist() for key in ("TP", "FN", "FP")] == np.eye(3).tolist()
    assert (values(result)["PQ"], result.metrics["ins/PQ"].n) == (0.5, 3)


def test_what_is_undefined_is_null():
    missed = score(TRUE, 0 * FOUND)
    assert values(missed) == {
        **dict.fromkeys(["PQ", "RQ", "F1", "Recall", "ARI"], 0),
        **dict.fromkeys(["SQ", "Precision"]),
    }
    assert "no instance is predicted" in missed.metrics["ins/Precision"].reason
    assert set(values(score(0 * TRUE, 0 * FOUND)).values()) == {None}


def test_a_match_needs_more_than_the_threshold_and_as_many_match_as_can():
    assert values(score([[1, 1, 1, 1]], [[1, 1, 2, 2]]))["Recall"] == 0
    # The best pair, 1 with 1, would leave both other instances without a match.
    true, found = [[1, 1, 1, 1, 1, 1, 2, 2]], [[2, 2, 1, 1, 1, 1, 1, 1]]
    assert values(score(true, found, iou_threshold=0.3))["Recall"] == 1


def test_id_zero_is_an_instance_without_a_background():
    assert values(score([[0, 0, 1, -1]], [[5, 5, -1, -1]], background=None))["Recall"] == 0.5


@given(arrays(np.int64, (2, 12), elements=st.integers(-1, 3)), st.sampled_from([1, 2**40]))
def test_adjusted_rand_equals_scikit_learn(ids, spacing):
    true, predicted = ids
    true[0] = 1
    wanted = adjusted_rand_score(true[true > 0], np.maximum(predicted, 0)[true > 0])
    table = instances.overlaps(true * spacing, predicted * spacing)
    assert instances.adjusted_rand(table, 0) == pytest.approx(wanted)


def test_classes_and_values_by_point_equal_those_by_id():
    true = {"instance": TRUE, "classes": [[0, 1, 0]], "values": {"x": [[0, 2.0, 5.0]]}}
    by_id = {"instance": FOUND, "classes": [[0, 0, 0, 1, 1]], "values": {"x": [[0, 0, 0, 4, 2]]}}
    by_point = {
        "instance": FOUND,
        "class_map": [[1, 1, 9, 9, 0, 1, 1, 1]],
        "value_maps": {"x": [[1, 3, np.nan, 0, 4, 4, 5, 3]]},
    }
    found = values(score(true, by_id, n_classes=2))
    assert values(score(true, by_point, n_classes=2)) == found
    one_each = [
        {"instance": FOUND[0], "classes": [0, 0, 0, 1, 1], "values": {"x": [0, 0, 0, 4, 2]}}
    ]
    assert values(score(true, one_each, n_classes=2)) == found
    assert (found["MAE/x"], found["ClassAcc"], found["PQ/0"]) == (0.5, 0.5, 0)
    assert found["PQ/1"] == pytest.approx(2 / 3 / 1.5)


def test_a_batch_of_events_may_hold_segment_beside_instance():
    batch = {
        "coord": torch.zeros(8, 3),
        "segment": torch.tensor([1, 1, 1, 0, 0, 0, 0, 0]),
        "instance": torch.tensor(TRUE[0]),
        "offset": torch.tensor([4, 8]),
    }

    def model(coord):
        return {"instance": torch.tensor(FOUND[0]), "classes": [[0, 0, 0, 0, 1], [0, 0, 0, 0]]}

    evaluator = he.Evaluator(he.InstanceSegmentation(n_classes=2), checks=False)
    assert values(evaluator.run(model, [batch]))["MacroPQ"] == pytest.approx(5 / 6)


def test_the_primary_metric_is_the_headline_and_comes_first():
    assert he.InstanceSegmentation(primary="ins/MAE/energy").headline == "ins/MAE/energy"
    assert next(iter(score(TRUE, FOUND, primary="ins/ARI").metrics)) == "ins/ARI"
    with pytest.raises(he.InputError, match="unknown primary metric"):
        he.InstanceSegmentation(primary="ins/ari")


def classed(ids, classes):
    return {"instance": ids, "classes": [classes]}


@pytest.mark.parametrize(
    ("true", "found", "options", "message"),
    [
        (TRUE, FOUND[:, :5], {}, r"sample 0 has shape \(5,\)"),
        (TRUE, FOUND / 3, {}, "sample 0 is not a whole number"),
        (TRUE, FOUND > 0, {}, "boolean masks"),
        (TRUE, {"masks": FOUND}, {}, "under 'instance'"),
        (classed(TRUE, [0] * 3), classed(FOUND, [0] * 5), {}, "Set n_classes"),
        (classed(TRUE, [0] * 3), FOUND, {"n_classes": 2}, "sample 0 has no classes"),
        (classed(TRUE, [0] * 2), classed(FOUND, [0] * 5), {"n_classes": 2}, "an instance 2"),
        (classed(TRUE, [0] * 3), classed(FOUND, [2] * 5), {"n_classes": 2}, "class 2 at sample 0"),
        (TRUE, {"instance": FOUND, "values": {"x": [[1] * 5]}}, {}, "no target of their name"),
        (TRUE, {"instance": FOUND, "values": {"x": [[np.nan] * 5]}}, {}, "not all finite"),
    ],
)
def test_bad_input_is_refused(true, found, options, message):
    with pytest.raises(he.InputError, match=message):
        score(true, found, **options)


def test_swapped_classes_are_noticed():
    true, ids = np.tile([0, 0, 1], (30, 1)), np.repeat(TRUE, 30, axis=0)
    sides = [{"instance": ids, "classes": classes} for classes in (true, true, 1 - true)]
    assert score(sides[0], sides[1], n_classes=2).checks == []
    assert "class-order" in [check.code for check in score(*sides[1:], n_classes=2).checks]


def test_the_example_runs_and_is_rescored_at_another_threshold(cli):
    options = ("tracking=none", "hydra.run.dir=first", "evaluator.intervals=false")
    outcome = cli("run", "evaluator=instance_segmentation", *options)
    assert outcome.status == 0, outcome.err
    assert cli("verify", "first").status == 0
    assert cli("rescore", "first", "iou_threshold=0.95", "--out", "second").status == 0
    first, second = values(he.load("first")), values(he.load("second"))
    assert first["PQ"] > 0.7 and first["ClassMacroF1"] > 0.8 and first["MAE/area"] < 15
    assert second["Recall"] < first["Recall"] and second["SQ"] > 0.95
    refused = cli("rescore", "first", "background=1", "--out", "third")
    assert refused.status == 2 and "cannot answer" in refused.err
