"""How often verdicts are wrong, and how often a real difference is found, as users get them.

    python benchmarks/verdicts.py [TRIALS]

It needs the real predictions of real_data.py.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from real_data import arrays, stereo_pixels
from scipy import stats
from threadpoolctl import threadpool_limits

import honesteval as he
from honesteval._utils.tables import render
from honesteval.runs.plan import Plan
from honesteval.runs.run import Run
from honesteval.runs.slices import slice_gaps

CAT = 3
BARE = {"intervals": False, "checks": False}


def is_false(found):
    return found.verdict != "cannot tell" and not found.caution


def stereo_against_gaussian(rng, gaussian_mse=1.0):
    """The stereo matcher, less a model whose Gaussian errors have this share of its MSE."""
    pixels = stereo_pixels()
    scale = np.sqrt(gaussian_mse * np.mean((pixels["predictions"] - pixels["targets"]) ** 2))
    index = rng.integers(len(pixels["targets"]), size=100)
    targets = pixels["targets"][index]
    models = targets + scale * rng.standard_normal(100), pixels["predictions"][index]
    runs = [he.score(he.Regression(), targets=targets, predictions=own, **BARE) for own in models]
    return he.compare(*runs).metrics


def equal_mse(rng):
    found = stereo_against_gaussian(rng)
    return {
        f"stereo and Gaussian errors of equal MSE, n = 100: {key}": is_false(found[key])
        for key in ("reg/MSE", "reg/RMSE", "reg/R2")
    } | {"the same, reg/MSE with or without a caution": found["reg/MSE"].verdict != "cannot tell"}


def gate(rng):
    """With a margin of 0, a gate passes just where the verdict is better."""
    found = stereo_against_gaussian(rng, 1 / 1.25)
    return {
        f"the gate passes stereo errors of 25% more MSE: {key}": found[key].verdict == "better"
        for key in ("reg/MSE", "reg/RMSE", "reg/R2")
    }


def random_slices(rng):
    model, index = arrays("cifar10/wideresnet.npz"), rng.integers(10_000, size=2000)
    given = {"targets": model["labels"][index], "probs": model["probs"][index]}
    result = he.score(
        he.Classification(10), **given, metadata={"site": np.arange(2000) % 20}, **BARE
    )
    keys = ("cls/Acc", "cls/NLL", "cls/Brier")
    panels, plan = Run.of(result).analysis.panels, Plan.of(he.Classification(10))
    gaps = slice_gaps(panels, plan, result.slices, keys)["site"].values()
    return {
        f"any of 20 random slices of CIFAR-10 differs: {key}": any(is_false(g[key]) for g in gaps)
        for key in keys
    }


def delong_p_value(is_cat, first, second):
    """From every pair of a cat and another image, as the paper defines it."""
    cats, others = ([own[side] for own in (first, second)] for side in (is_cat, ~is_cat))
    wins = [np.sign(c[:, None] - o) / 2 for c, o in zip(cats, others, strict=True)]
    gain = wins[1] - wins[0]
    variance = sum(gain.mean(axis).var(ddof=1) / gain.shape[1 - axis] for axis in (0, 1))
    return 2 * stats.norm.sf(abs(gain.mean()) / np.sqrt(variance))


def power(rng):
    models, found = [arrays(f"cifar10/{name}.npz") for name in ("cleanlab", "wideresnet")], {}
    for n in (500, 2000):
        index = rng.integers(10_000, size=n)
        is_cat = models[0]["labels"][index] == CAT
        scores = [own["probs"][index, CAT] for own in models]
        runs = [he.score(he.Classification(2), targets=is_cat, probs=p, **BARE) for p in scores]
        name = f"AUROC of two CIFAR-10 models for cats is told apart, n = {n:,}"
        found[f"{name}: by us"] = he.compare(*runs).metrics["cls/AUROC"].verdict != "cannot tell"
        found[f"{name}: by DeLong's test"] = delong_p_value(is_cat, *scores) < 0.05
    return found


def one_trial(trial):
    warnings.simplefilter("ignore", he.EvaluationWarning)
    found = {}
    for place, experiment in enumerate((equal_mse, gate, random_slices, power)):
        found |= experiment(np.random.default_rng([place, trial]))
    return found


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        trials = list(pool.map(one_trial, range(count), chunksize=10))
    rows = [(name, f"{np.mean([trial[name] for trial in trials]):.1%}") for name in trials[0]]
    print(render([("How often", f"Of {count:,} trials"), *rows], "markdown"))


if __name__ == "__main__":
    main()
