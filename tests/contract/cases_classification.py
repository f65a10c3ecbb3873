import numpy as np
from contract import oracles
from contract.case import Case
from contract.oracles import under
from scipy import special
from sklearn import metrics

import honesteval as he
from honesteval.tasks.classification.metrics import ON_REQUEST


def draw(seed, shape, n=60, margin=2.5):
    """Logits of a fair but overconfident model, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n) % max(shape[-1], 2))
    signal = 2 * labels[:, None] - 1 if shape[-1] == 1 else np.eye(shape[-1])[labels]
    logits = margin * signal + 1.5 * rng.normal(size=(n, shape[-1]))
    if len(shape) == 2:
        logits = logits[:, None] + rng.normal(size=(n, *shape))
    return logits, labels


def softmax(logits):
    logits = np.concatenate([0 * logits, logits], axis=-1) if logits.shape[-1] == 1 else logits
    return special.softmax(logits, axis=-1)


def entropy(p):
    return special.entr(p).sum(axis=-1)


def top_k(p, y, k):
    return np.mean(
        [label in np.argsort(-row, kind="stable")[:k] for row, label in zip(p, y, strict=True)]
    )


def of_labels(predicted, y, classes):
    macro = metrics.precision_recall_fscore_support(
        y, predicted, labels=classes, average="macro", zero_division=0
    )
    return {
        "cls/Acc": metrics.accuracy_score(y, predicted),
        **dict(zip(["cls/MacroPrecision", "cls/MacroRecall", "cls/MacroF1"], macro, strict=False)),
        "cls/WeightedF1": metrics.f1_score(y, predicted, average="weighted"),
        "cls/BalancedAcc": np.mean([np.mean(predicted[y == c] == c) for c in np.unique(y)]),
    }


def of_decisions(predicted, y, positive=1, weights=None):
    """What two classes add to `of_labels`."""
    given = {"y_true": y, "y_pred": predicted, "sample_weight": weights}
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        **given, labels=[positive, 1 - positive], zero_division=np.nan
    )
    has_spread = not np.isnan([precision, recall]).any()
    values = {
        "cls/F1": f1[0],
        "cls/Sensitivity": recall[0],
        "cls/Specificity": recall[1],
        "cls/PPV": precision[0],
        "cls/NPV": precision[1],
        "cls/MCC": metrics.matthews_corrcoef(**given) if has_spread else np.nan,
    }
    return {key: None if np.isnan(value) else value for key, value in values.items()}


def of_agreement(predicted, y, weights=None):
    return {
        "cls/MCC": metrics.matthews_corrcoef(y, predicted, sample_weight=weights),
        "cls/Kappa": metrics.cohen_kappa_score(y, predicted, sample_weight=weights),
        "cls/QuadraticKappa": metrics.cohen_kappa_score(
            y, predicted, weights="quadratic", sample_weight=weights
        ),
    }


def of_probs(p, y, positive=1, threshold=0.5, classes=None):
    """The default metrics of one (N, C) distribution."""
    n, width = p.shape
    predicted, confidence, correct = p.argmax(axis=1), p.max(axis=1), p.argmax(axis=1) == y
    if threshold != 0.5:
        predicted = np.where(p[:, positive] > threshold, positive, 1 - positive)
    own = p[np.arange(n), y]
    values = {
        **of_labels(predicted, y, classes or range(width)),
        "cls/NLL": -np.log(own).mean() if own.all() else None,
        "cls/Brier": ((p - np.eye(width)[y]) ** 2).sum(axis=1).mean(),
        "cls/Entropy": entropy(p).mean(),
        **oracles.calibration(confidence, correct),
        **oracles.selective(confidence, correct),
    }
    if width > 5:
        values["cls/Top5Acc"] = top_k(p, y, 5)
    if width == 2:
        values |= under("cls/", oracles.detection(y == positive, p[:, positive]))
        values |= of_decisions(predicted, y, positive)
        values |= oracles.risk_regressions(p[:, positive], y == positive)
        values["cal/PositiveECE"] = oracles.equal_count_ece(p[:, positive], y == positive)
        values["cls/BinaryBrier"] = metrics.brier_score_loss(y == positive, p[:, positive])
    return values


def on_request(p, y):
    confidence, correct = p.max(axis=1), p.argmax(axis=1) == y
    best = oracles.risks(correct.astype(float), correct)
    return {
        "cal/ClasswiseECE": np.mean([oracles.ece(p[:, c], y == c) for c in range(p.shape[1])]),
        **of_agreement(p.argmax(axis=1), y),
        "cls/MacroAUROC": metrics.roc_auc_score(y, p, multi_class="ovr"),
        "cls/VariationRatio": 1 - confidence.mean(),
        "cls/Top3Acc": top_k(p, y, 3),
        "sc/AUSE": (oracles.risks(confidence, correct) - best).mean(),
        "sc/Cov@10Risk": oracles.coverage_at(confidence, correct, 10),
        "sc/Risk@90Cov": oracles.risk_at(confidence, correct, 90),
    }


def multiclass(sets):
    logits, y = sets["test"]
    return of_probs(softmax(logits), y) | on_request(softmax(logits), y)


def ignoring(sets):
    p, y = sets["test"]
    return of_probs(p[y != 0], y[y != 0], classes=[1, 2, 3])


def binary(sets):
    p, y = softmax(sets["test"][0]), sets["test"][1]
    return of_probs(p, y) | {
        "cls/FPR80": oracles.fpr_at(y == 1, p[:, 1], 80),
        "cls/TPR@10FPR": oracles.tpr_at(y == 1, p[:, 1], 10),
        "cls/Precision@20": oracles.precision_at(y == 1, p[:, 1], 20),
    }


def variation_ratio(logits):
    return np.array([1 - np.bincount(votes).max() / len(votes) for votes in logits.argmax(-1)])


CRITERIA = {
    "msp": lambda z: -softmax(z).mean(axis=1).max(axis=1),
    "logit": lambda z: -z.mean(axis=1).max(axis=1),
    "energy": lambda z: -special.logsumexp(z.mean(axis=1), axis=1),
    "entropy": lambda z: entropy(softmax(z).mean(axis=1)),
    "mutual_information": lambda z: entropy(softmax(z).mean(1)) - entropy(softmax(z)).mean(1),
    "variation_ratio": variation_ratio,
}


def of_members(logits, y):
    return of_probs(softmax(logits).mean(axis=1), y) | oracles.ensemble(softmax(logits))


def detecting(criterion):
    score = CRITERIA[criterion]

    def oracle(sets):
        (inside, y), outside = sets["test"], sets["ood"][0]
        found = oracles.ood(score(inside), score(outside)) | oracles.ensemble(softmax(outside))
        found["Entropy"] = CRITERIA["entropy"](outside).mean()
        return of_members(inside, y) | under("ood/", found)

    return Case(
        f"ood-{criterion}",
        he.Classification(3, ensemble=True, ood_criterion=criterion),
        lambda: {"test": draw(0, (4, 3), 24), "ood": draw(1, (4, 3), 15, margin=0)},
        oracle,
        tolerances=SMOOTH,
    )


def shifted(sets):
    def values(logits, y):
        return of_members(logits, y) | {"cls/VariationRatio": variation_ratio(logits).mean()}

    found = values(*sets["shift"])
    found |= {"Entropy": found["cls/Entropy"], "severity": 3}
    return values(*sets["test"]) | under("shift/", found)


SMOOTH = {"*cal/SmECE": 1e-3}
CASES = [
    Case(
        "logits",
        he.Classification(7),
        lambda: {"test": draw(0, (7,))},
        multiclass,
        options={"metrics": ON_REQUEST},
        tolerances=SMOOTH,
    ),
    Case(
        "probs-ignored",
        he.Classification(4, output="probs", ignore_index=0),
        lambda: {"test": (softmax(draw(1, (4,))[0]), draw(1, (4,))[1])},
        ignoring,
        tolerances=SMOOTH,
    ),
    Case(
        "one-logit",
        he.Classification(1),
        lambda: {"test": draw(2, (1,), margin=1)},
        binary,
        options={"metrics": ["cls/FPR80", "cls/TPR@10FPR", "cls/Precision@20"]},
        tolerances=SMOOTH,
    ),
    Case(
        "threshold",
        he.Classification(2, positive=0, threshold=0.8),
        lambda: {"test": draw(3, (2,), margin=1.5)},
        lambda sets: of_probs(softmax(sets["test"][0]), sets["test"][1], 0, 0.8),
        tolerances=SMOOTH,
    ),
    Case(
        "ensemble-shift",
        he.Classification(3, ensemble=True),
        lambda: {"test": draw(4, (4, 3), 40), "shift": draw(5, (4, 3), 40, margin=1)},
        shifted,
        options={"metrics": ["cls/VariationRatio"]},
        run_options={"severity": 3},
        tolerances=SMOOTH,
    ),
    *map(detecting, CRITERIA),
]
