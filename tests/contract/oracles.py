"""Slow, plain transcriptions of the definitions that several tasks share."""

import math
from fractions import Fraction
from itertools import combinations

import numpy as np
from scipy import optimize, special, stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression


def tie_means(score, values):
    """`values` in rising order of `score`, where tied samples share their mean."""
    return np.array([values[score == s].mean() for s in np.sort(score)])


def bins(confidence, correct, n_bins):
    """(count, abs(accuracy - confidence)) of each bin in use."""
    index = np.array([sum(c > b / n_bins for b in range(1, n_bins)) for c in confidence])
    members = [index == b for b in np.unique(index)]
    return [(m.sum(), abs(correct[m].mean() - confidence[m].mean())) for m in members]


def ece(confidence, correct, n_bins=15):
    return sum(n * gap for n, gap in bins(confidence, correct, n_bins)) / len(correct)


def smooth_ece(confidence, correct):
    t = np.linspace(0, 1, 801)[:, None]

    def error(width):
        images = (shift + sign * confidence for shift in (-2, 0, 2) for sign in (1, -1))
        kernel = sum(np.exp(-0.5 * ((t - image) / width) ** 2) for image in images)
        smoothed = kernel @ (correct - confidence) / len(correct) / (width * math.sqrt(2 * math.pi))
        return np.trapezoid(np.abs(smoothed), t[:, 0])

    return optimize.brentq(lambda width: error(width) - width, 2e-3, 1, xtol=1e-4)


def equal_count_ece(confidence, correct, n_bins=15):
    residuals = tie_means(confidence, correct) - np.sort(confidence)
    return sum(abs(b.sum()) for b in np.array_split(residuals, n_bins)) / len(correct)


def calibration(confidence, correct, n_bins=15):
    return {
        "cal/ECE": ece(confidence, correct, n_bins),
        "cal/MCE": max(gap for _, gap in bins(confidence, correct, n_bins)),
        "cal/aECE": equal_count_ece(confidence, correct, n_bins),
        "cal/SmECE": smooth_ece(confidence, correct),
    }


def risk_regressions(risk, positive, weights=None):
    """The calibration slope by scikit-learn, and the intercept as the root of its score."""
    logit = special.logit(risk.clip(1e-6, 1 - 1e-6))
    weights = np.ones(len(risk)) if weights is None else weights
    low, high = sorted((logit[side & (weights > 0)] for side in (positive, ~positive)), key=min)
    if low.max() <= high.min():
        return {"cal/Slope": None, "cal/Intercept": None}
    fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    return {
        "cal/Slope": fit.fit(logit[:, None], positive, weights).coef_.item(),
        "cal/Intercept": optimize.brentq(
            lambda shift: weights @ (positive - special.expit(logit + shift)), -40, 40
        ),
    }


def risks(confidence, correct):
    """The error rate of the k most confident, for k = 1..n."""
    return tie_means(-confidence, ~correct).cumsum() / np.arange(1, len(correct) + 1)


def coverage_at(confidence, correct, percent):
    answered = [correct[confidence >= c] for c in confidence]
    safe = [len(a) for a in answered if 100 * (~a).sum() <= percent * len(a)]
    return max(safe, default=0) / len(correct)


def risk_at(confidence, correct, percent):
    return risks(confidence, correct)[math.ceil(Fraction(percent, 100) * len(correct)) - 1]


def selective(confidence, correct):
    coverage = np.arange(len(correct) + 1) / len(correct)
    risk = risks(confidence, correct)
    return {
        "sc/AURC": risk.mean(),
        "sc/AUGRC": np.trapezoid(np.append(0, risk) * coverage, coverage),
        "sc/Cov@5Risk": coverage_at(confidence, correct, 5),
        "sc/Risk@80Cov": risk_at(confidence, correct, 80),
    }


def fpr_at(positive, score, percent=95):
    fpr, tpr, _ = metrics.roc_curve(positive, score, drop_intermediate=False)
    return fpr[np.argmax(tpr >= percent / 100 - 1e-12)]


def tpr_at(positive, score, percent, weights=None):
    curve = metrics.roc_curve(positive, score, sample_weight=weights, drop_intermediate=False)
    return curve[1][curve[0] <= percent / 100 + 1e-12].max()


def precision_at(positive, score, count):
    return tie_means(-score, positive)[:count].mean()


def best_f1_threshold(positive, score):
    """By trying each; of equally good ones, the highest."""
    levels = np.unique([0, *score, 1])[::-1]
    middles = (levels[:-1] + levels[1:]) / 2
    merit = [
        Fraction(2 * int(positive[score > t].sum()), int(positive.sum() + (score > t).sum()))
        for t in middles
    ]
    return middles[merit.index(max(merit))]


def detection(positive, score):
    return {
        "AUROC": metrics.roc_auc_score(positive, score),
        "AUPR": metrics.average_precision_score(positive, score),
        "FPR95": fpr_at(positive, score),
    }


def ood(inside, outside):
    """From the scores of both sets, where higher means outside."""
    score = np.concatenate([inside, outside])
    positive = np.arange(len(score)) >= len(inside)
    return {**detection(positive, score), "FPR95_ID": fpr_at(~positive, -score)}


def ensemble(members):
    """From (N, members, C) probabilities."""
    votes = members.argmax(axis=-1).T
    member_entropy = stats.entropy(members, axis=-1).mean()
    return {
        "ens_Disagreement": np.mean([a != b for a, b in combinations(votes, 2)]),
        "ens_Entropy": member_entropy,
        "ens_MI": stats.entropy(members.mean(axis=1), axis=-1).mean() - member_entropy,
    }


def under(prefix, values):
    return {prefix + key: value for key, value in values.items()}
