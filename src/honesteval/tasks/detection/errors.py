"""The kind of each error at IoU 0.5, after TIDE (Bolya et al. 2020)."""

from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats
from honesteval.core.weights import Rows
from honesteval.tasks.detection.matching import ALL, HIT, IGNORED, THRESHOLDS, matches_of
from honesteval.tasks.detection.scenes import LEAST_OVERLAP, Scenes, scenes_of

MEANINGS = {
    "found": "A detection that matches an object",
    "wrong class": "It lies on an object of another class, at IoU 0.5 or more",
    "poor box": "It lies on an object of its class, at an IoU from 0.1 to 0.5",
    "duplicate": "It matches an object that a higher score has taken",
    "background": "Any other false detection",
    "missed": "An object with no match, and with no wrong class or poor box on it",
}
KINDS = tuple(MEANINGS)
FOUND, WRONG_CLASS, POOR_BOX, DUPLICATE, BACKGROUND, MISSED = range(len(KINDS))
UNCOUNTED = -1  # beyond the cap, or on a crowd


class Errors(NamedTuple):
    kinds: Array  # of each detection
    # For each object: the score of its match, and the best of that and its near misses; or -inf.
    found_at: Floats
    noticed_at: Floats
    threshold: float  # the score from which detections give the best F1

    def counts(self, scenes: Scenes, n_images: int, least_score: float) -> Array:
        """(images, kinds), of the detections with at least this score."""
        kept = (self.kinds != UNCOUNTED) & (scenes.scores >= least_score)
        cells = scenes.detections.image[kept] * len(KINDS) + self.kinds[kept]
        counts = np.bincount(cells, minlength=n_images * len(KINDS)).reshape(n_images, -1)
        is_noticed = np.isfinite(self.noticed_at) & (self.noticed_at >= least_score)
        missed = scenes.objects.image[~is_noticed & ~scenes.is_crowd]
        counts[:, MISSED] = np.bincount(missed, minlength=n_images)
        return counts


def errors_of(rows: Rows, cap: int) -> Errors:
    scenes, matches = rows.once(scenes_of), rows.once(matches_of, cap)
    outcomes = matches.outcomes[ALL, 0]
    kinds = np.full(len(scenes.scores), UNCOUNTED)
    kinds[matches.detection[outcomes != IGNORED]] = BACKGROUND
    hits = matches.detection[outcomes == HIT]
    kinds[hits] = FOUND
    found_at = np.full(len(scenes.is_crowd), -np.inf)
    found_at[matches.object_at_50[outcomes == HIT]] = scenes.scores[hits]

    pairs = scenes.overlaps(kinds == BACKGROUND, LEAST_OVERLAP, same_class=False)
    pairs = pairs.where(~scenes.is_crowd[pairs.object])
    same = scenes.detections.label[pairs.detection] == scenes.objects.label[pairs.object]
    is_close = pairs.iou >= THRESHOLDS[0]
    # A detection is explained by the object that it overlaps most.
    by_overlap = np.lexsort((~same, -pairs.iou, pairs.detection))
    by_overlap = by_overlap[(same | is_close)[by_overlap]]
    best = by_overlap[np.unique(pairs.detection[by_overlap], return_index=True)[1]]
    of_its_class = np.where(is_close[best], DUPLICATE, POOR_BOX)
    kinds[pairs.detection[best]] = np.where(same[best], of_its_class, WRONG_CLASS)
    noticed_at = found_at.copy()
    np.maximum.at(noticed_at, pairs.object[best], scenes.scores[pairs.detection[best]])
    return Errors(kinds, found_at, noticed_at, _threshold_of_best_f1(scenes, kinds))


def _threshold_of_best_f1(scenes: Scenes, kinds: Array) -> float:
    """Over all classes. A detector gives many boxes that nobody would keep, and no threshold."""
    counted = np.sort(scenes.scores[kinds != UNCOUNTED])
    hits = np.sort(scenes.scores[kinds == FOUND])
    if not len(hits):
        return float(np.quantile(counted, 0.9, method="lower")) if len(counted) else 0.0
    kept, found = (len(own) - np.searchsorted(own, hits) for own in (counted, hits))
    return float(hits[np.argmax(found / (kept + np.count_nonzero(~scenes.is_crowd)))])
