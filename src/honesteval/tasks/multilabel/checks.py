"""The checks of a multi-label model's predictions."""

from collections.abc import Sequence

import numpy as np

from honesteval.core.errors import listed
from honesteval.core.predictions.store import Predictions
from honesteval.core.score import Check
from honesteval.core.weights import Rows
from honesteval.metrics.label_ranking import label_areas
from honesteval.tasks._common.class_checks import misdeclared
from honesteval.tasks.multilabel.metrics import columns


def absent_labels(rows: Rows, names: Sequence[str]) -> list[Check]:
    targets = rows["targets"]
    targets = targets if rows.sample_weights is None else targets[rows.sample_weights > 0]
    has_positives, has_negatives = (targets == 1).any(axis=0), (targets == 0).any(axis=0)
    kinds = {
        "no positive, so mAP and macro AUROC leave them out, and they score 0 in macro F1": (
            ~has_positives & has_negatives
        ),
        "no negative, so macro AUROC leaves them out": has_positives & ~has_negatives,
        "no known cell, so every mean leaves them out": ~has_positives & ~has_negatives,
    }
    sentences = [
        f"{absent.sum():,} of {len(names):,} labels "
        f"({listed(names[at] for at in np.flatnonzero(absent).tolist())}) have {lack}."
        for lack, absent in kinds.items()
        if absent.any()
    ]
    message = " ".join([*sentences, "Add samples of them, or report the means as such."])
    return [Check("absent-classes", message)] if sentences else []


def no_better_than_chance(rows: Rows) -> list[Check]:
    if "scores" not in rows:
        return []
    areas = rows.observed.once(label_areas, columns)[1][0]
    defined = np.isfinite(areas)
    if not defined.any():
        return []
    positives, negatives = ((rows["targets"][:, defined] == side).sum(axis=0) for side in (1, 0))
    variances = (positives + negatives + 1) / (12 * positives * negatives)  # Mann and Whitney's
    area, error = areas[defined].mean(), np.sqrt(variances.sum()) / defined.sum()
    if area - 0.5 > min(max(3 * error, 0.05), 0.25):
        return []
    message = (
        f"macro AUROC is {area:.4f}, and chance gives 0.5. Check the checkpoint, the "
        "preprocessing, and that the labels are in the order of the model's outputs."
    )
    return [Check("no-better-than-baseline", message)]


def probabilities_as_logits(saved: Predictions) -> list[Check]:
    message = (
        "every output lies between 0 and 1, but they were declared as logits, so the sigmoid was "
        'taken twice and nearly every label is predicted. Set output="probs", or pass them as '
        "probs=."
    )
    check = Check("probabilities-as-logits", message)
    return misdeclared(saved, lambda logits: logits.min() >= 0 and logits.max() <= 1.001, check)
