"""COCO's twelve figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from honesteval.core.arrays import Array, Floats
from honesteval.core.form import Form
from honesteval.core.metric import FRACTION, Metric
from honesteval.core.score import Definition
from honesteval.core.weights import Draw, Rows
from honesteval.metrics.confusion import mean_over
from honesteval.tasks.detection.matching import ALL, LARGE, MEDIUM, SMALL, THRESHOLDS, matches_of
from honesteval.tasks.detection.precision import average_precision, average_recall
from honesteval.tasks.detection.scenes import scenes_of

EVERY_THRESHOLD, AT_50, AT_75 = tuple(range(len(THRESHOLDS))), (0,), (5,)
_THRESHOLD_WORDS = {EVERY_THRESHOLD: "0.50, 0.55, ..., 0.95", AT_50: "0.50", AT_75: "0.75"}
_SIZE_LETTERS = {SMALL: "s", MEDIUM: "m", LARGE: "l"}
_SIZE_WORDS = {
    ALL: "objects",
    SMALL: "small objects (area up to 32²)",
    MEDIUM: "medium objects (area from 32² to 96²)",
    LARGE: "large objects (area from 96²)",
}


@dataclass(frozen=True)
class CocoMetrics:
    caps: Sequence[int]  # rising
    shape: str  # "box" or "mask"

    @property
    def cap(self) -> int:
        return self.caps[-1]

    def twelve(self) -> list[Metric]:
        return [
            self.ap("det/AP", ALL, EVERY_THRESHOLD),
            self.ap("det/AP50", ALL, AT_50),
            self.ap("det/AP75", ALL, AT_75),
            *(self.ap(f"det/AP{s}", size, EVERY_THRESHOLD) for size, s in _SIZE_LETTERS.items()),
            *(self._ar(f"det/AR{cap}", ALL, cap) for cap in self.caps),
            *(self._ar(f"det/AR{s}", size, self.cap) for size, s in _SIZE_LETTERS.items()),
        ]

    def class_ap(self, draw: Draw, size: int, thresholds: Sequence[int]) -> Floats:
        """(resamples, classes)."""
        each = [draw.once(average_precision, self.cap, size, at) for at in thresholds]
        return np.mean(each, axis=0)

    def ap(
        self, key: str, size: int, thresholds: tuple[int, ...], only: int | None = None
    ) -> Metric:
        """The mean over classes, or of `only` the one with this label."""
        text = (
            f"COCO's average precision at {self.shape} IoU {_THRESHOLD_WORDS[thresholds]}, "
            f"read at 101 recalls, with up to {self.cap} detections of a class in an image"
        )
        return self._mean(key, text, lambda draw: self.class_ap(draw, size, thresholds), size, only)

    def _ar(self, key: str, size: int, cap: int) -> Metric:
        text = (
            f"COCO's average recall at {self.shape} IoU {_THRESHOLD_WORDS[EVERY_THRESHOLD]}, "
            f"with up to {cap} detections of a class in an image"
        )
        return self._mean(key, text, lambda draw: average_recall(draw, self.cap, size, cap), size)

    def _mean(
        self,
        key: str,
        text: str,
        by_class: Callable[[Draw], Floats],
        size: int,
        only: int | None = None,
    ) -> Metric:
        def members(rows: Rows) -> Array:
            classes = rows.once(scenes_of).classes
            return np.full(len(classes), True) if only is None else classes == only

        def reduce(draw: Draw) -> Floats:
            values = by_class(draw)
            return mean_over(values, ~np.isnan(values) & members(draw.rows))

        def images_with_objects(rows: Rows) -> int:
            true = rows.once(scenes_of).objects
            counted = rows.once(matches_of, self.cap).counted[size] & members(rows)[true.label]
            return len(np.unique(true.image[counted]))

        objects = _SIZE_WORDS[size]
        over = f"averaged over the classes that have {objects}"
        return Metric(
            key,
            Definition(
                f"{text}; {over if only is None else f'for class {only}'}.",
                "fraction",
                True,
                "macro",
            ),
            reduce,
            FRACTION,
            why=lambda rows: f"there are no {objects} to find, crowds apart",
            form=Form(rests_on=images_with_objects),
        )
