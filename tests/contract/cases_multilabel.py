import numpy as np
from contract import oracles
from contract.case import Case
from contract.oracles import under
from scipy import special
from sklearn import metrics

import honesteval as he


def draw(seed, n=40, unknown=0.0):
    """Logits and targets of four labels; the first row has no positive, and the second no other."""
    rng = np.random.default_rng(seed)
    targets = (rng.random((n, 4)) < [0.5, 0.4, 0.3, 0.2]).astype(int)
    targets[:2] = [[0], [1]]
    logits = (2 * targets - 1.3 + 1.5 * rng.normal(size=(n, 4))).round(1)  # with ties in a row
    return logits, np.where(rng.random((n, 4)) < unknown, -1, targets)


def _known(targets, values, weights):
    """For each row of these matrices, scikit-learn's arguments for its known cells."""
    for y, own, w in zip(targets, values, weights, strict=True):
        if (known := y >= 0).any():
            yield y[known], own[known], w[known]


def _parts(targets, values, weights):
    """All cells as one, each label, each sample, and the weights of those samples."""
    weights = np.ones(len(targets)) if weights is None else weights
    matrices = [own[weights > 0] for own in np.broadcast_arrays(targets, values, weights[:, None])]
    (cells,) = _known(*(own.reshape(1, -1) for own in matrices))
    samples = list(_known(*matrices))
    return cells, list(_known(*(own.T for own in matrices))), samples, [w[0] for *_, w in samples]


def of_decisions(predicted, targets, weights=None):
    def shares(y, own, w):
        options = {"average": "binary", "sample_weight": w, "zero_division": 0}
        return metrics.precision_recall_fscore_support(y, own, **options)[:3]

    cells, labels, samples, by_sample = _parts(targets, predicted.astype(int), weights)
    names = ("Precision", "Recall", "F1")
    macro = np.mean([shares(*label) for label in labels], axis=0)
    f1 = [2 * (y & own).sum() / max(y.sum() + own.sum(), 1) for y, own, _ in samples]
    right = [(y == own).all() for y, own, _ in samples]
    return {
        **under("ml/Micro", dict(zip(names, shares(*cells), strict=True))),
        **under("ml/Macro", dict(zip(names, macro, strict=True))),
        "ml/SampleF1": np.average(f1, weights=by_sample),
        "ml/SubsetAcc": np.average(right, weights=by_sample),
        "ml/HammingLoss": metrics.hamming_loss(*cells[:2], sample_weight=cells[2]),
    }


def of_probs(probs, targets, threshold=0.5, weights=None):
    def area(function, y, own, w):
        return function(y, own, sample_weight=w)

    def ranking_precision(y, own):
        return np.mean([y[own >= score].mean() for score in own[y == 1]]) if y.any() else 1

    cells, labels, samples, by_sample = _parts(targets, probs, weights)
    labels = [label for label in labels if label[0].any()]
    two_sided = [label for label in labels if not label[0].all()]
    return {
        "ml/mAP": np.mean([area(metrics.average_precision_score, *own) for own in labels]),
        "ml/MacroAUROC": np.mean([area(metrics.roc_auc_score, *own) for own in two_sided]),
        "ml/MicroAP": area(metrics.average_precision_score, *cells),
        "ml/LRAP": np.average([ranking_precision(*own[:2]) for own in samples], weights=by_sample),
        "ml/NLL": area(metrics.log_loss, *cells),
        **of_decisions(probs > np.array(threshold), targets, weights),
    }


def fitted(sets):
    logits, targets = sets["calibration"]
    labels = _known(targets.T, special.expit(logits).T, targets.T)
    chosen = [oracles.best_f1_threshold(y == 1, own) for y, own, _ in labels]

    def values(logits, targets):
        probs = special.expit(logits)
        return of_probs(probs, targets) | under("post/", of_decisions(probs > chosen, targets))

    return values(*sets["test"]) | under("shift/", values(*sets["shift"]))


THRESHOLDS = (0.6, 0.45, 0.3, 0.2)
CASES = [
    Case(
        "logits",
        he.MultiLabel(4),
        lambda: {"test": draw(0)},
        lambda sets: of_probs(special.expit(sets["test"][0]), sets["test"][1]),
    ),
    Case(
        "probs-unknown",
        he.MultiLabel(4, output="probs", threshold=THRESHOLDS),
        lambda: {"test": (special.expit(draw(1)[0]), draw(1, unknown=0.4)[1])},
        lambda sets: of_probs(*sets["test"], THRESHOLDS),
    ),
    Case(
        "fitted-thresholds",
        he.MultiLabel(4, post_processing="threshold"),
        lambda: {"test": draw(2), "calibration": draw(3, unknown=0.1), "shift": draw(4, 20)},
        fitted,
    ),
]
