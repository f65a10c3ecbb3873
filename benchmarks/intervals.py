"""1,000 resamples of six metrics on 50,000 samples, against scipy.stats.bootstrap over sklearn.

python benchmarks/intervals.py [--peer-resamples 100]
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from scipy.special import softmax
from scipy.stats import bootstrap
from sklearn.metrics import accuracy_score, f1_score, log_loss

import honesteval as he
from honesteval.core.predictions.store import TEST, Predictions
from honesteval.stats.intervals import intervals
from honesteval.stats.resampling import RESAMPLES

N, CLASSES, BINS = 50_000, 10, 15
KEYS = ("cls/Acc", "cls/MacroF1", "cls/NLL", "cls/Brier", "cal/ECE", "sc/AURC")


def ours(labels, probs):
    """From the probabilities on. Accuracy is resampled too, though a run gives it Wilson's."""
    saved = Predictions()
    saved.add(TEST, {"ids": np.arange(N), "targets": labels, "probs": probs})
    saved.close()
    panel = he.Classification(CLASSES).analyse(saved, (), 0).panels[0]
    metrics = [replace(metric, successes=None) for metric in panel.metrics if metric.key in KEYS]
    values = {metric.key: float(metric.reduce(panel.rows.observed)[0]) for metric in metrics}
    found = intervals(panel.rows, metrics, values, seed=0)
    return [found[key].ci for key in KEYS]


def peer(labels, probs, resamples):
    """Scikit-learn has no ECE or AURC; they and the Brier score are plain NumPy."""
    predicted, confidence = probs.argmax(axis=1), probs.max(axis=1)

    def statistic(index):
        y, p, guess, c = labels[index], probs[index], predicted[index], confidence[index]
        right = guess == y
        bins = np.minimum((c * BINS).astype(int), BINS - 1)
        return (
            accuracy_score(y, guess),
            f1_score(y, guess, average="macro"),
            log_loss(y, p, labels=np.arange(CLASSES)),
            ((p - np.eye(CLASSES)[y]) ** 2).sum(axis=1).mean(),
            np.abs(np.bincount(bins, right - c)).sum() / N,
            (np.cumsum(~right[np.argsort(-c)]) / np.arange(1, N + 1)).mean(),
        )

    options = {"method": "percentile", "vectorized": False, "batch": 50}
    found = bootstrap((np.arange(N),), statistic, n_resamples=resamples, **options)
    return list(zip(*found.confidence_interval, strict=True))


def timed(function, *args):
    started = time.process_time()
    return function(*args), time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-resamples", type=int, default=RESAMPLES, help="scaled up to 1,000")
    resamples = parser.parse_args().peer_resamples
    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES, size=N)
    probs = softmax(4 * (rng.standard_normal((N, CLASSES)) + 2.7 * np.eye(CLASSES)[labels]), axis=1)
    runs = [timed(ours, labels, probs) for _ in range(3)]
    fast = float(np.median([seconds for _, seconds in runs]))
    theirs, slow = timed(peer, labels, probs, resamples)
    slow *= RESAMPLES / resamples
    for key, a, b in zip(KEYS, runs[0][0], theirs, strict=True):
        print(f"{key:12} honesteval [{a[0]:.4f}, {a[1]:.4f}]  scipy [{b[0]:.4f}, {b[1]:.4f}]")
    print(f"CPU time: honesteval {fast:.2f} s, scipy {slow:.1f} s: {slow / fast:.1f} times as fast")
    return int(slow / fast < 20)


if __name__ == "__main__":
    raise SystemExit(main())
