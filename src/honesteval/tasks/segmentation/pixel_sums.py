"""What the pixels of one image add up to, worked out on the device where its output is.

Nothing here waits for the device, but a user's own OOD criterion, which is given NumPy arrays.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from honesteval.core.arrays import to_numpy
from honesteval.core.labels import probability_slack
from honesteval.core.transfers import send, widest_float
from honesteval.metrics import pixels, sketching
from honesteval.metrics.pixels import Pixels
from honesteval.metrics.sketch import QUANTILES
from honesteval.tasks._common import criteria
from honesteval.tasks.segmentation import inputs
from honesteval.tasks.segmentation.inputs import IGNORED, OUTSIDE

Sums = dict[str, Tensor]

_SPREADS = ("entropy", "disagreement", "member_entropy", "mutual_information")
# Scores taken at once, which bounds the memory that a large volume needs.
_CHUNK_ON_CPU, _CHUNK_ON_DEVICE = 1 << 21, 1 << 24
_LOOKED_AT = 4096  # pixels that tell whether logits are probabilities
_RUN = 256  # confidences that are added one by one, which in float32 loses digits


@dataclass(frozen=True)
class Measuring:
    """How one image's scores are measured. `codes` are its labels, as `inputs` describes them."""

    kind: str
    n_bins: int
    criterion: criteria.Criterion | None  # None where no OOD scores are kept
    sample_id: Any

    def of_scores(self, scores: Tensor, codes: Tensor, chosen: Tensor | None) -> Sums:
        """For (C, pixels) or (members, C, pixels). Only the `chosen` pixels are measured, if given.

        Gives the `predicted` class of every pixel, and whether the scores are `suspect`: the host
        must then look at them, and refuse them with the reason.
        """
        tally = _Tally(self.n_bins)
        tops, suspect = [], []
        for given, own_codes in _chunks(scores, codes):
            chunk = pixels.two_classes(given, self.kind)
            if chosen is None:
                rows = self._measure(tally, chunk, given, own_codes)
            else:
                rows = pixels.predict_pixels(chunk, self.kind)
            tops.append(rows["top"].int())
            suspect.append(self._is_suspect(given, rows["largest"], own_codes != IGNORED))
        if chosen is not None:
            for given, own_codes in _chunks(scores.index_select(-1, chosen), codes[chosen]):
                self._measure(tally, pixels.two_classes(given, self.kind), given, own_codes)
        found = {"predicted": torch.cat(tops), "suspect": torch.stack(suspect).any().int()}
        if self.kind == "logits":
            found["like_probs"] = _look_like_probabilities(scores).int()
        return tally.sums() | found

    def _measure(self, tally: "_Tally", chunk: Tensor, given: Tensor, codes: Tensor) -> Pixels:
        classes, inside = codes.clamp(min=0).long(), codes >= 0
        rows = pixels.measure_pixels(chunk, self.kind, classes)
        spreads = [name for name in _SPREADS if name in rows]
        tally.add_sums({name: rows[name] for name in ("nll", "brier", *spreads)}, inside)
        tally.add("impossible", (rows["nll"].isposinf() & inside).count_nonzero())
        tally.add_confidence(rows["confidence"], rows["certainty"], rows["top"] != classes, inside)
        if self.criterion is not None:
            counted, outside = codes != IGNORED, codes == OUTSIDE
            tally.add_sums({f"ood/{name}": rows[name] for name in spreads}, outside)
            tally.add_ranks("ood", self._ood_score(chunk, given, rows, counted), counted, outside)
        return rows

    def _ood_score(self, chunk: Tensor, given: Tensor, rows: Pixels, counted: Tensor) -> Tensor:
        """Higher means outside."""
        if callable(self.criterion):
            is_counted = to_numpy(counted)
            values = np.zeros(len(is_counted))
            if is_counted.any():
                inputs.refuse_bad_scores(
                    to_numpy(given)[..., is_counted], self.kind, self.sample_id
                )
                scores = np.moveaxis(to_numpy(chunk)[..., is_counted], -1, 0)
                ids = np.broadcast_to(self.sample_id, len(scores))
                values[is_counted] = criteria.users_score(self.criterion, scores, ids)
            return send([values], chunk.device)[0]
        if self.criterion in ("logit", "energy"):
            return pixels.logit_score(chunk, self.criterion)
        return -rows["certainty"] if self.criterion == "msp" else rows[str(self.criterion)]

    def _is_suspect(self, given: Tensor, largest: Tensor, counted: Tensor) -> Tensor:
        """Ignored pixels may hold anything, even NaN."""
        is_bad = ~largest.isfinite()
        if self.kind == "probs":
            # Strict by a rounding error, since the host has the last word.
            breaks = (given.amin(dim=-2) < 0) | (given.amax(dim=-2) > 1.000999)
            if (width := given.shape[-2]) > 1:
                breaks |= (given.sum(dim=-2) - 1).abs() > probability_slack(width) - 1e-5
            is_bad |= breaks.any(dim=0) if breaks.ndim == 2 else breaks
        return (is_bad & counted).any()


def of_confidence(confidence: Tensor, wrong: Tensor, n_bins: int) -> Sums:
    """For the measured pixels of a label map that comes with the confidence in each."""
    tally = _Tally(n_bins)
    tally.add_confidence(confidence, pixels.log_odds(confidence), wrong, torch.ones_like(wrong))
    return tally.sums()


def _chunks(scores: Tensor, codes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """In single precision at least. An image without pixels is one empty chunk."""
    most = _CHUNK_ON_CPU if scores.is_cpu else _CHUNK_ON_DEVICE
    step = max(1, most // scores.shape[:-1].numel())
    dtype = torch.promote_types(scores.dtype, torch.float32)
    if not scores.is_floating_point():
        dtype = widest_float(scores.device)
    for chunk, own_codes in zip(scores.split(step, dim=-1), codes.split(step), strict=True):
        yield chunk.to(dtype), own_codes


def _look_like_probabilities(logits: Tensor) -> Tensor:
    """As `class_checks.look_like_probabilities`. Some pixels tell whether all add up to 1."""
    if logits.shape[-2] == 1:
        return ((logits >= 0) & (logits <= 1.001)).all()
    seen = logits[..., :: max(1, logits.shape[-1] // _LOOKED_AT)].float()
    return ((seen >= 0) & (seen <= 1.001)).all() & ((seen.sum(dim=-2) - 1).abs() < 0.01).all()


def confusion_matrix(codes: Tensor, predicted: Tensor, n_classes: int) -> Tensor:
    """(true, predicted), of the pixels that have a class."""
    rows = (codes + 1).clamp_(min=0).int()  # row 0 takes the other pixels
    counts = _count(rows.mul_(n_classes).add_(predicted).long(), (n_classes + 1) * n_classes)
    return counts[n_classes:].view(n_classes, n_classes)


def _count(cells: Tensor, size: int) -> Tensor:
    """`bincount` would wait for the device, to learn the size."""
    ones = torch.ones(1, dtype=torch.int32, device=cells.device).expand(len(cells))
    return ones.new_zeros(size).scatter_add_(0, cells, ones)


def _sum_by(cells: Tensor, values: Tensor, size: int) -> Tensor:
    if values.dtype == torch.float64:
        return values.new_zeros(size).scatter_add_(0, cells, values)
    runs = torch.arange(len(cells), device=cells.device) // _RUN
    sums = values.new_zeros((len(cells) // _RUN + 1) * size)
    return sums.scatter_add_(0, runs * size + cells, values).view(-1, size).sum(dim=0)


class _Tally:
    """Adds up the chunks of an image."""

    def __init__(self, n_bins: int) -> None:
        self._n_bins = n_bins
        self._totals: dict[str, list[Tensor]] = defaultdict(list)
        self._ranked: dict[str, list[tuple[Tensor, Tensor, Tensor]]] = defaultdict(list)

    def add(self, name: str, total: Tensor) -> None:
        self._totals[name].append(total)

    def add_sums(self, columns: Pixels, counted: Tensor) -> None:
        for name, values in columns.items():
            self.add(name, torch.where(counted, values, 0).sum())

    def add_ranks(self, name: str, scores: Tensor, counted: Tensor, events: Tensor) -> None:
        self._ranked[name].append((sketching.narrowed(scores), counted, events))

    def add_confidence(
        self, confidence: Tensor, certainty: Tensor, wrong: Tensor, counted: Tensor
    ) -> None:
        bins = pixels.bin_of(confidence, self._n_bins)
        # Two cells a bin, for the pixels that are right and wrong, after two for the uncounted.
        cells, size = ((2 * bins.short() + 2 + wrong) * counted).long(), 2 * self._n_bins + 2
        self.add("bin_counts", _count(cells, size)[2:].view(-1, 2))
        self.add("bin_confidence", _sum_by(cells, confidence, size)[2:].view(-1, 2))
        self.add_ranks("certainty", certainty, counted, wrong)

    def sums(self) -> Sums:
        sums = {name: torch.stack(parts).sum(dim=0) for name, parts in self._totals.items()}
        for name, parts in self._ranked.items():
            scores, counted, events = map(torch.cat, zip(*parts, strict=True))
            points, so_far = sketching.cells(scores, counted, events, QUANTILES[name])
            sums |= {f"{name}/points": points, f"{name}/so_far": so_far}
        return sums
