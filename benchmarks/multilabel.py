"""All multi-label metrics on 100,000 x 100, without intervals, beside scikit-learn's.

python benchmarks/multilabel.py
"""

import numpy as np
from scipy.special import expit
from sklearn import metrics
from threadpoolctl import threadpool_limits
from timing import in_turns

import honesteval as he

SAMPLES, LABELS = 100_000, 100
TIMES_AS_FAST = 3


def predictions():
    """The labels' shares fall from 20% to 0.5%."""
    rng = np.random.default_rng(0)
    shares = np.geomspace(0.2, 0.005, LABELS)
    targets = (rng.random((SAMPLES, LABELS)) < shares).astype(np.int64)
    logits = 2 * (rng.standard_normal(targets.shape) + 2 * targets - 1) + np.log(shares)
    return targets, expit(logits).astype(np.float32)


def ours(targets, probs, **options):
    result = he.score(he.MultiLabel(LABELS), targets=targets, probs=probs, **options)
    return {key: score.value for key, score in result.metrics.items()}


def scikit_learn(targets, probs):
    """By as few calls as give them all."""
    predicted = probs > 0.5
    values = {
        "ml/mAP": metrics.average_precision_score(targets, probs),
        "ml/MacroAUROC": metrics.roc_auc_score(targets, probs),
        "ml/MicroAP": metrics.average_precision_score(targets, probs, average="micro"),
        "ml/LRAP": metrics.label_ranking_average_precision_score(targets, probs),
        "ml/NLL": metrics.log_loss(targets.ravel(), probs.ravel()),
        "ml/SampleF1": metrics.f1_score(targets, predicted, average="samples", zero_division=0),
        "ml/SubsetAcc": metrics.accuracy_score(targets, predicted),
        "ml/HammingLoss": metrics.hamming_loss(targets, predicted),
    }
    for average in ("Micro", "Macro"):
        shares = metrics.precision_recall_fscore_support(
            targets, predicted, average=average.lower(), zero_division=0
        )
        names = (f"ml/{average}{name}" for name in ("Precision", "Recall", "F1"))
        values |= dict(zip(names, shares[:3], strict=True))
    return values


def main():
    arrays = predictions()
    work = {
        "honesteval": lambda: ours(*arrays, intervals=False),
        "scikit-learn": lambda: scikit_learn(*arrays),
        "honesteval with intervals": lambda: ours(*arrays),
    }
    seconds, values = in_turns(work, 3)
    for key, value in values["honesteval"].items():
        np.testing.assert_allclose(value, values["scikit-learn"][key], atol=1e-6, err_msg=key)
    ratio = seconds["scikit-learn"] / seconds["honesteval"]
    print(", ".join(f"{name} {own:.2f} s" for name, own in seconds.items()))
    print(f"{ratio:.1f} times as fast (target {TIMES_AS_FAST})")
    return int(ratio < TIMES_AS_FAST)


if __name__ == "__main__":
    with threadpool_limits(1):
        raise SystemExit(main())
