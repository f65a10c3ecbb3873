"""One class a pixel, a voxel or a point. docs/segmentation.md gives the saved fields."""

import dataclasses
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Interval

from honesteval.core import labels as checked
from honesteval.core.arrays import Array, Fields, to_numpy
from honesteval.core.batches import Batch, leaves, point_ends, split
from honesteval.core.errors import InputError, sample_name, warn
from honesteval.core.hashing import label_hashes
from honesteval.core.labels import MAX_CLASSES
from honesteval.core.metric import Metric, Panel
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Analysis, Given, Task
from honesteval.core.weights import Rows
from honesteval.metrics.confusion import AbsentClasses, ClassMeans
from honesteval.tasks.shared import class_maps, criteria, dense, pixel_metrics, sets
from honesteval.tasks.shared import segmentation_review as review
from honesteval.tasks.shared.segmenter import KINDS, SKETCHES, Segmenter

_RAW = ("targets", *KINDS, "confidence")
_UNEVEN = (*_RAW, *SKETCHES, "confusion")
_SUMMARY_OPTIONS = tuple(field.name for field in dataclasses.fields(Segmenter))


@dataclass(frozen=True)
class Segmentation(Task):
    """`exclude_classes` are left out of the means; their pixels still count against the others.

    `save` is what a run keeps of each image: a `summary`, also the label `maps`, or the `logits`.
    """

    name: ClassVar[str] = "segmentation"
    roles: ClassVar[tuple[str, ...]] = ("ood", "shift")
    class_axis: ClassVar[int | None] = 1

    n_classes: Annotated[int, Interval(ge=1, le=MAX_CLASSES)]
    _: KW_ONLY
    class_names: tuple[str, ...] | None = None
    output: Literal["logits", "probs"] = "logits"
    ignore_index: int | None = 255
    absent_classes: AbsentClasses = "skip"
    exclude_classes: tuple[int | str, ...] = ()
    n_bins: Annotated[int, Interval(ge=1, le=1000)] = 15
    metric_subsampling_rate: Annotated[float, Interval(gt=0, le=1)] = 1.0
    ensemble: bool = False
    ood_labels: bool = False
    ood_criterion: criteria.Criterion = "msp"
    save: Literal["summary", "maps", "logits"] = "summary"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "n_classes", max(self.n_classes, 2))
        excluded = class_maps.class_indices(self.exclude_classes, self.names)
        object.__setattr__(self, "exclude_classes", excluded)
        if len(self._means.left_out) == self.n_classes:
            raise InputError("every class is left out of the means.\nShorten exclude_classes.")
        if self.ood_criterion == "post_processing":
            raise InputError("segmentation has no post-processing.\nUse another ood_criterion.")
        if self.ignore_index == 255 < self.n_classes:
            warn(
                f"class 255 of {self.n_classes:,} is ignored, since that is the default "
                "ignore_index. If it is a real class, set ignore_index to your void label or None."
            )

    @property
    def headline(self) -> str:
        return "seg/mIoU"

    @property
    def names(self) -> Sequence[str]:
        return checked.class_names(self.class_names, self.n_classes)

    @property
    def _segmenter(self) -> Segmenter:
        return Segmenter(*(getattr(self, option) for option in _SUMMARY_OPTIONS))

    @property
    def _means(self) -> ClassMeans:
        left_out = {*self.exclude_classes, self.ignore_index}
        classes = tuple(c for c in range(self.n_classes) if c in left_out)
        return pixel_metrics.class_means(self.n_classes, self.absent_classes, classes)

    def describe(self) -> dict[str, Any]:
        ignored = [] if self.ignore_index is None else [self.ignore_index]
        return {"classes": list(self.names), "ignored_labels": ignored}

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        if not isinstance(split(batch.raw)[0], list):  # else the outputs are a list of images too
            class_maps.warn_of_finer_output(output)
        # An OOD set's labels are ignored, but label maps still give the size to resize to.
        sized = batch.labelled or any(leaf.ndim > 1 for leaf in leaves(target))
        role = TEST if sized else batch.role
        outputs, targets = dense.batch_units(output, target, dataclasses.replace(batch, role=role))
        kind = "predictions" if class_maps.holds_integers(outputs[0]) else self.output
        given = Given(batch.ids, targets, kind, outputs, seed=batch.seed)
        return self._fields(given, point_ends(batch.raw) is not None, batch.labelled)

    def adopt(self, given: Given) -> Fields:
        if getattr(given.targets, "ndim", 0) == 1 and given.targets.dtype != object:
            warn(
                "each label was given as a sample of its own, so intervals would resample single "
                "points and be far too narrow. Give a list with an array for each image or event."
            )
        parts = {name: getattr(given, name) for name in ("targets", "values", "confidence")}
        units: dict[str, Any] = {
            name: dense.by_unit(part, len(given.ids), name)
            for name, part in parts.items()
            if part is not None
        }
        return self._fields(dataclasses.replace(given, **units), cut=False, labelled=True)

    def _fields(self, given: Given, cut: bool, labelled: bool) -> Fields:
        points_first = class_maps.point_major(given.values, self.n_classes, self.ensemble, cut)
        units = (self._unit(given, row, points_first, labelled) for row in range(len(given.ids)))
        return dense.stacked((self._kept(unit, given.seed) for unit in units), _UNEVEN)

    def _unit(
        self, given: Given, row: int, points_first: bool | None, labelled: bool
    ) -> dict[str, Any]:
        """One image's raw fields, aligned."""
        sample_id, values, labels = given.ids[row], given.values[row], given.targets[row]
        unit = {"ids": sample_id}
        if labelled:
            labels = unit["targets"] = class_maps.whole_numbers(labels, sample_id, "label")
        elif labels is not None:
            labels = dense.without_unit_axes(to_numpy(labels), 2) if np.ndim(labels) > 1 else None
        if given.kind != "predictions":
            layout = (self.n_classes, self.ensemble, points_first, sample_id)
            values = class_maps.class_first(values, labels, *layout)
            if not labelled and labels is not None:
                values = dense.resized(values, labels.shape, sample_id)
            return {**unit, given.kind: values}
        if not labelled or self.ensemble:
            raise InputError(
                f"the output for {sample_name(sample_id)} is a label map, and OOD sets and "
                "ensembles need scores.\nGive logits or probabilities."
            )
        unit["predictions"] = class_maps.label_map(values, labels, sample_id)
        if given.confidence is not None:
            confidence = np.atleast_1d(to_numpy(given.confidence[row]))
            unit["confidence"] = dense.without_unit_axes(confidence, labels.ndim)
            dense.refuse_other_shape(unit["confidence"], labels, sample_id, "confidence")
        return unit

    def _kept(self, unit: dict[str, Any], seed: int) -> Fields:
        """What is saved of it. It is summarised in any case, so that bad input fails early."""
        kept, predicted = self._segmenter.summarise(unit, seed)
        if self.save == "logits":
            kept = {key: to_numpy(unit[key]) for key in _RAW if key in unit}
        if (labels := unit.get("targets")) is None:
            return kept
        confusion = self._segmenter.confusion(labels, predicted, unit["ids"])
        if self.save == "summary":
            kept["confusion"] = confusion
        else:
            kept["targets"] = class_maps.compact(labels)
        if self.save == "maps":
            kept["predictions"] = class_maps.compact(predicted)
        hashed = {"label_hashes": label_hashes(labels[None])[0]}
        return kept | hashed | self._segmenter.previews(labels, predicted)

    def _summaries(self, saved: Predictions, seed: int, fields: Fields) -> Fields:
        """A shard's rows, from the rawest that it holds."""
        summary = {key: column for key, column in fields.items() if key not in _RAW}
        if "bins" in fields or "confusion" in fields:
            options = _SUMMARY_OPTIONS if "bins" in fields else ("ignore_index", "ood_labels")
            remedy = "save=logits" if "bins" in fields else "save=maps"
            dense.refuse_changed(self, saved, options, remedy)
        if summary.keys() == fields.keys():
            return summary

        def summarise(unit: dict[str, Any]) -> Fields:
            made, predicted = self._segmenter.summarise(unit, seed)
            if "targets" in unit:
                made["confusion"] = self._segmenter.confusion(
                    unit["targets"], predicted, unit["ids"]
                )
            return made

        return summary | dense.stacked(map(summarise, dense.each_unit(fields)), _UNEVEN)

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        criteria.refuse_unfit(self.ood_criterion, self.output, self.ensemble)
        if self.ood_labels and "ood" in roles:
            raise InputError(
                "ood_labels=True and an unnamed OOD set would both be reported as ood/, and the "
                "labels of an OOD set are ignored.\nEvaluate images with OOD labels as the test "
                "set or as a shifted one; or name the OOD set, as in ood={'photos': loader}."
            )
        self._metrics(["bins"], roles, extras)

    def _metrics(self, columns: Any, sets_given: Any, extras: Sequence[str]) -> list[Metric]:
        counted = pixel_metrics.count_metrics(self._means)
        scored = pixel_metrics.score_metrics(columns, self.n_bins, [])
        own = {metric.key for metric in counted + scored}
        others = sets.besides_ood(extras, [*sets_given, *["ood"] * self.ood_labels])
        extras = [key for key in others if key not in own]
        return counted + self._noted(pixel_metrics.score_metrics(columns, self.n_bins, extras))

    def _noted(self, metrics: list[Metric], prefix: str = "") -> list[Metric]:
        rate = self.metric_subsampling_rate
        note = "Over all pixels." if rate == 1 else f"Over a seeded {100 * rate:g}% of the pixels."
        return [metric.under(prefix, note) for metric in metrics]

    def analyse(self, saved: Predictions, extras: Sequence[str], seed: int) -> Analysis:
        summarise = partial(self._summaries, saved, seed)
        names = [TEST, *saved.named("shift"), *saved.named("ood")]
        tables = {name: dense.summaries(saved, name, summarise) for name in names}

        def labelled(name: str) -> Rows:
            kept: Array = np.array([len(cells) > 0 for cells in tables[name]["confusion"]])
            if not kept.any():
                raise InputError(
                    f"no pixel of the {name} set has a class (ignore_index is "
                    f"{self.ignore_index}).\nEvaluate on a split that has labels."
                )
            return tables[name].take(kept)

        rows = labelled(TEST)
        metrics = self._metrics(rows, saved.sets, extras)
        entropy = self._noted([pixel_metrics.entropy("Entropy")] if "entropy" in rows else [])
        detections, panels = self._detections(tables, extras)
        scored = detections and self.ood_criterion == "energy"
        ood_scores = np.concatenate(rows["ood/scores"]) if scored else None
        return Analysis(
            panels=[
                Panel(rows, metrics, TEST),
                *panels,
                *sets.shift_panels(saved, labelled, metrics + entropy),
            ],
            exact=sets.severities(saved),
            confusion=review.confusion_of(rows, self.names),
            checks=lambda: review.checks(rows, self._means, self.names, self.ignore_index),
            slice_checks=lambda part: review.absent_classes(part, self._means, self.names),
            warnings=criteria.void_energy(self.ood_criterion, ood_scores),
            tables=lambda: review.tables(rows, self._means, self.names),
            figures=lambda scores: [
                *review.count_figures(saved, rows, self._means, self.names),
                *review.score_figures(rows, detections),
                *sets.severity_figures(scores, ["seg/mIoU", "cal/ECE"]),
            ],
            mistakes=lambda: review.worst_first(review.per_sample(rows, self._means), "mIoU"),
        )

    def _detections(
        self, tables: dict[str, Rows], extras: Sequence[str]
    ) -> tuple[dict[str, Rows], list[Panel]]:
        """Each contest between pixels inside and outside the distribution, and their panels."""
        detections, panels = {}, []
        criterion = criteria.criterion_name(self.ood_criterion)
        contest = pixel_metrics.detection_metrics(extras, criterion)
        for name, rows in tables.items():
            if name.partition("/")[0] == "ood":
                both = pixel_metrics.against(tables[TEST], rows)
            elif self.ood_labels and "ood/scores" in rows:
                name, both = "ood" if name == TEST else f"{name}/ood", rows
            else:
                continue
            detections[name] = both
            panels.append(Panel(both, self._noted(contest, f"{name}/")))
            panels.append(Panel(rows, self._noted(pixel_metrics.outside_metrics(rows), f"{name}/")))
        return detections, panels
