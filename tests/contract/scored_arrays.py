"""For every task that `score` takes: the task, and the arguments of `score` for a few samples."""

import numpy as np
from scipy.special import softmax

import honesteval as he

N = 24
TAGS = ("O", "B-LOC", "I-LOC")


def examples():
    rng = np.random.default_rng(0)
    labels, masks = np.arange(N) % 3, rng.integers(3, size=(N, 6, 5))
    logits = (rng.normal(size=(N, 3)) + 1.5 * np.eye(3)[labels]).round(1)
    members = logits[:, None] + rng.normal(size=(N, 4, 3))
    pixels = rng.normal(size=(N, 3, 6, 5)) + np.eye(3)[masks].transpose(0, 3, 1, 2)
    tokens = [rng.integers(3, size=length) for length in rng.integers(2, 6, size=N)]
    values, depths = rng.normal(size=N), rng.uniform(1, 9, size=(N, 6, 5))
    forecast = {"loc": values + rng.normal(size=N), "scale": rng.uniform(0.5, 2, size=N)}
    instances = np.where(rng.random(masks.shape) < 0.8, masks, 3)
    signal = rng.normal(size=(N, 8))
    rebuilt = {"reconstruction": signal + rng.normal(size=(N, 8)), "mask": rng.random((N, 8)) < 0.6}
    steps = np.tile(labels[:, None], (1, 4))
    questions = [{"choices": ["tea", "salt", "coal"], "label": label} for label in labels.tolist()]
    return {
        "logits": (he.Classification(3), labels, logits),
        "probs": (he.Classification(3, output="probs"), labels, softmax(logits, axis=1)),
        "one logit": (he.Classification(2), labels // 2, logits[:, 2]),
        "members": (he.Classification(3, ensemble=True), labels, members),
        "labels": (he.MultiLabel(3), (masks[:, 0, :3] > 0).astype(int), logits),
        "pixels": (he.Segmentation(3), masks, pixels),
        "tokens": (he.Segmentation(3, output="logits"), tokens, [noisy(t, rng) for t in tokens]),
        "instances": (he.InstanceSegmentation(), masks, instances),
        "surfaces": (he.Segmentation(3, surface=True, missed_distance=8), masks, pixels),
        "values": (he.Regression(), values, forecast["loc"]),
        "forecasts": (he.Regression(dist_family="normal"), values, forecast),
        "depths": (he.PixelRegression(), depths, depths * rng.uniform(0.7, 1.4, depths.shape)),
        "rebuilt": (he.Reconstruction(), signal, rebuilt),
        "steps": (he.Temporal(3), steps, rng.normal(size=(N, 4, 3)) + np.eye(3)[steps]),
        "boxes": (he.Detection(), *scenes(rng)),
        "tags": (he.TokenClassification(TAGS), tokens, [noisy(t, rng) for t in tokens]),
        "documents": (he.LanguageModel(), tokens, [noisy(np.roll(t, -1), rng) for t in tokens]),
        "choices": (he.MultipleChoice(), questions, rng.normal(size=(N, 3)) + logits - 12),
    }


def scenes(rng):
    """Three detections in each image, and objects near up to three of them."""
    corners, labels = rng.uniform(0, 90, size=(N, 3, 2)), rng.integers(3, size=(N, 3))
    boxes = np.concatenate([corners, corners + rng.uniform(20, 120, size=(N, 3, 2))], axis=2)
    objects = [{"boxes": boxes[i, : i % 4], "labels": labels[i, : i % 4]} for i in range(N)]
    return objects, [
        {"boxes": own + rng.uniform(-8, 8, (3, 4)), "labels": kinds, "scores": rng.random(3)}
        for own, kinds in zip(boxes, labels, strict=True)
    ]


def noisy(labels, rng):
    """As (tokens, classes): with three tokens, either axis could be the classes."""
    return rng.normal(size=(len(labels), 3)) + np.eye(3)[labels]


EXAMPLES = {
    name: (task, {"targets": targets, task.output_kind: output})
    for name, (task, targets, output) in examples().items()
}


def rows(value, index):
    if isinstance(value, dict):
        return {key: rows(part, index) for key, part in value.items()}
    if isinstance(value, list):
        return [value[place] for place in np.arange(len(value))[index]]
    return value[index]
