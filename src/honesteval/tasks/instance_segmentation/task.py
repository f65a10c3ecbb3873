"""The instance segmentation task. docs/instances.md gives the saved fields."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from annotated_types import Interval

from honesteval.core import batches
from honesteval.core import labels as checked
from honesteval.core.arrays import Array, Fields, ratio
from honesteval.core.checks import LATER_CHECKS
from honesteval.core.errors import InputError, listed, sample_name, unknown
from honesteval.core.exhibits import Confusion, Figure, Table
from honesteval.core.metric import Metric
from honesteval.core.predictions.hashing import content_hash, label_hashes
from honesteval.core.predictions.store import PREVIEW, TEST, Predictions
from honesteval.core.reading import Batch
from honesteval.core.score import Check, Scores
from honesteval.core.sets import Sets
from honesteval.core.task import Given, Setup, Task
from honesteval.core.weights import Rows
from honesteval.metrics import instances
from honesteval.metrics.confusion import AbsentClasses
from honesteval.tasks._common import class_checks, memory
from honesteval.tasks._common.class_tables import class_intervals, per_class_table
from honesteval.tasks._common.class_task import ClassCount, with_classes
from honesteval.tasks._common.further_sets import severity_figures
from honesteval.tasks._dense import dense
from honesteval.tasks._dense.class_counts import class_order, confusion_of
from honesteval.tasks._dense.exhibits import class_bars, worst_figure
from honesteval.tasks._dense.label_maps import compact
from honesteval.tasks._dense.previews import preview
from honesteval.tasks.instance_segmentation import instance_maps
from honesteval.tasks.instance_segmentation.metrics import UNEVEN, Matcher, value_names

if TYPE_CHECKING:
    from honesteval.sources.files.prediction_file import PredictionFile

Units = dict[str, list[dict[str, Any]]]  # each sample's instances, as `instance_maps` reads them


@dataclass(frozen=True)
class InstanceSegmentation(Task):
    """Instance or panoptic segmentation, from maps of instance ids: PQ, F1 and the Rand index.

    Args:
        iou_threshold: Instances match one to one at an IoU above this.
        background: The id that is no instance. Negative ids never are.
        n_classes: With it, the classes of the instances are scored too.
        class_names: A name for each class.
        absent_classes: What a class that is neither labelled nor predicted does to macro means: it
            scores "zero", or they "skip" it.
        primary: The metric that comes first, ranks the slices and selects checkpoints.
        save: What a run keeps of each sample: a "summary" of its overlaps, or both id "maps".

    Example:
        >>> true, predicted = np.array([[[1, 1], [2, 2]]]), np.array([[[7, 7], [0, 0]]])
        >>> result = he.score(he.InstanceSegmentation(), targets=true, predictions=predicted)
        >>> result.metrics["ins/Recall"].value
        0.5
    """

    name = "instance_segmentation"
    roles = ("shift",)
    families = {"ins/": "Instances"}
    metric_words = {"ins/PQ": "panoptic quality"}
    table_order = {"per_class": "f1"}
    lenient_checks = LATER_CHECKS
    target_kind = "map"
    target_keys = (instance_maps.IDS,)
    file_flags = ("probs", "logits", "classes")

    _: KW_ONLY
    iou_threshold: Annotated[float, Interval(ge=0, lt=1)] = 0.5
    background: int | None = 0
    n_classes: ClassCount | None = None
    class_names: tuple[str, ...] | None = None
    absent_classes: AbsentClasses = "skip"
    primary: str = "ins/PQ"
    save: Literal["summary", "maps"] = "summary"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_classes is None and self.class_names:
            object.__setattr__(self, "n_classes", len(self.class_names))
        self._metrics(self.primary.split("/", 2)[2:])  # which values there are is not yet known

    @property
    def lead(self) -> Sequence[str]:
        return tuple(dict.fromkeys([self.primary, "ins/PQ", "ins/SQ", "ins/RQ"]))

    @property
    def _matcher(self) -> Matcher:
        names = checked.class_names(self.class_names, self.n_classes or 0)
        return Matcher(self.iou_threshold, self.background, names, self.absent_classes)

    def describe(self) -> dict[str, Any]:
        return {"classes": list(self._matcher.names) or None}

    @classmethod
    def complete_options(cls, options: Mapping[str, Any], setup: Setup) -> dict[str, Any]:
        return with_classes(options, setup, width=None)

    @staticmethod
    def read_file(file: "PredictionFile") -> None:
        from honesteval.tasks.instance_segmentation.files import read  # imports pyarrow

        read(file)

    def idle_options(self, roles: Sequence[str]) -> Mapping[str, str]:
        return {} if self.n_classes else {"absent_classes": "without classes"}

    def fixed_options(self, saved: Predictions) -> Mapping[str, str]:
        # Classes and values were saved for the ids that counted as instances.
        by_instance = any(name.startswith("true/") for name in next(saved.shards(TEST)))
        return dict.fromkeys(["n_classes", "background"] if by_instance else ["n_classes"], "")

    def read(self, output: Any, target: Any, batch: Batch) -> Units:
        memory.release_if_large([output, batch.raw])
        raw, n, ends = batch.raw, len(batch.ids), batches.point_ends(batch.raw)
        if _is_whole_batch_meant(target, batch):
            target = {"class_map": raw.get("segment"), **raw}
        return {
            "targets": instance_maps.each_sample(batches.required_target(target), n, ends),
            "outputs": instance_maps.each_sample(output, n, ends),
        }

    def adopt(self, given: Given) -> Units:
        if given.kind != "predictions" or given.confidence is not None:
            raise InputError(
                "instances are scored from their ids alone.\nGive maps of ids as predictions."
            )
        return self.read(given.values, given.targets, given.batch)

    def measure_on_device(self, fields: Mapping[str, Any], batch: Batch) -> Fields:
        ids = batch.ids
        units = list(map(self._unit, ids, fields["targets"], fields["outputs"]))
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
                "targets": compact(maps[0]),
                "predictions": compact(maps[1]),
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
            view, known = preview(ids), np.unique(table[:, side])
            lookup = np.zeros(len(known), dtype=np.int64)
            lookup[instances.is_instance(known, self.background)] = shown
            previews[PREVIEW + name] = compact(lookup[np.searchsorted(known, view)])
        return previews

    def _metrics(self, values: Sequence[str]) -> list[Metric]:
        """The primary one first, since that ranks the slices."""
        metrics = {metric.key: metric for metric in self._matcher.metrics(values)}
        if self.primary not in metrics:
            raise unknown("primary metric", self.primary, metrics)
        return [metrics.pop(self.primary), *metrics.values()]

    def measure(self, fields: Fields, sets: Sets) -> Fields:
        return dense.stacked(map(self._matcher.measure, dense.each_unit(fields)), UNEVEN)

    def metrics(self, sets: Sets) -> list[Metric]:
        return self._metrics(value_names(sets.test))

    def checks(self, sets: Sets) -> list[Check]:
        rows, names, means = sets.test, self._matcher.names, self._matcher.matched_means
        if not names or not rows["matches"].any():
            return []
        return [
            *self.slice_checks(rows),
            *class_order(rows.take(rows["matches"] > 0), names),
            *class_checks.no_better_than_majority(means.counts(rows.observed), names),
        ]

    def slice_checks(self, rows: Rows) -> list[Check]:
        if not (names := self._matcher.names):
            return []
        counts, iou = self._matcher.by_class(rows.observed)
        quality, means = instances.panoptic_quality(counts, iou), self._matcher.panoptic_means
        return class_checks.absent_classes(means, counts, names, "macro PQ", lambda _: quality)

    def confusion(self, sets: Sets) -> Confusion | None:
        return confusion_of(sets.test, self._matcher.names) if self.n_classes else None

    def tables(self, sets: Sets) -> dict[str, Table]:
        rows, matcher = sets.test, self._matcher
        tables: dict[str, Table] = {"per_sample": dict(_per_sample(rows))}
        if self.n_classes:
            counts, iou = matcher.by_class(rows.observed)
            qualities = {name: of(counts, iou)[0] for name, (of, _) in instances.QUALITIES.items()}
            per_class = per_class_table(rows, matcher.panoptic_means, matcher.names)
            ends = class_intervals(rows, matcher.panoptic_means, sets.seed)
            tables["per_class"] = per_class | qualities | ends
        return tables

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        figures = worst_figure(sets.predictions, _per_sample(sets.test), "PQ")
        if self.n_classes:
            quality = instances.panoptic_quality(*self._matcher.by_class(sets.test.observed))[0]
            figures.append(class_bars("pq", "PQ", quality, self._matcher.names))
        return figures + severity_figures(scores, [self.primary])

    def sample_table(self, sets: Sets) -> Table:
        table = _per_sample(sets.test)
        return {**table, "loss": 1 - table["PQ"]}


def _is_whole_batch_meant(target: Any, batch: Batch) -> bool:
    """A dict batch holds classes and values beside its instances, and they belong to the target."""
    raw = batch.raw
    if not isinstance(raw, Mapping) or instance_maps.IDS not in raw:
        return False
    was_picked = batch.reading.choices.get("target") is not None  # and not returned by a `step`
    return target is (raw[instance_maps.IDS] if was_picked else batches.split(raw)[1])


def _per_sample(rows: Rows) -> Fields:
    return {
        "id": rows["ids"],
        "TP": rows["matches"],
        "FP": rows["predicted"] - rows["matches"],
        "FN": rows["true"] - rows["matches"],
        "PQ": ratio(2 * rows["iou"], rows["true"] + rows["predicted"]),
        "ARI": np.where(rows["labelled"], rows["ari"], np.nan),
    }
