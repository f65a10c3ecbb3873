"""What is measured at each step of each sample, from a layer's response or from the logits."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats
from honesteval.core.errors import unknown
from honesteval.metrics.probability import log_probs

VOID = -1  # the label of a step that shows nothing
IDLE = "idle"  # the field of a batch that asks for warm-up steps
CLASSIFIER = "classifier"
RESPONSES = "responses/"  # before the saved fields that hold layers and their measures
BLOCK = 1 << 17  # elements worked on at once: they stay in the processor's cache

LayerMeasure = Literal["response_avg", "response_std", "spatial_variance", "feature_variance"]
CONFIDENCES = {
    "guess_confidence": "guess_index",
    "label_confidence": "label_index",
    "first_label_confidence": "first_label_index",
}


def _variance(values: Floats, axis: int) -> Floats:
    if values.shape[axis] < 2:
        return np.full_like(values.sum(axis=axis), np.nan)
    return values.var(axis=axis, ddof=1)


def _sizes(frames: Floats) -> Floats:
    return np.abs(frames).reshape(len(frames), -1)


# Each takes (frames, channels, positions).
LAYER_MEASURES: dict[str, Callable[[Floats], Floats]] = {
    "response_avg": lambda frames: _sizes(frames).mean(axis=1),
    "response_std": lambda frames: np.sqrt(_variance(_sizes(frames), axis=1)),
    "spatial_variance": lambda frames: _variance(frames, axis=2).mean(axis=1),
    "feature_variance": lambda frames: _variance(frames, axis=1).mean(axis=1),
}


def measure_layer(frames: Array, measures: Sequence[str]) -> Fields:
    """A float64 number for each of (frames, channels, ...). A variance of one value is NaN."""
    channels = frames.shape[1] if frames.ndim > 1 else 1
    measured = {measure: np.empty(len(frames)) for measure in measures}
    step = max(1, BLOCK // frames[0].size)
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, len(frames), step):
            block = frames[start : start + step].astype(np.float64, order="C")
            block = block.reshape(len(block), channels, -1)
            for measure, values in measured.items():
                values[start : start + step] = LAYER_MEASURES[measure](block)
    return measured


def padded(values: Array, steps: int) -> Array:
    """(samples, fewer steps, ...) with zeros before it; what is never defined stays so."""
    widths = [(0, 0), (steps - values.shape[1], 0), *[(0, 0)] * (values.ndim - 2)]
    return np.pad(values, widths, constant_values=np.nan if np.isnan(values).all() else 0)


def first_labels(labels: Array) -> Array:
    """Of (samples, steps): each sample's first label that is not void, else -1."""
    first = labels[np.arange(len(labels)), (labels >= 0).argmax(axis=1)]
    return np.maximum(first, VOID)


def confidence(logits: Floats, classes: Array, void: float) -> Floats:
    """The softmax of each row at its class, and `void` where it has none."""
    own = log_probs(logits, "logits")[np.arange(len(logits)), np.maximum(classes, 0)]
    return np.where(classes >= 0, np.exp(own), void)


def rank_of(logits: Floats, classes: Array) -> Floats:
    """How many units come before each row's class; the lower index wins a tie."""
    own = logits[np.arange(len(logits)), np.maximum(classes, 0), None]
    before = np.arange(logits.shape[1]) < classes[:, None]
    return np.where(classes >= 0, ((logits > own) | ((logits == own) & before)).sum(axis=1), np.nan)


@dataclass(frozen=True)
class Measures:
    """The columns that a table is asked for, by kind."""

    layer: Sequence[str] = tuple(LAYER_MEASURES)
    confidences: Sequence[str] = tuple(CONFIDENCES)
    top_k: Sequence[int] = ()
    top_units: int = 0
    required: bool = False  # else those that the input does not allow are left out

    @classmethod
    def named(cls, names: Sequence[str] | str | None) -> "Measures":
        if names is None:
            return cls()
        names = [names] if isinstance(names, str) else names
        plain = [*LAYER_MEASURES, *CONFIDENCES, "accuracy"]
        tops: dict[str, set[int]] = {"accuracy": set(), CLASSIFIER: {0}}
        for name in names:
            if match := re.fullmatch(r"(accuracy|classifier)_top([1-9]\d{0,8})", str(name)):
                tops[match[1]].add(int(match[2]))
            elif name not in plain:
                raise unknown("measure", name, [*plain, "accuracy_top3", "classifier_top5"])
        return cls(
            [name for name in LAYER_MEASURES if name in names],
            [name for name in CONFIDENCES if name in names],
            sorted(tops["accuracy"]),
            max(tops[CLASSIFIER]),
            required=True,
        )
