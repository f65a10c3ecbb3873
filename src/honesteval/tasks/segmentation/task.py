"""The segmentation task. docs/segmentation.md gives the saved fields."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from annotated_types import Interval, MinLen

from honesteval.core import transfers
from honesteval.core.arrays import Array, Fields, to_numpy
from honesteval.core.batches import find, leaves, point_ends
from honesteval.core.checks import LATER_CHECKS
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, sample_name, warn
from honesteval.core.exhibits import Confusion, Figure, Table
from honesteval.core.metric import Metric, Panel
from honesteval.core.predictions.hashing import label_hashes
from honesteval.core.predictions.store import TEST, Predictions
from honesteval.core.reading import Batch
from honesteval.core.score import Check, Scores
from honesteval.core.sets import Sets
from honesteval.core.task import Given, Setup
from honesteval.core.weights import Rows
from honesteval.metrics.confusion import AbsentClasses, ClassMeans
from honesteval.tasks._common import criteria
from honesteval.tasks._common.class_task import TaskWithClassMeans
from honesteval.tasks._common.further_sets import (
    idle_without_ood,
    severity_figures,
    without_ood_keys,
)
from honesteval.tasks._common.titles import UNCERTAINTY_FAMILIES, UNCERTAINTY_WORDS
from honesteval.tasks._dense import dense
from honesteval.tasks._dense.class_counts import class_means, confusion_of
from honesteval.tasks._dense.exhibits import worst_figure
from honesteval.tasks._dense.label_maps import compact, whole_numbers
from honesteval.tasks.segmentation import case_exhibits, exhibits, inputs, pixel_metrics, structures
from honesteval.tasks.segmentation.cases import Cases
from honesteval.tasks.segmentation.checks import absent_classes, all_checks
from honesteval.tasks.segmentation.segmenter import KINDS, SKETCHES, Segmenter, Summary
from honesteval.tasks.segmentation.structures import SPACING, Surfaces

if TYPE_CHECKING:
    from honesteval.sources.files.prediction_file import PredictionFile

_RAW = ("targets", *KINDS, "confidence")
_UNEVEN = (*_RAW, *SKETCHES, "confusion", "surfaces", SPACING)
_SURFACE_OPTIONS = ("surface", "spacing", "tolerance")
_SUMMARY_OPTIONS = tuple(field.name for field in dataclasses.fields(Segmenter))

Length = Annotated[float, Interval(gt=0, lt=math.inf)]
Distance = Annotated[float, Interval(ge=0, lt=math.inf)]


@dataclass(frozen=True)
class Segmentation(TaskWithClassMeans):
    """Semantic segmentation of images, volumes or points: mIoU, Dice by case, and calibration.

    Args:
        n_classes: The number of the output's channels. One logit means two classes.
        class_names: A name for each class, in the order of the channels.
        absent_classes: What a class that is neither labelled nor predicted does to the means: it
            scores "zero", or they "skip" it.
        ignore_index: The label of pixels that count nowhere.
        output: Whether the model gives "logits" or "probs". Integers are taken for a label map.
        class_axis: Where the output has its classes: 1, as in (N, C, H, W), or -1, as in
            (N, T, C). By default images have them on axis 1, and for points their shapes tell.
        exclude_classes: Left out of the means, by index or by name. Their pixels still count
            against the other classes.
        n_bins: Of the calibration errors.
        metric_subsampling_rate: The share of pixels on which the metrics of scores are measured.
        ensemble: The output has members on axis 1, as `Ensemble` and `MCDropout` give it.
        ood_labels: Labels from `n_classes` up mark out-of-distribution pixels.
        ood_criterion: What tells such pixels; as for `Classification`.
        save: What a run keeps of each image: a "summary", also the label "maps", or the "logits".
        surface: Also measure HD95, ASSD, NSD and missed structures, case by case.
        spacing: The size of a voxel along each axis of the labels. By default each case's own, as
            a `spacing` in a dict batch or beside `labels` in a dict of targets; else 1.
        tolerance: Of NSD, in the units of `spacing`: one for all classes, or one a class.
        missed_distance: What HD95 and ASSD count as where only one of the two masks is empty. By
            default such a structure is left out of them.
        background: The class that is in no `case/` metric, by index or by name, or None. By
            default 0 with `surface`, and else none.

    Example:
        >>> labels, predicted = np.array([[[0, 0], [1, 1]]]), np.array([[[0, 1], [1, 1]]])
        >>> result = he.score(he.Segmentation(2), targets=labels, predictions=predicted)
        >>> round(result.metrics["seg/mIoU"].value, 2)
        0.58
    """

    name = "segmentation"
    roles = ("ood", "shift")
    families = {"seg/": "Segmentation", "case/": "Case by case", **UNCERTAINTY_FAMILIES}
    metric_words = {
        "seg/mIoU": "mean IoU",
        "seg/mAcc": "mean class accuracy",
        "case/Dice": "mean Dice over cases",
        "case/HD95": "HD95",
        "case/NSD": "NSD",
        "case/Missed": "share of missed structures",
        **UNCERTAINTY_WORDS,
    }
    table_order = {"per_class": "f1", "per_case": "Dice", "case_means": "Dice"}
    check_codes = ("missed-structures",)
    lenient_checks = (*LATER_CHECKS, *check_codes)
    target_kind = "map"
    ensemble_option = "ensemble"
    file_flags = ("probs", "logits", "classes")

    _: KW_ONLY
    absent_classes: AbsentClasses = "skip"
    ignore_index: int | None = 255
    output: Literal["logits", "probs"] = "logits"
    class_axis: Literal[1, -1] | None = None
    exclude_classes: tuple[int | str, ...] = ()
    n_bins: Annotated[int, Interval(ge=1, le=1000)] = 15
    metric_subsampling_rate: Annotated[float, Interval(gt=0, le=1)] = 1.0
    ensemble: bool = False
    ood_labels: bool = False
    ood_criterion: criteria.Criterion = "msp"
    save: Literal["summary", "maps", "logits"] = "summary"
    surface: bool = False
    spacing: Annotated[tuple[Length, ...], MinLen(2)] | None = None
    tolerance: Distance | tuple[Distance, ...] = 1.0
    missed_distance: Distance | None = None
    background: int | str | None = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        excluded = inputs.class_indices(self.exclude_classes, self.names)
        object.__setattr__(self, "exclude_classes", excluded)
        if len(self._means.left_out) == self.n_classes:
            raise InputError("every class is left out of the means.\nShorten exclude_classes.")
        if isinstance(self.tolerance, tuple) and len(self.tolerance) != self.n_classes:
            raise InputError(
                f"tolerance has {len(self.tolerance):,} entries for {self.n_classes:,} classes.\n"
                "Give one for all, or one a class, the background too."
            )
        if self.background not in ("auto", None):
            (index,) = inputs.class_indices([self.background], self.names)
            object.__setattr__(self, "background", index)
        if self.ood_criterion == "post_processing":
            raise InputError("segmentation has no post-processing.\nUse another ood_criterion.")
        for check in self._void_is_a_class():
            warn(check.message)  # now, before the model runs

    def _void_is_a_class(self) -> list[Check]:
        message = (
            f"class 255 of {self.n_classes:,} is ignored, since that is the default "
            "ignore_index. If it is a real class, set ignore_index to your void label or None."
        )
        is_class = self.ignore_index == 255 and self.n_classes > 255
        return [Check("ambiguous-classes", message)] if is_class else []

    @property
    def lead(self) -> Sequence[str]:
        if self.surface:
            return "case/Dice", "case/HD95", "case/NSD", "case/Missed"
        return "seg/mIoU", "seg/mAcc", "cal/ECE", "ood/AUROC"

    @property
    def output_kind(self) -> str:
        return self.output

    @property
    def _segmenter(self) -> Segmenter:
        return Segmenter(**{option: getattr(self, option) for option in _SUMMARY_OPTIONS})

    @property
    def _means(self) -> ClassMeans:
        left_out = {*self.exclude_classes, self.ignore_index}
        classes = tuple(c for c in range(self.n_classes) if c in left_out)
        return class_means(self.n_classes, self.absent_classes, classes)

    @property
    def _background(self) -> int | None:
        if isinstance(self.background, str):
            return 0 if self.surface else None
        return self.background

    @property
    def _surfaces(self) -> Surfaces:
        return Surfaces(
            self.n_classes, self.ignore_index, self._background, self.spacing, self.tolerance
        )

    @property
    def _cases(self) -> Cases:
        background = () if self._background is None else (self._background,)
        left_out = tuple(sorted({*self._means.left_out, *background}))
        return Cases(self.n_classes, left_out, self.spacing, self.tolerance, self.missed_distance)

    @classmethod
    def output_width(cls, options: Mapping[str, Any], setup: Setup) -> int | None:
        output, target = setup.try_model()
        ensemble, class_axis = bool(options.get("ensemble")), options.get("class_axis")
        return inputs.output_width(output, target, ensemble, class_axis)

    @staticmethod
    def read_file(file: "PredictionFile") -> None:
        from honesteval.tasks.segmentation.files import read  # imports pyarrow

        read(file)

    def idle_options(self, roles: Sequence[str]) -> Mapping[str, str]:
        idle = {} if self.ood_labels else dict(idle_without_ood(roles))
        if not self.surface:
            idle |= dict.fromkeys(("spacing", "tolerance", "missed_distance"), "without surface")
        return idle

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        criteria.refuse_unfit(self.ood_criterion, self.output, self.ensemble)
        if self.ood_labels and "ood" in roles:
            raise InputError(
                "ood_labels=True and an unnamed OOD set would both be reported as ood/, and the "
                "labels of an OOD set are ignored.\nEvaluate images with OOD labels as the test "
                "set or as a shifted one; or name the OOD set, as in ood={'photos': loader}."
            )
        self._metrics(["bins"], roles, extras)

    def fixed_options(self, saved: Predictions) -> Mapping[str, str]:
        kept = next(saved.shards(TEST))
        fixed: dict[str, str] = {}
        if "confusion" in kept:
            fixed |= dict.fromkeys(("ignore_index", "ood_labels", *_SURFACE_OPTIONS), "save=maps")
        if "surfaces" in kept:
            fixed["background"] = "save=maps"
        if "bins" in kept:
            fixed |= dict.fromkeys(_SUMMARY_OPTIONS, "save=logits")
        return fixed | dict.fromkeys(("n_classes", "output", "class_axis", "ensemble"), "")

    def read(self, output: Any, target: Any, batch: Batch) -> dict[str, list[Any]]:
        target, spacings = structures.labels_and_spacings(target)
        if spacings is None:
            spacings = self._spacing_in(batch)
        # An OOD set's labels are ignored, but label maps still give the size to resize to.
        has_maps = batch.labelled or any(leaf.ndim > 1 for leaf in leaves(target))
        as_labelled = dataclasses.replace(batch, role=TEST) if has_maps else batch
        outputs, targets = dense.batch_units(output, target, as_labelled, batch.prediction)
        if batch.raw is None:  # from an `Accumulator`, which has no offsets to show events
            _warn_of_single_points(target)
        kind = "predictions" if inputs.holds_integers(outputs[0]) else self.output
        return self._aligned(kind, outputs, targets, batch) | self._own_spacing(spacings, batch)

    def adopt(self, given: Given) -> dict[str, list[Any]]:
        labels, spacings = structures.labels_and_spacings(given.targets)
        _warn_of_single_points(labels)
        n = len(given.ids)
        targets = dense.by_unit(labels, n, "targets")
        outputs = dense.by_unit(given.values, n, "values")
        fields = self._aligned(given.kind, outputs, targets, given.batch)
        if given.confidence is not None:
            maps = dense.by_unit(given.confidence, n, "confidence")
            fields["confidence"] = list(
                map(inputs.confidence_map, maps, fields["targets"], given.ids)
            )
        return fields | self._own_spacing(spacings, given.batch)

    def _spacing_in(self, batch: Batch) -> Any:
        """Saved maps may be rescored with `surface`. Until then, the key may mean anything."""
        if not self.surface and self.save == "summary":
            return None
        spacings = find(batch.raw, [SPACING])
        if self.surface or spacings is None:
            return spacings
        try:
            return structures.each_spacing(spacings, batch)
        except InputError:
            return None

    def _own_spacing(self, spacings: Any, batch: Batch) -> dict[str, list[Any]]:
        if spacings is None or not batch.labelled:
            return {}
        return {SPACING: structures.each_spacing(spacings, batch)}

    def _aligned(
        self, kind: str, outputs: list[Any], targets: list[Any], batch: Batch
    ) -> dict[str, list[Any]]:
        """Each unit's labels, and its output with the classes first and still on its device."""
        labels: list[Array | None]
        if batch.labelled:
            targets = transfers.fetch_maps(targets)
            labels = [whole_numbers(t, i, "label") for t, i in zip(targets, batch.ids, strict=True)]
        else:
            labels = [inputs.size_giving_map(target) for target in targets]
        if kind != "predictions":
            cut = point_ends(batch.raw) is not None
            layout = inputs.ScoreLayout(self.n_classes, self.ensemble, self.class_axis, batch, cut)
            values = list(map(layout.classes_first, outputs, labels, batch.ids))
        elif batch.labelled and not self.ensemble:
            values = list(map(inputs.label_map, outputs, labels, batch.ids))
            if labels[0] is not None:
                structures.doubt_one_hot(labels[0], self.n_classes)
        else:
            raise InputError(
                f"the output for {sample_name(batch.ids[0])} is a label map, and OOD sets and "
                "ensembles need scores.\nGive logits or probabilities."
            )
        return {kind: values, "targets" if batch.labelled else "size_of": labels}

    def measure_on_device(self, fields: Mapping[str, Any], batch: Batch) -> Fields:
        """Images are summarised whatever is saved, so that bad input fails early."""
        units = dense.each_unit({"ids": batch.ids, **fields})
        with_maps = self.surface or self.save == "maps"
        summaries = self._segmenter.summarise(units, batch.seed, with_maps)
        return dense.stacked(map(self._kept, units, summaries), _UNEVEN)

    def _kept(self, unit: dict[str, Any], summary: Summary) -> Fields:
        """What is saved of an image."""
        kept = summary.scores
        if self.save == "logits":
            if (size_of := unit.get("size_of")) is not None:  # which is not saved beside it
                scores = transfers.as_tensor(unit[self.output])
                unit = {**unit, self.output: dense.resized(scores, size_of.shape, unit["ids"])}
            kept = {key: to_numpy(unit[key]) for key in _RAW if key in unit}
        if (labels := unit.get("targets")) is None:
            return kept
        if self.save == "summary":
            kept |= self._of_maps(unit, summary)
        else:
            if self.surface:  # only to refuse bad input now: `measure` works from the saved maps
                self._surfaces.checked_spacing(unit)
            kept["targets"] = compact(labels)
        if SPACING in unit:
            kept[SPACING] = unit[SPACING]
        if self.save == "maps":
            kept["predictions"] = compact(summary.predicted)
        hashed = {"label_hashes": label_hashes(labels[None])[0]}
        return kept | hashed | self._segmenter.previews(labels, summary.preview)

    def _of_maps(self, unit: dict[str, Any], summary: Summary) -> Fields:
        if not self.surface:
            return {"confusion": summary.confusion}
        surfaces = self._surfaces.measure(unit, summary.predicted, summary.confusion)
        return {"confusion": summary.confusion, "surfaces": surfaces}

    def measure(self, fields: Fields, sets: Sets) -> Fields:
        """A shard's rows, from the rawest that it holds."""
        saved = {key: column for key, column in fields.items() if key not in _RAW}
        if saved.keys() == fields.keys():
            return saved

        def summarise(unit: dict[str, Any]) -> Fields:
            (summary,) = self._segmenter.summarise([unit], sets.seed, self.surface)
            return summary.scores | (self._of_maps(unit, summary) if "targets" in unit else {})

        return saved | dense.stacked(map(summarise, dense.each_unit(fields)), _UNEVEN)

    def select_rows(self, rows: Rows, name: str, sets: Sets) -> Rows:
        has_labels = np.array([len(cells) > 0 for cells in rows["confusion"]])
        if not has_labels.any():
            raise InputError(
                f"no pixel of the {name} set has a class (ignore_index is "
                f"{self.ignore_index}).\nEvaluate on a split that has labels."
            )
        return rows.take(has_labels)

    def metrics(self, sets: Sets) -> list[Metric]:
        return self._metrics(sets.test, sets.names, sets.requested)

    def _metrics(self, columns: Any, names: Sequence[str], extras: Sequence[str]) -> list[Metric]:
        counted = [*pixel_metrics.count_metrics(self._means), self._cases.mean("Dice")]
        if self.surface:
            counted += self._cases.surface_metrics(have_own_spacing=SPACING in columns)
        scored = pixel_metrics.score_metrics(columns, self.n_bins, [])
        own = {metric.key for metric in counted + scored}
        others = without_ood_keys(extras, [*names, "ood"] if self.ood_labels else names)
        extras = [key for key in others if key not in own]
        return counted + self._noted(pixel_metrics.score_metrics(columns, self.n_bins, extras))

    def _noted(self, metrics: list[Metric], prefix: str = "") -> list[Metric]:
        rate = self.metric_subsampling_rate
        note = "Over all pixels." if rate == 1 else f"Over a seeded {100 * rate:g}% of the pixels."
        return [metric.under(prefix, note) for metric in metrics]

    def panels(self, sets: Sets) -> list[Panel]:
        metrics = self.metrics(sets)
        panels = [Panel(sets.test, metrics, TEST)]
        criterion = criteria.criterion_name(self.ood_criterion)
        of_detection = pixel_metrics.detection_metrics(sets.requested, criterion)
        for name, (both, outside) in sets.once(self._detections).items():
            of_outside = pixel_metrics.outside_metrics(outside)
            panels.append(Panel(both, self._noted(of_detection, f"{name}/")))
            panels.append(Panel(outside, self._noted(of_outside, f"{name}/")))
        if "entropy" in sets.test:
            metrics = metrics + self._noted([pixel_metrics.entropy("Entropy")])
        return panels + sets.under_shift(metrics)

    def _detections(self, sets: Sets) -> dict[str, tuple[Rows, Rows]]:
        """By prefix: rows with pixels of both kinds, and the rows that hold those outside."""
        found = {}
        for name in [TEST, *sets.named("shift")] if self.ood_labels else ():
            if "ood/scores" in (rows := sets.all_rows(name)):
                found["ood" if name == TEST else f"{name}/ood"] = rows, rows
        for name in sets.named("ood"):
            outside = sets.all_rows(name)
            found[name] = pixel_metrics.against(sets.all_rows(TEST), outside), outside
        return found

    def checks(self, sets: Sets) -> list[Check]:
        found = all_checks(sets.test, self._means, self.names, self.ignore_index)
        for name in (TEST, *sets.named("shift")):
            where = "" if name == TEST else f"in the {name} set, "
            for check in self._cases.missed_structures(sets.rows(name), self.names):
                found.append(Check(check.code, where + check.message))
            is_unlike = (SPACING in sets.rows(name)) != (SPACING in sets.test)
            if is_unlike and self.surface and self.spacing is None:
                message = (
                    f"only one of the test set and the {name} set has a spacing, so the other's "
                    "distances are in voxels. Give the batches of both their spacing."
                )
                found.append(Check("ambiguous-target", message))
        return found

    def slice_checks(self, rows: Rows) -> list[Check]:
        return absent_classes(rows, self._means, self.names)

    def warnings(self, sets: Sets) -> list[Check]:
        if self.ood_criterion != "energy" or not sets.once(self._detections):
            return self._void_is_a_class()
        scores = np.concatenate(sets.test["ood/scores"])
        return self._void_is_a_class() + criteria.void_energy(self.ood_criterion, scores)

    def pairing_notices(self, first: Rows, second: Rows) -> list[str]:
        if not (self.surface and self.spacing is None and SPACING in first and SPACING in second):
            return []
        ours, theirs = (np.concatenate(rows[SPACING]) for rows in (first, second))
        if ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-3, atol=0):
            return []
        return ["The runs give the cases different spacings, so their distances do not compare."]

    def confusion(self, sets: Sets) -> Confusion:
        return confusion_of(sets.test, self.names)

    def tables(self, sets: Sets) -> dict[str, Table]:
        return {
            "per_class": exhibits.per_class(sets.test, self._means, self.names, sets.seed),
            "per_sample": dict(sets.once(self._per_sample)),
            "case_means": case_exhibits.case_means(sets.test, self._cases, self.names, sets.seed),
            "per_case": case_exhibits.per_case(sets.test, self._cases, self.names),
        }

    def _per_sample(self, sets: Sets) -> Fields:
        return exhibits.per_sample(sets.test, self._means)

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        detections = {name: both for name, (both, _) in sets.once(self._detections).items()}
        return [
            exhibits.iou_figure(sets.test, self._means, self.names),
            *case_exhibits.spread_figure(sets.test, self._cases, self.names),
            *worst_figure(sets.predictions, sets.once(self._per_sample), "mIoU", self.n_classes),
            *exhibits.score_figures(sets.test, detections),
            *severity_figures(scores, ["seg/mIoU", "cal/ECE"]),
        ]

    def sample_table(self, sets: Sets) -> Table:
        table = sets.once(self._per_sample)
        return {**table, "loss": 1 - table["mIoU"]}


def _warn_of_single_points(targets: Any) -> None:
    if getattr(targets, "ndim", 0) == 1 and targets.dtype != object:
        doubt(
            "ungrouped-samples",
            "each label was given as a sample of its own, so intervals would resample single "
            "points and be far too narrow. Give a list with an array for each image or event.",
        )
