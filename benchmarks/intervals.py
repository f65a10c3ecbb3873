"""What the default intervals cost: `score` with and without them, and with slices and a comparison.

python benchmarks/intervals.py
"""

import time
import warnings

import numpy as np

import honesteval as he
from honesteval._utils.tables import render

SHAPES = ((50_000, 1000, 4.0), (500_000, 10, 2.7))  # samples, classes, and the label's lead
MOST_TIMES_AS_LONG = 3
SLICES = 5


def classifier(n, classes, lead, seed):
    labels = np.random.default_rng(0).integers(classes, size=n)
    logits = np.random.default_rng(seed).standard_normal((n, classes), dtype=np.float32)
    logits[np.arange(n), labels] += lead
    return {"targets": labels, "logits": 3 * logits}


def seconds(function, *args, **options):
    """The median of five calls, after one that pays for imports."""
    times = []
    for _ in range(6):
        started = time.perf_counter()
        function(*args, **options)
        times.append(time.perf_counter() - started)
    return float(np.median(times[1:]))


def main():
    warnings.simplefilter("ignore", he.EvaluationWarning)
    rows, ratios = [("Logits", "Without", "With", "Ratio", f"{SLICES} slices", "compare")], []
    for n, classes, lead in SHAPES:
        task = he.Classification(classes)
        a, b = (classifier(n, classes, lead, seed) for seed in (1, 2))
        bare, full = seconds(he.score, task, **a, intervals=False), seconds(he.score, task, **a)
        sliced = seconds(he.score, task, **a, metadata={"site": np.arange(n) % SLICES})
        compared = seconds(he.compare, he.score(task, **a), he.score(task, **b))
        ratios.append(full / bare)
        times = [f"{own:.2f} s" for own in (bare, full, sliced, compared)]
        rows.append((f"{n:,} × {classes:,}", *times[:2], f"{ratios[-1]:.1f}", *times[2:]))
    print(render(rows, "markdown"))
    return int(max(ratios) > MOST_TIMES_AS_LONG)


if __name__ == "__main__":
    raise SystemExit(main())
