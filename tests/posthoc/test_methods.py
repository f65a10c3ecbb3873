import json

import numpy as np
import pytest
import torch
from contract.cases_classification import draw, softmax
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import honesteval as he
from honesteval.posthoc import Conformal, Isotonic, Laplace, Temperature, VectorScaling
from honesteval.runs.run import Run

METHODS = [Temperature(), VectorScaling(), Isotonic(), Laplace(), Conformal(), Conformal("raps")]


def batch(outputs, labels):
    return [(torch.as_tensor(np.asarray(outputs, dtype=float)), torch.as_tensor(labels))]


def fit(method, calibration, test=None, model=lambda x: x, out=None, n_classes=None, **options):
    """Without a test set, on the calibration logits moved by 1, which the softmax does not see."""
    test = test or (np.add(calibration[0], 1), calibration[1])
    width = n_classes or np.shape(test[0])[-1]
    task = he.Classification(width, post_processing=method, **options)
    evaluator = he.Evaluator(task, intervals=False, checks=False)
    return evaluator.run(model, batch(*test), calibration=batch(*calibration), out=out)


def post(result):
    return {key[5:]: s.value for key, s in result.metrics.items() if key.startswith("post/")}


def test_the_temperature_is_solved_and_not_just_approached():
    found = post(fit(Temperature(), ([[8, 0]] * 5, [0, 0, 0, 0, 1])))
    assert found["temperature"] == pytest.approx(8 / np.log(4), rel=1e-9)
    assert found["cls/NLL"] == pytest.approx(-0.8 * np.log(0.8) - 0.2 * np.log(0.2))


@pytest.mark.parametrize(
    ("labels", "seen"), [([1, 1, 1, 1, 0], "no better than chance"), ([0] * 5, "no mistake")]
)
def test_a_temperature_without_an_optimum_warns_and_changes_nothing(labels, seen):
    with pytest.warns(he.EvaluationWarning, match=f"no finite positive optimum.*{seen}"):
        result = fit(Temperature(), ([[8, 0]] * 5, labels))
    assert [check.code for check in result.checks] == ["post-processing"]
    assert post(result)["temperature"] == 1
    assert post(result)["cls/NLL"] == pytest.approx(result.metrics["cls/NLL"].value)


@given(st.integers(0, 99), st.sampled_from([1e-4, 0.1, 30, 1e4]))
def test_the_temperature_grows_with_the_logits(seed, scale):
    logits, labels = draw(seed, (4,))
    plain, scaled = (post(fit(Temperature(), (z, labels))) for z in (logits, scale * logits))
    assert scaled["temperature"] == pytest.approx(scale * plain["temperature"], rel=1e-6)
    assert scaled["cls/NLL"] == pytest.approx(plain["cls/NLL"])


@pytest.mark.parametrize("method", [Temperature(), VectorScaling()])
def test_a_masked_class_stays_masked_and_impossible_labels_are_named(method):
    logits, labels = draw(0, (3,))
    logits[np.arange(30), (labels[:30] + 1) % 3] = -np.inf
    clean = fit(method, (logits, labels))
    assert post(clean)["cls/NLL"] < clean.metrics["cls/NLL"].value
    impossible = np.vstack([logits, [[-np.inf, 0, 0]]]), np.append(labels, 0)
    with pytest.warns(he.EvaluationWarning, match="probability 0 in 1 of 61 calibration"):
        assert post(fit(method, impossible, (logits + 1, labels))) == pytest.approx(post(clean))


@pytest.mark.parametrize("scale", [1, 100])
def test_vector_scaling_removes_a_bias_that_a_temperature_cannot(scale):
    def biased(seed):
        logits, labels = draw(seed, (3,), 600)
        return scale * (logits + np.array([3, 0, 0])), labels

    vector, temperature = (fit(m, biased(0), biased(1)) for m in (VectorScaling(), Temperature()))
    assert not vector.checks
    assert post(vector)["cls/NLL"] < 0.8 * post(temperature)["cls/NLL"]


@pytest.mark.parametrize("method", [VectorScaling(), Isotonic()])
def test_a_class_without_calibration_samples_warns_and_stays_possible(method):
    logits, labels = draw(0, (3,))
    with pytest.warns(he.EvaluationWarning, match=r"1 of 3 classes \(2\) have under 10"):
        result = fit(method, (logits[labels < 2], labels[labels < 2]), draw(1, (3,)))
    assert post(result)["cls/NLL"] is not None


def by_scores(scores, alpha):
    """THR on calibration samples that have these scores."""
    probs = np.column_stack([1 - np.array(scores), scores])
    test = [[0.999, 0.001]], [1]
    return fit(Conformal("thr", alpha), (probs, [0] * len(scores)), test, output="probs")


@pytest.mark.parametrize(("n", "alpha", "rank"), [(19, 0.2, 16), (99, 0.45, 55), (9, 0.1, 9)])
def test_the_conformal_rank_is_exact(n, alpha, rank):
    found = post(by_scores(np.arange(1, n + 1) / 128, alpha))
    assert found["threshold"] == pytest.approx(rank / 128, abs=1e-15)


def test_too_few_calibration_samples_give_full_sets():
    with pytest.warns(he.EvaluationWarning, match="needs 9 calibration samples, and there are 5"):
        result = by_scores([0.1, 0.2, 0.3, 0.4, 0.5], alpha=0.1)
    assert post(result) == {"CoverageRate": 1, "SetSize": 2, "threshold": None}
    assert result.metrics["post/threshold"].reason.startswith("infinite")
    assert [check.code for check in result.checks] == ["post-processing"]


@pytest.mark.parametrize("method", ["thr", "aps", "raps"])
@pytest.mark.parametrize(("scale", "alpha"), [(1, 0.1), (40, 0.03), (40, 0.6)])
def test_sets_cover_as_promised_even_where_the_softmax_saturates(method, scale, alpha):
    calibration, test = ((scale * z, y) for z, y in (draw(s, (5,), 4000) for s in (0, 1)))
    found = post(fit(Conformal(method, alpha), calibration, test))
    assert found["CoverageRate"] == pytest.approx(1 - alpha, abs=4 * (alpha / 2000) ** 0.5)


def test_an_empty_set_is_the_furthest_outside():
    task = he.Classification(2, post_processing=Conformal(), ood_criterion="post_processing")
    result = he.Evaluator(task, intervals=False).run(
        lambda x: x,
        batch([[9, 0]], [0]),
        calibration=batch([[5, 0]] * 20, [0] * 20),
        ood=batch([[0, 0]], [0]),
    )
    assert result.metrics["ood/AUROC"].value == 1


def linear(weights):
    layer = nn.Linear(len(weights[0]), len(weights), bias=False, dtype=torch.float64)
    layer.weight.data = torch.tensor(weights, dtype=torch.float64)
    return nn.Sequential(layer)


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_every_form_of_one_binary_model_gives_the_same(method):
    calibration, test = ((4 * z, y) for z, y in (draw(seed, (2,), 80) for seed in (0, 1)))
    two = linear([[1, 0], [0, 1]])
    forms = [
        (linear([[-1, 1]]), {}),
        (nn.Sequential(two, nn.Softmax(dim=1)), {"output": "probs"}),
        (he.Ensemble([two, linear([[2, 1], [1, 2]])]), {"ensemble": True}),
    ]
    wanted = post(fit(method, calibration, test, two))
    for model, options in forms:
        assert post(fit(method, calibration, test, model, **options)) == pytest.approx(wanted)


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_ignored_calibration_samples_change_nothing(method):
    (logits, labels), model = draw(0, (3,)), linear(3 * np.eye(3))
    padded = np.vstack([logits, logits[:9] + 1]), np.append(labels, [-100] * 9)
    plain, ignoring = (
        post(fit(method, calibration, draw(1, (3,)), model, ignore_index=-100))
        for calibration in ((logits, labels), padded)
    )
    assert plain == ignoring


def test_laplace_softens_an_overconfident_model_and_says_when_it_cannot():
    calibration, test = draw(0, (3,), 400), draw(1, (3,), 400)
    result = fit(Laplace(), calibration, test, linear(5 * np.eye(3)))
    assert not result.checks
    assert post(result)["cls/NLL"] < 0.6 * result.metrics["cls/NLL"].value
    with pytest.warns(he.EvaluationWarning, match="not overconfident"):
        fit(Laplace(), calibration, test, linear(0.2 * np.eye(3)))


def test_laplace_takes_each_members_own_features():
    torch.manual_seed(0)
    nets = [nn.Sequential(nn.Linear(3, d), nn.Dropout(), nn.Linear(d, 3)).double() for d in (4, 6)]
    for model, shape in [(he.Ensemble(nets), (2, 6)), (he.MCDropout(nets[0], 3), (3, 4))]:
        for method in (Laplace(), Laplace(layer="2")):
            saved = fit(method, draw(0, (3,)), draw(1, (3,)), model, ensemble=True).predictions()
            assert saved["head_inputs"].shape[1:] == shape
            first = nets[0][2](torch.tensor(saved["head_inputs"][:, 0, :4])).detach()
            np.testing.assert_allclose(first, saved["logits"][:, 0])


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_a_run_holds_its_fitted_values_and_names_its_method(method, tmp_path, monkeypatch):
    monkeypatch.setattr("honesteval.report.files.write_exhibits", lambda *args: None)
    fit(method, draw(0, (3,)), draw(1, (3,)), linear(3 * np.eye(3)), tmp_path / "run")
    fitted = json.loads((tmp_path / "run" / "fitted.json").read_text())
    assert he.Classification(3, post_processing=fitted["post_processing"]).post_processing == method
    assert len(fitted) > 1
    assert Run.of(he.load(tmp_path / "run")).analysis.fitted == fitted


def test_fitting_on_the_test_samples_is_refused():
    with pytest.raises(he.InputError, match="scored on its own data"):
        fit(Temperature(), draw(0, (3,)), draw(0, (3,)))
    task = he.Classification(3, post_processing=Temperature())
    with pytest.raises(he.InputError, match="needs a calibration set"):
        he.score(task, targets=[0], probs=softmax(np.zeros((1, 3))))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("temprature", "Did you mean 'temperature'"),
        ({"name": "conformal", "alfa": 0.1}, "Did you mean 'alpha'"),
        ({"name": "conformal", "alpha": 10}, "less than 1"),
        ({"alpha": 0.1}, "names no method"),
        (Temperature, "names no method"),
    ],
)
def test_a_mistyped_method_is_refused(given, message):
    with pytest.raises(he.InputError, match=message):
        he.Classification(3, post_processing=given)
