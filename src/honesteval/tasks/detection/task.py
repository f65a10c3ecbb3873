"""The detection task. docs/detection.md gives the saved fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from annotated_types import Ge, MinLen

from honesteval.core.arrays import Fields
from honesteval.core.errors import InputError, unknown
from honesteval.core.exhibits import Figure, Table
from honesteval.core.metric import Metric
from honesteval.core.reading import Batch
from honesteval.core.score import Check, Scores
from honesteval.core.sets import Sets
from honesteval.core.task import Setup, Task
from honesteval.core.weights import Rows
from honesteval.tasks._common.further_sets import severity_figures
from honesteval.tasks.detection import checks, exhibits, inputs
from honesteval.tasks.detection.boxes import BoxFormat
from honesteval.tasks.detection.matching import ALL
from honesteval.tasks.detection.metrics import EVERY_THRESHOLD, CocoMetrics

if TYPE_CHECKING:
    from honesteval.sources.files.prediction_file import PredictionFile

_OF_CLASS = "det/AP/"


@dataclass(frozen=True, kw_only=True)
class Detection(Task):
    """Object detection with boxes or masks: COCO's twelve figures, equal to pycocotools'.

    The model gives a dict for each image, as torchvision's do: `boxes`, `labels`, `scores`, and
    `masks` for those. A target has the same but for scores, and perhaps `iscrowd` and `area`.

    Args:
        class_names: A name for each label from 0, or a dict from label to name.
        iou_type: Whether boxes ("bbox") or masks ("segm") are matched.
        box_format: "xyxy", "xywh" or "cxcywh", in pixels. This is never guessed.
        max_detections: How many detections of a class count in an image. Each gives a recall, and
            the largest holds for all other figures.

    Example:
        >>> true = {"boxes": [[0, 0, 10, 10], [20, 20, 40, 40]], "labels": [1, 2]}
        >>> found = {"boxes": [[0, 0, 10, 9]], "labels": [1], "scores": [0.9]}
        >>> result = he.score(he.Detection(), targets=[true], predictions=[found])
        >>> result.metrics["det/AP50"].value
        0.5
    """

    name = "detection"
    roles = ("shift",)
    lead = ("det/AP", "det/AP50", "det/AP75")
    families = {"det/": "Detection"}
    table_order = {"per_class": "AP"}
    check_codes = ("box-format", "label-shift", "detection-cap")
    target_kind = "objects"
    rescorable = ("class_names", "max_detections")
    file_flags = ()

    class_names: tuple[str, ...] | dict[int, str] | None = None
    iou_type: Literal["bbox", "segm"] = "bbox"
    box_format: BoxFormat = "xyxy"
    max_detections: Annotated[tuple[Annotated[int, Ge(1)], ...], MinLen(1)] = (1, 10, 100)

    @property
    def _names(self) -> dict[int, str]:
        names = self.class_names or ()
        return dict(sorted(names.items()) if isinstance(names, dict) else enumerate(names))

    @property
    def _coco(self) -> CocoMetrics:
        shape = "box" if self.iou_type == "bbox" else "mask"
        return CocoMetrics(sorted(set(self.max_detections)), shape)

    @property
    def _format_read(self) -> BoxFormat | None:
        """None where masks are read, and no boxes."""
        return self.box_format if self.iou_type == "bbox" else None

    def describe(self) -> dict[str, Any]:
        return {"classes": list(self._names.values()) or None}

    @classmethod
    def complete_options(cls, options: Mapping[str, Any], setup: Setup) -> dict[str, Any]:
        return {"class_names": setup.class_names, **options}

    @staticmethod
    def read_file(file: "PredictionFile") -> None:
        from honesteval.tasks.detection.files import read

        read(file)

    def idle_options(self, roles: Sequence[str]) -> Mapping[str, str]:
        return {"box_format": "on masks"} if self.iou_type == "segm" else {}

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        self._metrics(extras)

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        n = len(batch.ids)
        outputs = inputs.by_image(output, n, "detections")
        targets = inputs.by_image(inputs.target_of(target, batch), n, "targets")
        return inputs.saved_fields(outputs, targets, batch, self._format_read)

    def metrics(self, sets: Sets) -> list[Metric]:
        return self._metrics(sets.requested)

    def _metrics(self, requested: Sequence[str]) -> list[Metric]:
        metrics = {metric.key: metric for metric in self._coco.twelve()}
        labels = {f"{_OF_CLASS}{name}": label for label, name in self._names.items()}
        for key in (key for key in requested if key not in metrics):
            number = key.removeprefix(_OF_CLASS)
            if key not in labels and not (key.startswith(_OF_CLASS) and number.isdecimal()):
                raise unknown("metric of detection", key, labels or [f"{_OF_CLASS}LABEL"])
            if list(self._names.values()).count(number) > 1:
                raise InputError(f"several classes are called {number!r}.\nAsk for one by label.")
            label = labels[key] if key in labels else int(number)
            metrics[key] = self._coco.ap(key, ALL, EVERY_THRESHOLD, only=label)
        return list(metrics.values())

    def checks(self, sets: Sets) -> list[Check]:
        return checks.all_checks(sets.test, self._coco, self._names, self._format_read)

    def slice_checks(self, rows: Rows) -> list[Check]:
        return checks.absent_classes(rows, self._names)

    def tables(self, sets: Sets) -> dict[str, Table]:
        return {
            "per_class": exhibits.per_class(sets.test, self._coco, self._names),
            "errors": exhibits.error_table(sets.test, self._coco.cap),
        }

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        return [
            *exhibits.figures(sets.test, self._coco, self._names),
            *severity_figures(scores, ["det/AP", "det/AP50"]),
        ]

    def sample_table(self, sets: Sets) -> Table:
        return exhibits.per_image(sets.test, self._coco.cap)
