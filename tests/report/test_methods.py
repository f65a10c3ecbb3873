import numpy as np

import honesteval as he
from honesteval.report.methods import methods
from honesteval.runs.run import Run

TARGETS = np.arange(200) % 2
PREDICTIONS = np.where(np.arange(200) < 20, 1 - TARGETS, TARGETS)


def paragraph(task=None, predictions=PREDICTIONS, **options):
    task = task or he.Classification(2)
    result = he.score(task, targets=TARGETS, predictions=predictions, **options)
    return methods(result, Run.of(result).plan.task)


def test_it_names_the_model_the_data_the_values_and_what_the_intervals_cover():
    known = {
        "model": {"name": "Net"},
        "data": {"name": "Pets"},
        "checkpoint": {"sha256": "ab" * 32},
    }
    text = paragraph(split="test", seed=3, provenance=known)
    assert text.startswith(
        "We evaluated Net (checkpoint SHA-256 abababababab) on the test split of Pets "
        "(200 samples, 2 classes, fingerprint "
    )
    assert "was 0.9000 (95% interval 0.8498 to 0.9378)." in text
    assert "macro F1 (mean F1 over all classes" in text
    assert "for accuracy, Clopper-Pearson (1934)" in text
    assert "seed 3" in text
    assert "not the variation between training seeds" in text


def test_it_claims_nothing_that_was_not_recorded():
    text = paragraph(intervals=False)
    assert "intervals were turned off" in text
    for claim in ("None", "unspecified", "PyTorch", "95%", "bootstrap", "checks"):
        assert claim not in text


def test_it_owns_up_to_groups_selections_ignored_labels_and_checks():
    text = paragraph(
        he.Classification(2, ignore_index=-1),
        predictions=TARGETS * 0,
        groups=np.arange(200) // 4,
        provenance={"data": {"selection": {"limit": 200, "of": 900}}},
    )
    for fact in (
        "50 groups",
        "out of 900 (limit 200)",
        "-1 were ignored",
        "no-better-than-baseline",
    ):
        assert fact in text
