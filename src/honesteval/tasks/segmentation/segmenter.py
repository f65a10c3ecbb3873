"""From one image's labels and outputs to the small summary that all its metrics are made of."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Fields, count_cells
from honesteval.core.predictions.hashing import mix, sample_seeds
from honesteval.core.predictions.store import PREVIEW
from honesteval.metrics import pixels, sketch
from honesteval.metrics.calibration import bin_of
from honesteval.metrics.probability import two_columns
from honesteval.tasks._common import class_checks, criteria
from honesteval.tasks._dense import dense
from honesteval.tasks._dense.label_maps import refuse_outside
from honesteval.tasks._dense.previews import preview
from honesteval.tasks.segmentation import inputs

KINDS = ("logits", "probs", "predictions")
SKETCHES = tuple(f"{name}/{part}" for name in sketch.QUANTILES for part in ("scores", "counts"))
_SPREADS = ("entropy", "disagreement", "member_entropy", "mutual_information")
_CHUNK = 1 << 20  # scores taken at once, which bounds the memory that a large volume needs


@dataclass(frozen=True)
class Segmenter:
    """The options of `Segmentation` that a summary depends on, under their names there."""

    n_classes: int
    ignore_index: int | None
    ood_labels: bool
    ensemble: bool
    n_bins: int
    metric_subsampling_rate: float
    ood_criterion: criteria.Criterion

    def summarise(self, unit: Mapping[str, Any], seed: int) -> tuple[Fields, Array]:
        """The summary of the scores, and the predicted map. Without `targets`, all is OOD."""
        kind, sample_id = next(kind for kind in KINDS if kind in unit), unit["ids"]
        values, lead = unit[kind], 1 + self.ensemble
        if kind == "predictions" and "confidence" not in unit:
            return {}, values
        labels = unit["targets"] if "targets" in unit else np.zeros(values.shape[lead:], np.uint8)
        inside, outside = self._sides(labels.ravel(), sample_id)
        if "targets" not in unit:
            inside, outside = outside, inside
        sums = _Sums(self, kind, sample_id, "targets" not in unit or self._keeps_ood_scores)
        measured = (inside | outside) & self._sampled(labels.size, sample_id, seed)
        classes = np.where(inside, labels.ravel(), 0)
        if kind == "predictions":
            sums.add_confidence(unit, classes, measured & inside)
            return sums.fields(), values
        criteria.refuse_unfit(self.ood_criterion, kind, self.ensemble)
        scores = dense.resized(values, labels.shape, sample_id)
        scores = scores.reshape(*scores.shape[:lead], labels.size)
        predicted = np.zeros(labels.size, dtype=np.min_scalar_type(self.n_classes))
        for part, chunk in self._chunks(scores, kind, inside | outside, sample_id):
            if self.metric_subsampling_rate < 1:
                predicted[part] = pixels.predicted_classes(chunk, kind)
                chunk, part = (
                    chunk[..., measured[part]],
                    part.start + np.flatnonzero(measured[part]),
                )
            if chunk.size:
                rows = pixels.measure_pixels(chunk, kind, classes[part].astype(np.intp))
                predicted[part] = rows["top"]
                sums.add(rows, {kind: chunk}, classes[part], inside[part], outside[part])
        alike = kind == "logits" and (
            not scores.size or class_checks.look_like_probabilities(scores.swapaxes(-1, -2))
        )
        return {**sums.fields(), "like_probs": np.array(alike)}, predicted.reshape(labels.shape)

    def confusion(self, labels: Array, predicted: Array, sample_id: Any) -> Array:
        """The cells that are not 0, as rows of true class, predicted class and count."""
        inside, size = self._sides(labels, sample_id)[0], self.n_classes
        predicted = predicted[inside]
        refuse_outside(predicted, size, sample_id, "prediction")
        cells, counts = count_cells(labels[inside].astype(np.int64) * size + predicted, size**2)
        return np.stack([cells // size, cells % size, counts], axis=1)

    def previews(self, labels: Array, predicted: Array) -> Fields:
        """Where there is no class, both maps hold `n_classes`."""
        labels, predicted = (preview(m).astype(np.int64) for m in (labels, predicted))
        void = (labels == self.ignore_index) | (labels >= self.n_classes)
        kind = np.min_scalar_type(self.n_classes)
        return {
            PREVIEW + name: np.where(void, self.n_classes, view).astype(kind)
            for name, view in {"labels": labels, "predicted": predicted}.items()
        }

    @property
    def _keeps_ood_scores(self) -> bool:
        """Otherwise the sketch of certainty serves, should there be an OOD set."""
        return self.ood_labels or self.ood_criterion != "msp"

    def _sides(self, labels: Array, sample_id: Any) -> tuple[Array, Array]:
        """Which pixels have a class, and which are out of distribution."""
        kept = (
            np.full(labels.shape, True)
            if self.ignore_index is None
            else labels != self.ignore_index
        )
        outside = kept & (labels >= self.n_classes) & self.ood_labels
        inside = kept & ~outside
        refuse_outside(labels[inside], self.n_classes, sample_id)
        return inside, outside

    def _sampled(self, size: int, sample_id: Any, seed: int) -> Array | bool:
        if self.metric_subsampling_rate == 1:
            return True
        bits = mix(np.arange(size, dtype=np.uint64) ^ sample_seeds(np.array([sample_id]), seed))
        return bits < np.uint64(self.metric_subsampling_rate * 2.0**64)

    def _chunks(
        self, scores: Array, kind: str, counted: Array, sample_id: Any
    ) -> Iterator[tuple[Any, Array]]:
        """Validated scores with a column a class. Ignored pixels may hold anything, even NaN."""
        step = max(1, _CHUNK // int(np.prod(scores.shape[:-1])))
        for start in range(0, len(counted), step):
            part = slice(start, start + step)
            chunk = scores[..., part]
            if chunk.dtype.kind != "f":
                chunk = chunk.astype(np.float64)
            if kind == "probs" or not (np.isfinite(chunk.max()) and np.isfinite(chunk.min())):
                chunk = np.where(counted[part], chunk, chunk.dtype.type(1 / chunk.shape[-2]))
                inputs.refuse_bad_scores(chunk, kind, sample_id)
            yield part, two_columns(chunk.swapaxes(-1, -2), kind).swapaxes(-1, -2)


class _Sums:
    """What the measured pixels of one image add up to."""

    def __init__(self, options: Segmenter, kind: str, sample_id: Any, detecting: bool) -> None:
        self._options, self._id = options, sample_id
        spreads = () if kind == "predictions" else _SPREADS[: 4 if options.ensemble else 1]
        self._inside = ("nll", "brier", *spreads) if spreads else ()
        self._outside = spreads if detecting else ()
        names = [*self._inside, *(f"ood/{name}" for name in self._outside)]
        self._totals: dict[str, Any] = dict.fromkeys(names, 0.0)
        self._totals["bins"] = np.zeros((3, options.n_bins))
        self._ranked: dict[str, list[tuple[Array, Array]]] = defaultdict(list)
        for name in ("certainty", "ood") if self._outside else ("certainty",):
            self._ranked[name].append((np.empty(0, np.float32), np.empty(0, bool)))
        if "nll" in names:
            self._totals["impossible"] = 0

    def add(
        self, rows: Fields, given: Fields, classes: Array, inside: Array, outside: Array
    ) -> None:
        own: Any = slice(None) if inside.all() else inside
        for name in self._inside:
            self._totals[name] += rows[name][own].sum()
        if np.isinf(self._totals["nll"]):
            self._totals["impossible"] += np.isinf(rows["nll"][own]).sum()
        self._add_ranks(
            rows["confidence"][own], rows["certainty"][own], (rows["top"] != classes)[own]
        )
        if self._outside and (either := inside | outside).any():
            for name in self._outside:
                self._totals[f"ood/{name}"] += rows[name][outside].sum()
            given = {kind: np.moveaxis(chunk, -1, 0) for kind, chunk in given.items()}
            given["ids"] = np.broadcast_to(self._id, inside.shape)
            scores = criteria.ood_score(self._options.ood_criterion, given, rows)
            self._ranked["ood"].append((sketch.narrowed(scores[either]), outside[either]))

    def add_confidence(self, unit: Mapping[str, Any], classes: Array, inside: Array) -> None:
        confidence = unit["confidence"].ravel()[inside].astype(np.float64)
        if confidence.size:
            inputs.refuse_bad_scores(confidence[None], "probs", self._id)
        wrong = (unit["predictions"].ravel() != classes)[inside]
        self._add_ranks(confidence, pixels.log_odds(confidence), wrong)

    def _add_ranks(self, confidence: Array, certainty: Array, wrong: Array) -> None:
        n_bins = self._options.n_bins
        bins = bin_of(confidence, n_bins)
        for total, weights in zip(self._totals["bins"], (None, ~wrong, confidence), strict=True):
            total += np.bincount(bins, weights, n_bins)
        self._ranked["certainty"].append((sketch.narrowed(certainty), wrong))

    def fields(self) -> Fields:
        fields = {name: np.asarray(total) for name, total in self._totals.items()}
        for name, parts in self._ranked.items():
            fields |= sketch.sketch(name, *map(np.concatenate, zip(*parts, strict=True)))
        fields["measured"] = fields["certainty/counts"].sum(dtype=np.int64)
        if "ood" in self._ranked:
            fields["ood/measured"] = fields["ood/counts"][:, 1].sum(dtype=np.int64)
        return fields
