"""Real predictions: the reference values, and the faults that other evaluators show on them."""

import numpy as np
import pytest
import torch
from contract import oracles
from scipy import special
from torch.utils.data import DataLoader, TensorDataset

import honesteval as he
from honesteval.core.weights import Rows
from honesteval.metrics import calibration, probability
from honesteval.posthoc import Conformal, Temperature

QUICK = {"intervals": False, "checks": False}
TEN = he.Classification(10)


@pytest.fixture(scope="module")
def cifar(real_data):
    """Log-probabilities and labels."""
    file = np.load(real_data / "cifar10" / "cleanlab.npz")
    return np.log(file["probs"].astype(np.float64)).astype(np.float32), file["labels"].astype(int)


def batches(logits, labels, size=1000):
    return DataLoader(TensorDataset(torch.tensor(logits), torch.tensor(labels)), size)


def run(task, test, **sets):
    return he.Evaluator(task, **QUICK).run(lambda x: x, test, **sets).metrics


@pytest.mark.parametrize(
    "name",
    [
        *(f"cifar10/{model}.npz" for model in ("cleanlab", "lenet5", "wideresnet")),
        "sst2/distilbert_dev_logits.npz",
    ],
)
def test_reference_values(name, real_data, reference):
    file = np.load(real_data / name)
    kind = "probs" if "probs" in file else "logits"
    task = he.Classification(file[kind].shape[1])
    found = he.score(task, targets=file["labels"], **{kind: file[kind]}, **QUICK).metrics
    for key, value in reference[name].items():
        assert found[key].value == pytest.approx(value, abs=1e-3 if "SmECE" in key else 1e-6), key


def test_entropy_detects_alike_at_any_batch_size(cifar):
    logits, labels = cifar[0][:1500], cifar[1][:1500]
    task, outside = he.Classification(10, ood_criterion="entropy"), cifar[0][1500:2500] / 3
    found = [
        run(task, batches(logits, labels, size), ood=batches(outside, labels[:1000], size))
        for size in (16, 256)
    ]
    entropies = (
        special.entr(special.softmax(z.astype(float), 1)).sum(1) for z in (logits, outside)
    )
    wanted = oracles.ood(*entropies)["AUROC"]
    assert found[0]["ood/AUROC"].value == found[1]["ood/AUROC"].value == pytest.approx(wanted)


def test_energy_ignores_a_number_added_to_every_logit(cifar):
    logits, labels = cifar[0][:1000].astype(float) + 5, cifar[1][:1000]
    task = he.Classification(10, ood_criterion="energy")
    plain, moved = (
        run(task, batches(logits + shift, labels), ood=batches(logits / 3 + shift, labels))
        for shift in (0, 100)
    )
    assert moved["ood/AUROC"].value == plain["ood/AUROC"].value > 0.99


def test_the_temperature_of_a_saturated_model(cifar):
    logits, labels = 3 * cifar[0], cifar[1]
    found = run(
        he.Classification(10, post_processing=Temperature()),
        batches(logits[1::2], labels[1::2]),
        calibration=batches(logits[::2], labels[::2]),
    )
    assert found["post/temperature"].value == pytest.approx(4.443, abs=5e-4)
    assert found["post/cls/NLL"].value < found["cls/NLL"].value / 2


def test_the_temperature_of_distilbert(real_data):
    file = np.load(real_data / "sst2" / "distilbert_dev_logits.npz")
    logits, labels = file["logits"], file["labels"]
    task = he.Classification(2, post_processing=Temperature())
    found = run(task, batches(logits[:9] + 1, labels[:9]), calibration=batches(logits, labels))
    assert found["post/temperature"].value == pytest.approx(2.4366, abs=1e-4)


def test_aurc_of_a_saturated_model_in_any_row_order(cifar):
    logits, labels = 3 * cifar[0], cifar[1]
    errors_last = np.argsort(logits.argmax(axis=1) != labels)
    first, second = (
        he.score(TEN, targets=labels[order], logits=logits[order], **QUICK).metrics["sc/AURC"].value
        for order in (errors_last, errors_last[::-1])
    )
    assert first == second == pytest.approx(0.0087, abs=5e-5)


def test_nll_of_a_saturated_model_is_finite(cifar):
    found = he.score(TEN, targets=cifar[1], logits=10 * cifar[0], **QUICK).metrics
    assert found["cls/NLL"].value == pytest.approx(2.025, abs=5e-4)


def test_one_percent_of_a_hundred_samples_takes_the_largest_score(cifar):
    logits, labels = cifar
    found = run(
        he.Classification(10, post_processing=Conformal("thr", alpha=0.01)),
        batches(logits[100:], labels[100:]),
        calibration=batches(logits[:100], labels[:100]),
    )
    scores = 1 - special.softmax(logits.astype(float), axis=1)[np.arange(len(labels)), labels]
    assert found["post/threshold"].value == pytest.approx(scores[:100].max(), abs=1e-12)
    assert found["post/CoverageRate"].value == np.mean(scores[100:] <= scores[:100].max())


def test_ece_holds_over_five_million_rows(cifar):
    # Each row is measured by itself, so the sums are all that the count can move.
    once = probability.measure_scores(cifar[0], "logits", cifar[1])
    columns = {"confidence": once["confidence"], "error": once["rank"] > 0, "ids": cifar[1]}
    ece = calibration.binned_errors(lambda draw: calibration.sample_bins(draw, 15), 15)[0]
    few, many = (
        ece.reduce(Rows({key: np.tile(column, times) for key, column in columns.items()}).observed)[
            0
        ]
        for times in (1, 500)
    )
    assert few == pytest.approx(0.0326, abs=5e-5)
    assert many == pytest.approx(few, abs=1e-9)


def test_one_nan_row_is_named(cifar):
    logits = cifar[0].copy()
    logits[4211, 3] = np.nan
    with pytest.raises(he.InputError, match="sample 4,211 holds NaN"):
        he.score(TEN, targets=cifar[1], logits=logits)
