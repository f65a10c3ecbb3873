"""Label maps with a few structures each, and their `case/` metrics by brute force."""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist


def scans(seed, shapes, n_classes=4):
    """Predicted and true maps. Some structures touch the edge, are missed or are made up."""
    rng = np.random.default_rng(seed)

    def drawn(field, present):
        labels = field.argmax(axis=0)
        return np.where(present[labels], labels, 0)

    predicted, true = [], []
    for shape in shapes:
        field, noise = ndimage.gaussian_filter(
            rng.normal(size=(2, n_classes, *shape)), (0, 0, *[1.5] * len(shape))
        )
        true.append(drawn(field, rng.random(n_classes) < 0.8))
        predicted.append(drawn(field + 0.5 * noise, rng.random(n_classes) < 0.8))
    return predicted, true


def _outline(mask, spacing):
    """The voxels with a face neighbour that is outside the mask or the array."""
    inside = set(map(tuple, np.argwhere(mask).tolist()))
    steps = np.vstack([np.eye(mask.ndim, dtype=int), -np.eye(mask.ndim, dtype=int)])
    return np.array([v for v in inside if set(map(tuple, (v + steps).tolist())) - inside]) * spacing


def of_structure(guess, true, spacing=1.0, tolerance=1.0, missed_distance=np.nan):
    dice = 2 * (guess & true).sum() / (guess.sum() + true.sum())
    if not (guess.any() and true.any()):
        return {"Dice": 0, "HD95": missed_distance, "ASSD": missed_distance, "NSD": 0}
    apart = cdist(_outline(guess, spacing), _outline(true, spacing))
    there, back = apart.min(axis=0), apart.min(axis=1)
    both = np.concatenate([there, back])
    return {
        "Dice": dice,
        "HD95": max(np.percentile(there, 95), np.percentile(back, 95)),
        "ASSD": both.mean(),
        "NSD": np.mean(both <= tolerance + 1e-9),
    }


def _structures(predicted, true, classes, counts):
    """The case, the class and the two masks. `counts` tells the labels of pixels that count."""
    for case, (guess, labels) in enumerate(zip(predicted, true, strict=True)):
        for label in classes:
            masks = (guess == label) & counts(labels), labels == label
            if masks[0].any() or masks[1].any():
                yield case, label, *masks


def _mean_of_class_means(scores):
    by_class = {}
    for label, value in scores:
        if not np.isnan(value):
            by_class.setdefault(label, []).append(value)
    return np.mean([np.mean(own) for own in by_class.values()]) if by_class else None


def dice(predicted, true, classes, n_classes):
    found = _structures(predicted, true, classes, lambda labels: labels < n_classes)
    each = [(label, 2 * (a & b).sum() / (a.sum() + b.sum())) for _, label, a, b in found]
    return {"case/Dice": _mean_of_class_means(each)}


def of_cases(predicted, true, classes, spacings=None, tolerance=1.0, missed_distance=np.nan):
    """With a spacing for each case. Pixels labelled 255 belong to neither map."""
    scores, missed = [], []
    for case, label, guess, mask in _structures(predicted, true, classes, lambda own: own != 255):
        spacing = 1.0 if spacings is None else np.array(spacings[case])
        within = tolerance[label] if isinstance(tolerance, tuple) else tolerance
        scores.append((label, of_structure(guess, mask, spacing, within, missed_distance)))
        missed += [not guess.any()] if mask.any() else []
    return {
        f"case/{name}": _mean_of_class_means((label, own[name]) for label, own in scores)
        for name in ("Dice", "HD95", "ASSD", "NSD")
    } | {"case/Missed": np.mean(missed) if missed else None}
