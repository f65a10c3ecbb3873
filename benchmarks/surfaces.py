"""HD95, ASSD and NSD of one 256 x 256 x 128 case with five labels, beside MONAI's.

    python benchmarks/surfaces.py

Ours is a whole `score`, with the pooled metrics and the checks. MONAI's is timed from ready
one-hot tensors. The target is held to its three functions, as users call them; its inner helper,
called once for all three, is shown too.
"""

import warnings

import numpy as np
import torch
from monai import metrics
from monai.metrics.utils import get_edge_surface_distance
from threadpoolctl import threadpool_limits
from timing import in_turns

import honesteval as he

SHAPE, SPACING, TOLERANCE = (256, 256, 128), (0.8, 0.8, 2.5), 2.0
ORGANS = [  # centres and radii
    ((80, 90, 64), (55, 45, 35)),
    ((185, 80, 60), (30, 25, 22)),
    ((90, 190, 50), (22, 18, 20)),
    ((175, 185, 55), (22, 18, 20)),
    ((135, 140, 105), (25, 10, 8)),
]
TIMES_AS_FAST = 2


def label_map(seed, slip):
    rng, grid = np.random.default_rng(seed), np.ogrid[tuple(map(slice, SHAPE))]
    labels = np.zeros(SHAPE, np.uint8)
    for label, organ in enumerate(ORGANS, 1):
        centre, radii = np.array(organ) + slip * rng.standard_normal((2, 3))
        labels[sum(((x - c) / r) ** 2 for x, c, r in zip(grid, centre, radii, strict=True)) < 1] = (
            label
        )
    return labels


def ours(true, predicted):
    task = he.Segmentation(len(ORGANS) + 1, surface=True, spacing=SPACING, tolerance=TOLERANCE)
    result = he.score(task, targets=true[None], predictions=predicted[None])
    return [result.metrics[f"case/{name}"].value for name in ("HD95", "ASSD", "NSD")]


def three_functions(true, predicted):
    options = {"include_background": True, "spacing": SPACING}
    tolerances = [TOLERANCE] * len(ORGANS)
    scores = (
        metrics.compute_hausdorff_distance(predicted, true, percentile=95, **options),
        metrics.compute_average_surface_distance(predicted, true, symmetric=True, **options),
        metrics.compute_surface_dice(predicted, true, tolerances, **options),
    )
    return [own.mean().item() for own in scores]


def one_pass(true, predicted):
    scores = []
    for masks in zip(predicted[0], true[0], strict=True):
        _, distances, _ = get_edge_surface_distance(*masks, spacing=SPACING, symmetric=True)
        both, hd95 = torch.cat(distances), max(own.quantile(0.95) for own in distances)
        scores.append([hd95, both.mean(), (both <= TOLERANCE).float().mean()])
    return np.mean(scores, axis=0)


def main():
    maps = label_map(0, 0), label_map(1, 2)
    labels = torch.arange(1, len(ORGANS) + 1)[None, :, None, None, None]
    one_hot = [torch.from_numpy(own) == labels for own in maps]
    work = {
        "honesteval": lambda: ours(*maps),
        "MONAI, three functions": lambda: three_functions(*one_hot),
        "MONAI, one pass": lambda: one_pass(*one_hot),
    }
    seconds, values = in_turns(work, 5)
    own = seconds.pop("honesteval")
    print(f"honesteval {own:.2f} s")
    for name, theirs in seconds.items():
        np.testing.assert_allclose(values["honesteval"], values[name], rtol=1e-5)
        print(f"{name} {theirs:.2f} s: {theirs / own:.1f} times as fast")
    return int(seconds["MONAI, three functions"] / own < TIMES_AS_FAST)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        raise SystemExit(main())
