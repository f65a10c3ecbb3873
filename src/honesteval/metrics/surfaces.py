"""Distances between the surfaces of two label maps, as in MONAI and Metrics Reloaded."""

import numpy as np

from honesteval.core.arrays import Array, Floats

# Files hold their spacing in single precision, where two voxels of 0.8 are more than 1.6.
_SLACK = 1 + 1e-6


def surface_scores(
    labels: Array, predicted: Array, classes: Array, spacing: Floats, tolerances: Floats
) -> Floats:
    """A row for each of `classes`, which both maps must hold: HD95, ASSD and NSD.

    The maps hold no negative number, and `tolerances` has an entry for each of `classes`.
    """
    scores = np.empty((len(classes), 3))
    for row, box in enumerate(_boxes(labels, predicted, classes)):
        true, guess = surface(labels[box] == classes[row]), surface(predicted[box] == classes[row])
        there, back = _distances(true, guess, spacing), _distances(guess, true, spacing)
        both = np.concatenate([there, back])
        hd95 = max(np.percentile(there, 95), np.percentile(back, 95))
        scores[row] = hd95, both.mean(), np.mean(both <= tolerances[row] * _SLACK)
    return scores


def _boxes(labels: Array, predicted: Array, classes: Array) -> list[tuple[slice, ...]]:
    """For each class, the smallest box around it in both maps."""
    from scipy.ndimage import find_objects

    if not len(classes):
        return []
    # SciPy takes 0 for no object, and here it may be a class.
    offset = int(classes.min() == 0)
    first, second = (
        find_objects(np.add(own, 1, dtype=np.int32) if offset else own, classes.max() + offset)
        for own in (labels, predicted)
    )
    return [
        tuple(
            slice(min(a.start, b.start), max(a.stop, b.stop))
            for a, b in zip(first[place], second[place], strict=True)
        )
        for place in classes + offset - 1
    ]


def surface(mask: Array) -> Array:
    """The mask less its erosion by face neighbours. Outside the array is background."""
    inner = (slice(1, -1),) * mask.ndim
    eroded = mask[inner].copy()
    for axis in range(mask.ndim):
        for neighbours in (slice(None, -2), slice(2, None)):
            eroded &= mask[(*inner[:axis], neighbours, *inner[axis + 1 :])]
    result = mask.copy()
    result[inner] &= ~eroded
    return result


def _distances(start: Array, goal: Array, spacing: Floats) -> Floats:
    """From each voxel of one surface to the nearest of another, in no order."""
    from scipy.spatial import KDTree

    shared = np.zeros(np.count_nonzero(start & goal))
    apart = _places(start & ~goal) * spacing
    if not len(apart):
        return shared
    # Such a tree is built in half the time, and is searched only once.
    tree = KDTree(_places(goal) * spacing, balanced_tree=False, compact_nodes=False)
    return np.concatenate([shared, tree.query(apart)[0]])


def _places(mask: Array) -> Array:
    """As `np.argwhere`, which takes several times as long on a volume."""
    return np.column_stack(np.unravel_index(np.flatnonzero(mask), mask.shape))
