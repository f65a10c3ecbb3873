"""The checks of a segmentation."""

from collections.abc import Sequence

from honesteval.core.score import Check
from honesteval.core.weights import Rows
from honesteval.metrics import confusion
from honesteval.metrics.confusion import ClassMeans
from honesteval.tasks._common import class_checks
from honesteval.tasks._dense.class_counts import class_order


def absent_classes(rows: Rows, means: ClassMeans, names: Sequence[str]) -> list[Check]:
    counts = means.counts(rows.observed)
    return class_checks.absent_classes(means, counts, names, "mIoU", confusion.iou)


def all_checks(
    rows: Rows, means: ClassMeans, names: Sequence[str], ignore_index: int | None
) -> list[Check]:
    counts = means.counts(rows.observed)
    found = absent_classes(rows, means, names) + class_order(rows, names)
    if counts.labelled.shape[1] == 2 and not counts.labelled[0, 1] and ignore_index == 255:
        message = (
            f"no pixel is labelled {names[1]!r}. If the masks hold 0 and 255, the foreground was "
            "left out as ignore_index, and missing it costs nothing: divide them by 255."
        )
        found.append(Check("absent-classes", message))
    found += class_checks.no_better_than_majority(counts, names)
    if "like_probs" in rows and rows["like_probs"].all():
        found.append(class_checks.PROBABILITIES_AS_LOGITS)
    return found
