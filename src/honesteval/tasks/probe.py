"""A linear classifier on frozen features, by sample or by point.

Saved fields, for the `train`, `calibration` and test sets: `features` (N, D) and `targets` (N,);
by point, a (points, D) and a (points,) array for each sample.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Interval, MinLen

from honesteval.core import batches
from honesteval.core import labels as checked
from honesteval.core.arrays import Array, Fields, ragged, refuse, to_numpy
from honesteval.core.batches import Batch, Step
from honesteval.core.errors import InputError, sample_name, warn
from honesteval.core.hashing import mix, sample_seeds
from honesteval.core.store import Predictions
from honesteval.core.task import Analysis, Given, Task
from honesteval.metrics import confusion
from honesteval.tasks.shared import dense, linear_probe
from honesteval.tasks.shared.features import captured

_FEATURE_KEYS = (
    *("features", "feat", "embeddings", "embedding", "image_embeds"),
    *("pooler_output", "last_hidden_state"),
)
_ROLES = ("train", "calibration")
_C = Annotated[float, Interval(gt=0, le=1e12)]


@dataclass(frozen=True)
class Probe(Task):
    """Fitted on the `train` set, with the C of `grid` that is best on `calibration`.

    The features are the output of `layer`, or else of the model. Labels with more than one value a
    sample make it a probe by point, on at most `max_points` of each.
    """

    name: ClassVar[str] = "probe"
    roles: ClassVar[tuple[str, ...]] = _ROLES

    n_classes: Annotated[int, Interval(ge=2, le=checked.MAX_CLASSES)]
    _: KW_ONLY
    layer: str | None = None
    grid: Annotated[tuple[_C, ...], MinLen(1)] = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
    pooling: Literal["mean", "first", "flatten"] = "mean"
    feature_axis: Literal[1, -1] | None = None  # by default -1 of (N, T, D) and 1 of (N, D, H, W)
    max_points: Annotated[int, Ge(1)] | None = None
    class_names: tuple[str, ...] | None = None
    absent_classes: confusion.AbsentClasses = "zero"
    ignore_index: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checked.class_names(self.class_names, self.n_classes)

    @property
    def headline(self) -> str:
        return "probe/mF1"

    @property
    def names(self) -> Sequence[str]:
        return checked.class_names(self.class_names, self.n_classes)

    def describe(self) -> dict[str, Any]:
        ignored = [] if self.ignore_index is None else [self.ignore_index]
        return {"classes": list(self.names), "ignored_labels": ignored}

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        super().prepare(roles, extras)
        if missing := [role for role in _ROLES if role not in roles]:
            raise InputError(
                f"a probe needs three sets, and has no {' and no '.join(missing)} set.\nGive "
                "`train` to fit it on and `calibration` to choose its regularisation on."
            )

    def predict(self, model: Any, batch: Batch, step: Step) -> Fields:
        if self.layer is None:
            return super().predict(model, batch, step)
        with captured(model, [self.layer]) as calls:
            _, target = step(model, batch.raw)
        if len(calls[self.layer]) > 1:
            raise InputError(
                f"layer {self.layer!r} ran {len(calls[self.layer]):,} times for one batch, so its "
                "features are ambiguous.\nName a layer that runs once."
            )
        return self.read(calls[self.layer][0], target, batch)

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        n, ends = len(batch.ids), batches.point_ends(batch.raw)
        features = to_numpy(batches.main_output(output, _FEATURE_KEYS))
        labels = to_numpy(batches.required_target(target))
        if n == 1 and features.ndim == 1:  # the model squeezed a batch of one
            features = features[None]
        if features.ndim < 2 or features.dtype.kind not in "biuf":
            raise InputError(
                f"the features are {features.dtype} of shape {features.shape}.\n"
                "Give numbers, with the samples or the points on the first axis."
            )
        features = np.moveaxis(features, self.feature_axis or (1 if features.ndim > 3 else -1), -1)
        by_point = labels.size != n if ends is None else labels.size == ends[-1]
        by_event = ends is not None and len(features) == ends[-1]
        units = dense.by_unit(features, n, "features", ends if by_event else None)
        finite = np.array([np.isfinite(unit).all() for unit in units])
        refuse(
            ~finite,
            batch.ids,
            lambda row, sample: (
                f"the features of {sample} hold NaN or inf.\nCheck that input and the weights."
            ),
        )
        if by_point:
            return self._points(units, dense.by_unit(labels, n, "labels", ends), batch)
        if features.ndim == 3 and self.pooling != "flatten":
            units = _without_padding(units, batch)
        return {
            "features": self._pooled(units, batch.ids),
            "targets": checked.class_labels(labels, batch.ids, self.n_classes, self.ignore_index),
        }

    def _pooled(self, units: list[Array], ids: Array) -> Array:
        places = [unit.reshape(-1, unit.shape[-1]) for unit in units]
        sizes = np.array([len(unit) for unit in places])
        refuse(
            (sizes == 0) | ((sizes != sizes[0]) & (self.pooling == "flatten")),
            ids,
            lambda row, sample: (
                f"{sample} has {sizes[row]:,} points, which pooling={self.pooling} cannot take.\n"
                "Leave out samples without points; to flatten, all need the same number."
            ),
        )
        if self.pooling == "mean" and sizes.max() > 1:
            return np.stack([unit.mean(axis=0, dtype=np.float64) for unit in places])
        return np.stack([unit.ravel() if self.pooling == "flatten" else unit[0] for unit in places])

    def _points(self, units: list[Array], labels: list[Array], batch: Batch) -> Fields:
        features, targets = [], []
        seeds = sample_seeds(batch.ids, batch.seed)
        for unit, own, sample_id, seed in zip(units, labels, batch.ids, seeds, strict=True):
            if np.squeeze(unit[..., 0]).shape != np.squeeze(own).shape:
                raise InputError(
                    f"{sample_name(sample_id)} has features for {unit.shape[:-1]} points and "
                    f"labels of shape {own.shape}.\nGive one class index a sample (not one-hot) or "
                    "a point; resize the features to the labels, or set feature_axis."
                )
            own = own.ravel()
            if own.size:
                names = np.broadcast_to(sample_id, own.shape)
                own = checked.class_labels(own, names, self.n_classes, self.ignore_index)
            kept = np.flatnonzero(own != self.ignore_index)
            if self.max_points is not None:
                kept = np.sort(kept[mix(mix(kept) ^ seed).argsort()[: self.max_points]])
            features.append(unit.reshape(-1, unit.shape[-1])[kept])
            targets.append(own[kept].astype(np.int64))
        return {"features": ragged(features), "targets": ragged(targets)}

    def adopt(self, given: Given) -> Fields:
        raise InputError(
            "a probe needs three sets, and score takes one.\nGive Evaluator.run loaders of the "
            "features, with torch.nn.Identity() as the model."
        )

    def analyse(self, saved: Predictions, extras: Sequence[str], seed: int) -> Analysis:
        self.prepare(list(saved.sets), extras)
        fixed = ("layer", "pooling", "feature_axis", "max_points", "ignore_index", "n_classes")
        dense.refuse_changed(self, saved, fixed, "")
        left_out = () if self.ignore_index is None else (self.ignore_index,)
        return linear_probe.analysis(
            saved, self.grid, self.names, self.absent_classes, left_out, seed
        )


def _without_padding(units: list[Array], batch: Batch) -> list[Array]:
    mask = batches.find(batch.raw, ["attention_mask"])
    if mask is None or (real := to_numpy(mask) != 0).all():
        return units
    if real.shape != (len(units), len(units[0])):
        warn(
            f"the attention mask has shape {real.shape} and the features {len(units[0]):,} places, "
            "so padding is pooled too. Use a batch size of 1, or pool inside the model."
        )
        return units
    return [unit[own] for unit, own in zip(units, real, strict=True)]
