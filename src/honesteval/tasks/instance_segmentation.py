"""One instance id a pixel or a point. docs/instances.md gives the saved fields."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Interval

from honesteval.core import batches
from honesteval.core import labels as checked
from honesteval.core.arrays import Array, Fields, ratio
from honesteval.core.errors import InputError, listed, sample_name, unknown
from honesteval.core.exhibits import Figure, Table
from honesteval.core.hashing import content_hash, label_hashes
from honesteval.core.labels import MAX_CLASSES
from honesteval.core.metric import Metric, Panel
from honesteval.core.result import Check, Scores
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Analysis, Given, Task
from honesteval.core.weights import Rows
from honesteval.metrics import confusion, instances
from honesteval.tasks.shared import class_checks, class_maps, dense, instance_maps, sets
from honesteval.tasks.shared import segmentation_review as review
from honesteval.tasks.shared.instance_metrics import UNEVEN, Matcher, value_names


@dataclass(frozen=True)
class InstanceSegmentation(Task):
    """With `n_classes`, the classes of instances are scored too. `primary` is the headline.

    `save` is what a run keeps of each sample: a `summary` of its overlaps, or both id `maps`.
    """

    name: ClassVar[str] = "instance_segmentation"
    target_key: ClassVar[str | None] = instance_maps.IDS
    roles: ClassVar[tuple[str, ...]] = ("shift",)

    _: KW_ONLY
    iou_threshold: Annotated[float, Interval(ge=0, lt=1)] = 0.5
    background: int | None = 0
    n_classes: Annotated[int, Interval(ge=1, le=MAX_CLASSES)] | None = None
    class_names: tuple[str, ...] | None = None
    absent_classes: confusion.AbsentClasses = "skip"
    primary: str = "ins/PQ"
    save: Literal["summary", "maps"] = "summary"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_classes is None and self.class_names:
            object.__setattr__(self, "n_classes", len(self.class_names))
        self._metrics(self.primary.split("/", 2)[2:])  # which values there are is not yet known

    @property
    def headline(self) -> str:
        return self.primary

    @property
    def _matcher(self) -> Matcher:
        names = checked.class_names(self.class_names, self.n_classes or 0)
        return Matcher(self.iou_threshold, self.background, names, self.absent_classes)

    def describe(self) -> dict[str, Any]:
        return {"classes": list(self._matcher.names) or None}

    def read(self, output: Any, target: Any, batch: batches.Batch) -> Fields:
        dense.release_freed_memory([output, batch.raw])
        raw, n, ends = batch.raw, len(batch.ids), batches.point_ends(batch.raw)
        if (
            isinstance(raw, Mapping)
            and instance_maps.IDS in raw
            and target is batches.split(raw)[1]
        ):
            target = {"class_map": raw.get("segment"), **raw}
        sides = (batches.required_target(target), output)
        return self._fields(
            batch.ids, *(instance_maps.each_sample(side, n, ends) for side in sides)
        )

    def adopt(self, given: Given) -> Fields:
        if given.kind != "predictions" or given.confidence is not None:
            raise InputError(
                "instances are scored from their ids alone.\nGive maps of ids as predictions."
            )
        sides = (given.targets, given.values)
        return self._fields(
            given.ids, *(instance_maps.each_sample(s, len(given.ids)) for s in sides)
        )

    def _fields(self, ids: Array, targets: list[Any], outputs: list[Any]) -> Fields:
        units = list(map(self._unit, ids, targets, outputs))
        for sample_id, unit in zip(ids, units, strict=True):
            if different := unit.keys() ^ units[0].keys():
                raise InputError(
                    f"{sample_name(sample_id)} and {sample_name(ids[0])} differ in whether they "
                    f"have {listed(sorted(different))}.\nGive the same fields for every sample."
                )
        return dense.stacked(units, uneven=units[0].keys() - {"label_hashes"})

    def _unit(self, sample_id: Any, target: dict[str, Any], output: dict[str, Any]) -> Fields:
        self._refuse_unscored_classes(target, output, sample_id)
        maps = [
            instance_maps.id_map(side[instance_maps.IDS], sample_id) for side in (target, output)
        ]
        dense.refuse_other_shape(maps[1], maps[0], sample_id)
        true, predicted = (
            instance_maps.attributes(side, ids, self.background, self.n_classes, sample_id)
            for side, ids in zip((target, output), maps, strict=True)
        )
        for name, values in predicted.items():
            if name not in true or (
                len(values) and len(true[name]) and values.shape[1:] != true[name].shape[1:]
            ):
                raise InputError(
                    f"the predicted {name} of {sample_name(sample_id)} have no target of their "
                    "name and width.\nGive the same values on both sides."
                )
        table = instances.overlaps(*maps)
        kept = {"overlaps": table}
        if self.save == "maps":
            kept = {
                "targets": class_maps.compact(maps[0]),
                "predictions": class_maps.compact(maps[1]),
            }
        labelled = np.uint64(content_hash(true) if true else 0) ^ label_hashes(maps[0][None])[0]
        return {
            **kept,
            **{f"true/{name}": values for name, values in true.items()},
            **{f"predicted/{name}": values for name, values in predicted.items()},
            **self._previews(table, *maps),
            "label_hashes": labelled,
        }

    def _refuse_unscored_classes(self, target: Any, output: Any, sample_id: Any) -> None:
        classed = all(side.keys() & {"classes", "class_map"} for side in (target, output))
        if classed and self.n_classes is None:
            raise InputError("the instances have classes.\nSet n_classes, or leave them out.")
        if self.n_classes is not None and not classed:
            raise InputError(
                f"n_classes is set, and the target or the prediction of {sample_name(sample_id)} "
                "has no classes.\nGive each side `classes` or a `class_map`; or unset n_classes "
                "and class_names."
            )

    def _previews(self, table: Array, true: Array, predicted: Array) -> Fields:
        """Instances are numbered from 1, and a predicted one takes the number of its match."""
        pairs = instances.Pairs.of(table, self.background)
        matched = pairs.matched(self.iou_threshold)
        numbers = 1 + pairs.n_true + np.arange(pairs.n_predicted)
        numbers[pairs.predicted[matched]] = 1 + pairs.true[matched]
        views = {"labels": (true, 1 + np.arange(pairs.n_true)), "predicted": (predicted, numbers)}
        previews = {}
        for side, (name, (ids, shown)) in enumerate(views.items()):
            view, known = dense.preview(ids), np.unique(table[:, side])
            lookup = np.zeros(len(known), dtype=np.int64)
            lookup[instances.is_instance(known, self.background)] = shown
            previews[dense.PREVIEW + name] = class_maps.compact(
                lookup[np.searchsorted(known, view)]
            )
        return previews

    def _metrics(self, values: Sequence[str]) -> list[Metric]:
        """The primary one first, since that ranks the slices."""
        metrics = {metric.key: metric for metric in self._matcher.metrics(values)}
        if self.primary not in metrics:
            raise unknown("primary metric", self.primary, metrics)
        return [metrics.pop(self.primary), *metrics.values()]

    def analyse(self, saved: Predictions, extras: Sequence[str], seed: int) -> Analysis:
        self.prepare((), extras)
        matcher = self._matcher

        def measure(fields: Fields) -> Fields:
            if any(name.startswith("true/") for name in fields):
                dense.refuse_changed(self, saved, ["background"], "")
            return dense.stacked(map(matcher.measure, dense.each_unit(fields)), UNEVEN)

        rows = dense.summaries(saved, TEST, measure)
        metrics = self._metrics(value_names(rows))
        shifted = sets.shift_panels(
            saved, lambda name: dense.summaries(saved, name, measure), metrics
        )
        return Analysis(
            panels=[Panel(rows, metrics, TEST), *shifted],
            exact=sets.severities(saved),
            confusion=review.confusion_of(rows, matcher.names) if matcher.names else None,
            checks=lambda: self._checks(rows),
            slice_checks=self._absent_classes,
            tables=lambda: self._tables(rows),
            figures=lambda scores: self._figures(saved, rows, scores),
            mistakes=lambda: review.worst_first(_per_sample(rows), "PQ"),
        )

    def _absent_classes(self, rows: Rows) -> list[Check]:
        if not (names := self._matcher.names):
            return []
        panoptic, (counts, iou) = self._matcher.panoptic_means, self._matcher.by_class(rows.whole)
        quality = instances.panoptic_quality(counts, iou)
        return class_checks.absent_classes(panoptic, counts, names, "macro PQ", lambda _: quality)

    def _checks(self, rows: Rows) -> list[Check]:
        names, means = self._matcher.names, self._matcher.matched_means
        if not names or not rows["matches"].any():
            return []
        return [
            *self._absent_classes(rows),
            *review.class_order(rows.take(rows["matches"] > 0), names),
            *class_checks.no_better_than_majority(means.counts(rows.whole), names),
        ]

    def _tables(self, rows: Rows) -> dict[str, Table]:
        tables: dict[str, Table] = {"per_sample": dict(_per_sample(rows))}
        if self.n_classes:
            counts, iou = self._matcher.by_class(rows.whole)
            qualities = {name: of(counts, iou)[0] for name, (of, _) in instances.QUALITIES.items()}
            tables["per_class"] = confusion.per_class_table(counts, self._matcher.names) | qualities
        return tables

    def _figures(self, saved: Predictions, rows: Rows, scores: Scores) -> list[Figure]:
        figures = review.worst_figure(saved, _per_sample(rows), "PQ")
        if self.n_classes:
            quality = instances.panoptic_quality(*self._matcher.by_class(rows.whole))[0]
            figures.append(review.class_bars("pq", "PQ", quality, self._matcher.names))
        return figures + sets.severity_figures(scores, [self.primary])


def _per_sample(rows: Rows) -> Fields:
    return {
        "id": rows["ids"],
        "TP": rows["matches"],
        "FP": rows["predicted"] - rows["matches"],
        "FN": rows["true"] - rows["matches"],
        "PQ": ratio(2 * rows["iou"], rows["true"] + rows["predicted"]),
        "ARI": np.where(rows["labelled"], rows["ari"], np.nan),
    }
