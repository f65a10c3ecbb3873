import numpy as np
from contract import oracles
from contract.case import Case
from contract.cases_regression import draw, fit, model
from contract.oracles import under
from scipy import stats

import honesteval as he


def depth_errors(q, t):
    d, worse = np.log(q) - np.log(t), np.maximum(q / t, t / q)
    return {
        "reg/AbsRel": np.mean(abs(q - t) / t),
        "reg/SqRel": np.mean((q - t) ** 2 / t),
        "reg/MAE": np.mean(abs(q - t)),
        "reg/RMSE": np.sqrt(np.mean((q - t) ** 2)),
        "reg/RMSELog": np.sqrt(np.mean(d**2)),
        "reg/log10": np.mean(abs(np.log10(q) - np.log10(t))),
        "reg/SILog": 100 * np.sqrt(np.mean(d**2) - np.mean(d) ** 2),
        "reg/iMAE": np.mean(abs(1000 / q - 1000 / t)),
        "reg/iRMSE": np.sqrt(np.mean((1000 / q - 1000 / t) ** 2)),
        **{f"reg/d{k}": np.mean(worse < 1.25**k) for k in (1, 2, 3)},
    }


def scenes(seed, members=()):
    """Images with different shares of missing targets, of which one has nothing else."""
    x, t = draw(seed, "laplace", (5, 6), members, n=10)
    t[np.random.default_rng(seed).random(t.shape) < np.linspace(0, 0.7, 10)[:, None, None]] = 0
    t[4], t[2, 0, :3] = 0, [np.nan, np.inf, -1]
    return x, t


def expected(x, t, pooling, members=False, low=None, high=np.inf):
    valid = np.isfinite(t) & (t > 0) & (t >= (low or 0)) & (t <= high)
    images = [valid & (np.arange(len(t)) == i)[:, None, None] for i in range(len(t))]
    parts = [valid] if pooling == "pixel" else [part for part in images if part.any()]

    def average(values):
        return np.mean([values[part].mean() for part in parts])

    q = x[..., 0].mean(axis=1) if members else x
    each = [depth_errors(np.maximum(q, low or 0)[part], t[part]) for part in parts]
    found = {key: np.mean([values[key] for values in each]) for key in each[0]}
    found["reg/SkippedImages"] = sum(not image.any() for image in valid)
    found["reg/MaskedPixels"] = (~valid).sum()
    if low:
        found["reg/ClampedPixels"] = (q[valid] < low).sum()
    if members:
        p, seen = stats.laplace(x[..., 0], x[..., 1]), np.where(valid, t, 1)[:, None]
        found |= fit(p.pdf(seen).mean(axis=1), p.cdf(seen).mean(axis=1), average)
        found["ens_Variance"] = average(x[..., 0].var(axis=1))
    return found


def plain(name, pooling, low=None, high=None, **options):
    return Case(
        name,
        he.PixelRegression(pooling=pooling, min_depth=low, max_depth=high, **options),
        lambda: {"test": (scenes(0)[0][..., 0], scenes(0)[1])},
        lambda sets: expected(*sets["test"], pooling, low=low, high=high or np.inf),
    )


def mixtures(pooling, save):
    def variance(x):
        return (x[..., 0].var(axis=1) + 2 * (x[..., 1] ** 2).mean(axis=1)).mean(axis=(1, 2))

    def oracle(sets):
        (x, t), outside = sets["test"], sets["ood"][0]
        scored = (t > 0).any(axis=(1, 2))
        found = oracles.ood(variance(x[scored]), variance(outside))
        found["ens_Variance"] = outside[..., 0].var(axis=1).mean()
        shifted = expected(*sets["shift"], pooling, members=True)
        values = expected(x, t, pooling, members=True)
        return values | under("ood/", found) | under("shift/", shifted)

    return Case(
        f"mixtures-{pooling}-{save}",
        he.PixelRegression(dist_family="laplace", ensemble=True, pooling=pooling, save=save),
        lambda: {name: scenes(i, (3,)) for i, name in enumerate(("test", "ood", "shift"))},
        oracle,
        model("laplace"),
    )


CASES = [
    plain("by-image", "image"),
    plain("pooled-in-range", "pixel", 3.5, 8),
    plain("saved-maps", "image", 3.5, save="maps"),
    mixtures("image", "summary"),
    mixtures("pixel", "maps"),
]
