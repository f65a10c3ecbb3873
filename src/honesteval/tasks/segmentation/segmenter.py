"""From a batch's labels and outputs to the small summaries that all its metrics are made of.

The host checks the labels and sends them to where the outputs are, `pixel_sums` reduces each image
there, and the host fetches the sums of the whole batch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from honesteval.core import transfers
from honesteval.core.arrays import Array, Fields, count_cells, to_numpy
from honesteval.core.predictions.hashing import mix, sample_seeds
from honesteval.core.predictions.store import PREVIEW
from honesteval.metrics import sketch
from honesteval.tasks._common import criteria
from honesteval.tasks._dense import dense
from honesteval.tasks._dense.label_maps import compact, refuse_outside
from honesteval.tasks._dense.previews import preview
from honesteval.tasks.segmentation import inputs
from honesteval.tasks.segmentation.inputs import IGNORED, OUTSIDE

KINDS = ("logits", "probs", "predictions")
SKETCHES = tuple(f"{name}/{part}" for name in sketch.QUANTILES for part in ("scores", "counts"))
Unit = Mapping[str, Any]  # an image's fields. Without `targets`, all of it is OOD.
_NONE = np.empty(0)


class Summary(NamedTuple):
    """Of one image. An image without labels has only its `scores`."""

    scores: Fields  # empty for a label map without confidence
    confusion: Array = _NONE  # its cells that are not 0: true class, predicted class, count
    preview: Array = _NONE  # of the predicted map
    predicted: Array = _NONE  # the whole map, if it was asked for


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

    def summarise(self, units: Sequence[Unit], seed: int, with_maps: bool) -> list[Summary]:
        kind = next(kind for kind in KINDS if kind in units[0])
        if kind == "predictions" and not transfers.is_on_device(units[0][kind]):
            return [self._of_label_map(unit, seed) for unit in units]
        if kind != "predictions":
            criteria.refuse_unfit(self.ood_criterion, kind, self.ensemble)
        device = self._device_for(units[0][kind])
        units = [{**unit, kind: transfers.as_tensor(unit[kind]).to(device)} for unit in units]
        codes = [self._codes(unit, kind) for unit in units]
        chosen: list[Any] = [None] * len(units)
        if self.metric_subsampling_rate < 1 and kind != "predictions":
            masks = map(self._is_chosen, codes, units, [seed] * len(units))
            chosen = transfers.send([np.flatnonzero(mask) for mask in masks], device)
        sums = [
            self._reduce(unit, kind, own_codes, own_chosen, with_maps)
            for unit, own_codes, own_chosen in zip(
                units, transfers.send(codes, device), chosen, strict=True
            )
        ]
        return [
            self._summary(unit, kind, own_codes, own_sums)
            for unit, own_codes, own_sums in zip(units, codes, transfers.fetch(sums), strict=True)
        ]

    def previews(self, labels: Array, predicted: Array) -> Fields:
        """From the labels and a summary's preview. Where there is no class, both hold n_classes."""
        labels, predicted = preview(labels).astype(np.int64), predicted.astype(np.int64)
        void = (labels == self.ignore_index) | (labels >= self.n_classes)
        kind = np.min_scalar_type(self.n_classes)
        return {
            PREVIEW + name: np.where(void, self.n_classes, view).astype(kind)
            for name, view in {"labels": labels, "predicted": predicted}.items()
        }

    def _device_for(self, output: Any) -> Any:
        """Its own, but in float32 confident members that disagree would tie."""
        import torch

        device = output.device if transfers.is_on_device(output) else torch.device("cpu")
        is_narrow = transfers.widest_float(device) != torch.float64
        return torch.device("cpu") if self.ensemble and is_narrow else device

    def _shape(self, unit: Unit, kind: str) -> tuple[int, ...]:
        """The size at which an image is measured."""
        giving = unit.get("targets", unit.get("size_of"))
        return tuple(unit[kind].shape[1 + self.ensemble :] if giving is None else giving.shape)

    def _codes(self, unit: Unit, kind: str) -> Array:
        """Flat, with each pixel's class, or `IGNORED`, or `OUTSIDE`."""
        dtype = np.int16 if self.n_classes < 1 << 15 else np.int32
        if "targets" not in unit:
            return np.full(self._shape(unit, kind), OUTSIDE, dtype).ravel()
        labels = compact(unit["targets"]).ravel()
        kept = np.full(len(labels), True)
        if self.ignore_index is not None:
            kept = labels != self.ignore_index
        outside = kept & (labels >= self.n_classes) & self.ood_labels
        refuse_outside(labels[kept & ~outside], self.n_classes, unit["ids"])
        codes = labels.astype(dtype)
        codes[~kept], codes[outside] = IGNORED, OUTSIDE
        return codes

    def _is_chosen(self, codes: Array, unit: Unit, seed: int) -> Array:
        """The pixels on which the metrics of scores are measured."""
        if self.metric_subsampling_rate == 1:
            return codes != IGNORED
        own_seed = sample_seeds(np.array([unit["ids"]]), seed)
        bits = mix(np.arange(len(codes), dtype=np.uint64) ^ own_seed)
        return (codes != IGNORED) & (bits < np.uint64(self.metric_subsampling_rate * 2.0**64))

    def _of_label_map(self, unit: Unit, seed: int) -> Summary:
        """One that is on the host. Counting it needs no torch, which takes seconds to import."""
        predicted = to_numpy(unit["predictions"])
        codes, scores = self._codes(unit, "predictions"), {}
        if "confidence" in unit:
            from honesteval.tasks.segmentation.pixel_sums import of_confidence

            measured = self._is_chosen(codes, unit, seed) & (codes >= 0)
            confidence = unit["confidence"].ravel()[measured].astype(np.float64)
            if confidence.size:
                inputs.refuse_bad_scores(confidence[None], "probs", unit["ids"])
            wrong = predicted.ravel()[measured] != codes[measured]
            sums = of_confidence(
                transfers.as_tensor(confidence), transfers.as_tensor(wrong), self.n_bins
            )
            scores = _score_fields(transfers.fetch([sums])[0])
        confusion = self._confusion(codes, predicted, unit["ids"])
        return Summary(scores, confusion, preview(predicted), predicted)

    def _confusion(self, codes: Array, predicted: Array, sample_id: Any) -> Array:
        inside, size = codes >= 0, self.n_classes
        predicted = predicted.ravel()[inside]
        refuse_outside(predicted, size, sample_id, "prediction")
        cells, counts = count_cells(codes[inside].astype(np.int64) * size + predicted, size**2)
        return np.stack([cells // size, cells % size, counts], axis=1)

    def _scores(self, unit: Unit, kind: str) -> Any:
        """A tensor of ([members], C, pixels)."""
        scores = dense.resized(unit[kind], self._shape(unit, kind), unit["ids"])
        return scores.flatten(1 + self.ensemble)

    def _reduce(
        self, unit: Unit, kind: str, codes: Any, chosen: Any, with_map: bool
    ) -> dict[str, Any]:
        """Tensors that are still on the device."""
        from honesteval.tasks.segmentation import pixel_sums

        if kind == "predictions":
            predicted = unit[kind].flatten().long()
            is_stray = (predicted < 0) | (predicted >= self.n_classes)
            sums = {"suspect": (is_stray & (codes >= 0)).any().int()}
        else:
            # Otherwise the sketch of certainty serves, should there be an OOD set.
            detects = "targets" not in unit or self.ood_labels or self.ood_criterion != "msp"
            criterion = self.ood_criterion if detects else None
            measuring = pixel_sums.Measuring(kind, self.n_bins, criterion, unit["ids"])
            sums = measuring.of_scores(self._scores(unit, kind), codes, chosen)
            predicted = sums.pop("predicted")
        if "targets" not in unit:
            return sums
        if with_map or self.n_classes**2 > len(codes):  # then the map is the smaller of the two
            return sums | {"predicted": predicted.view(unit["targets"].shape)}
        predicted = predicted.clamp(0, self.n_classes - 1).int()
        return sums | {
            "confusion": pixel_sums.confusion_matrix(codes, predicted, self.n_classes),
            "preview": preview(predicted.view(unit["targets"].shape)),
        }

    def _summary(self, unit: Unit, kind: str, codes: Array, sums: Fields) -> Summary:
        if sums.pop("suspect"):
            self._refuse_bad_output(unit, kind, codes)
        of_map = {key: sums.pop(key) for key in sums.keys() & {"predicted", "confusion", "preview"}}
        scores = {} if kind == "predictions" else _score_fields(sums)
        if (predicted := of_map.get("predicted")) is not None:
            confusion = self._confusion(codes, predicted, unit["ids"])
            return Summary(scores, confusion, preview(predicted), predicted)
        if (matrix := of_map.get("confusion")) is not None:
            cells = np.nonzero(matrix)
            return Summary(scores, np.stack([*cells, matrix[cells]], axis=1), of_map["preview"])
        return Summary(scores)

    def _refuse_bad_output(self, unit: Unit, kind: str, codes: Array) -> None:
        if kind == "predictions":
            predicted = to_numpy(unit[kind]).ravel()[codes >= 0]
            refuse_outside(predicted, self.n_classes, unit["ids"], "prediction")
        else:
            scores = to_numpy(self._scores(unit, kind))[..., codes != IGNORED]
            inputs.refuse_bad_scores(scores, kind, unit["ids"])


def _score_fields(sums: Fields) -> Fields:
    """The sums of an image's scores, as they are saved."""
    counts, confidence = sums.pop("bin_counts"), sums.pop("bin_confidence").astype(np.float64)
    fields = {"bins": np.stack([counts.sum(axis=1), counts[:, 0], confidence.sum(axis=1)])}
    for name in sketch.QUANTILES:
        if f"{name}/points" in sums:
            fields |= sketch.from_cells(
                name, sums.pop(f"{name}/points"), sums.pop(f"{name}/so_far")
            )
    fields["measured"] = fields["certainty/counts"].sum(dtype=np.int64)
    if "ood/counts" in fields:
        fields["ood/measured"] = fields["ood/counts"][:, 1].sum(dtype=np.int64)
    if "nll" in sums:
        fields["like_probs"] = np.array(bool(sums.pop("like_probs", False)))
        fields["impossible"] = sums.pop("impossible").astype(np.int64)
    return fields | {name: total.astype(np.float64) for name, total in sums.items()}
