"""COCO's twelve figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from honesteval._utils.text import counted
from honesteval.core.arrays import Array, Floats
from honesteval.core.form import Form, Optimism
from honesteval.core.metric import FRACTION, Metric
from honesteval.core.score import Definition
from honesteval.core.weights import Draw, Rows
from honesteval.metrics.confusion import mean_over
from honesteval.stats.resampling import clusters_by_class
from honesteval.tasks.detection.matching import ALL, LARGE, MEDIUM, SMALL, THRESHOLDS, matches_of
from honesteval.tasks.detection.precision import (
    average_precision,
    average_recall,
    left_out_precision,
)
from honesteval.tasks.detection.scenes import scenes_of

EVERY_THRESHOLD, AT_50, AT_75 = tuple(range(len(THRESHOLDS))), (0,), (5,)
_THRESHOLD_WORDS = {EVERY_THRESHOLD: "0.50, 0.55, ..., 0.95", AT_50: "0.50", AT_75: "0.75"}
_LEAST_SHOWN = 1 / 2  # of the variance; with rarer classes, AP carries a caution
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
            f"read at 101 recalls, with up to {counted(self.cap, 'detection')} of a class in an "
            "image"
        )
        classes = _Classes(self.cap, size, only)

        def reduce(draw: Draw) -> Floats:
            return classes.mean(draw.rows, self.class_ap(draw, size, thresholds))

        def optimism(rows: Rows) -> Optimism:
            each = [rows.once(left_out_precision, self.cap, size, at) for at in thresholds]
            likely, most = reduce(rows.observed)[0] - classes.mean(rows, np.mean(each, axis=0))
            return Optimism(max(likely, 0), max(most, 0))

        return classes.metric(key, text, reduce, optimism)

    def _ar(self, key: str, size: int, cap: int) -> Metric:
        text = (
            f"COCO's average recall at {self.shape} IoU {_THRESHOLD_WORDS[EVERY_THRESHOLD]}, "
            f"with up to {counted(cap, 'detection')} of a class in an image"
        )
        classes = _Classes(self.cap, size)

        def reduce(draw: Draw) -> Floats:
            return classes.mean(draw.rows, average_recall(draw, self.cap, size, cap))

        return classes.metric(key, text, reduce)


@dataclass(frozen=True)
class _Classes:
    """Those that a metric is the mean of: all with objects of this size, or `only` one."""

    cap: int
    size: int
    only: int | None = None

    def mean(self, rows: Rows, by_class: Floats) -> Floats:
        return mean_over(by_class, ~np.isnan(by_class) & self._members(rows))

    def _members(self, rows: Rows) -> Array:
        classes = rows.once(scenes_of).classes
        return np.full(len(classes), True) if self.only is None else classes == self.only

    def _objects(self, rows: Rows) -> tuple[Array, Array]:
        """The image and the class of each one that is to be found."""
        true = rows.once(scenes_of).objects
        kept = rows.once(matches_of, self.cap).counted[self.size] & self._members(rows)[true.label]
        return true.image[kept], true.label[kept]

    def _rests_on(self, rows: Rows) -> int:
        return int(clusters_by_class(rows, self._objects(rows)[0]).sum())

    def _units(self, rows: Rows) -> Array:
        """How many images, or groups, each class is in."""
        return clusters_by_class(rows, *self._objects(rows))

    def _shown_variance(self, rows: Rows) -> float:
        """Resamples show no spread of a class in one image, and too little of one in a few."""
        return max(1 - float(np.mean(1 / self._units(rows))), _LEAST_SHOWN)

    def _rare(self, rows: Rows, limit: float) -> str | None:
        units = self._units(rows)
        if np.mean(1 / units) <= limit:
            return None
        rare, where = int((units < 1 / limit).sum()), "groups" if "groups" in rows else "images"
        return f"{rare:,} of the {len(units):,} classes are in under {1 / limit:.0f} {where}"

    def metric(
        self,
        key: str,
        text: str,
        reduce: Callable[[Draw], Floats],
        optimism: Callable[[Rows], Optimism] | None = None,
    ) -> Metric:
        objects = _SIZE_WORDS[self.size]
        over = f"averaged over the classes that have {objects}"
        if self.only is not None:
            over, objects = f"for class {self.only}", f"objects of class {self.only}"
        # The allowance for optimism grows as classes get rarer, and so holds for longer.
        limit = 1 / 10 if optimism is None else 1 - _LEAST_SHOWN
        form = Form(rests_on=self._rests_on, caution=lambda rows: self._rare(rows, limit))
        if optimism is not None:
            form = replace(form, optimism=optimism, shown_variance=self._shown_variance)
        return Metric(
            key,
            Definition(f"{text}; {over}.", "fraction", True, "macro"),
            reduce,
            FRACTION,
            why=lambda rows: f"there are no {objects} to find, crowds apart",
            form=form,
        )
