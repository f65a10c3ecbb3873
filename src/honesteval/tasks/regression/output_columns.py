"""Which column of predictions goes with which of several targets."""

import re

import numpy as np

from honesteval.core.doubts import doubt
from honesteval.core.errors import listed
from honesteval.sources.files.column_names import class_spellings
from honesteval.sources.files.prediction_file import PredictionFile, stacked

_SAMPLED_ROWS = 1000
_MOST_COMPARED = 200  # outputs; each is compared with each


def in_order_of_targets(
    file: PredictionFile, columns: dict[str, list[str]]
) -> dict[str, list[str]]:
    """`pred_b, pred_a` as `y_a, y_b` are. Columns without such names move with those that have."""
    targets, flags = file.roles["target"], file.flags
    # A list states an order. A pattern only gives the order that the file happens to have.
    is_listed = "*" not in f"{flags.target}{flags.pred}{flags.std}{flags.params}"
    orders = {
        role: _by_name(names, targets) or (None if is_listed else _by_words(names, targets))
        for role, names in columns.items()
    }
    first_role = next(iter(columns))
    ordered = {}
    for role, names in columns.items():
        order = orders[role] or orders[first_role] or []
        ordered[role] = [names[at] for at in order] if len(order) == len(names) else names
    names = columns[first_role]
    if not orders[first_role] and 1 < len(names) == len(targets):
        likelier = _by_words(names, targets) if is_listed else _by_error(file, names)
        if likelier and likelier != sorted(likelier):
            pairs = listed(f"{a} with {b}" for a, b in zip(targets, names, strict=True))
            message = (
                f"outputs were paired in order ({pairs}), though another pairing fits their "
                f"{'names' if is_listed else 'values'} better. List the columns of --target and "
                "--pred in the same order, or name them alike, as y_a and pred_a."
            )
            doubt("ambiguous-columns", message)
    return ordered


def _by_name(names: list[str], targets: list[str]) -> list[int] | None:
    for own in class_spellings(names) if len(names) > 1 else []:
        for wanted in class_spellings(targets):
            if sorted(own) == sorted(wanted):
                return [own.index(name) for name in wanted]
    return None


def _by_words(names: list[str], targets: list[str]) -> list[int] | None:
    """`pred_height_cm` goes with `height`: all that tells one of them apart is in the other."""
    if not 1 < len(names) == len(targets) <= _MOST_COMPARED:
        return None
    offered, order = _telling_words(names), []
    for wanted in _telling_words(targets):
        fits = [
            len(own & wanted) / len(own | wanted)
            if own & wanted and (own <= wanted or wanted <= own)
            else 0
            for own in offered
        ]
        if fits.count(max(fits)) > 1:
            return None
        order.append(fits.index(max(fits)))
    return order if len(set(order)) == len(order) else None


def _telling_words(names: list[str]) -> list[set[str]]:
    """The words of each name, without those that all have."""
    spaced = [re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold() for name in names]
    words = [set(re.findall(r"[^\W\d_]+|\d+", name)) for name in spaced]
    shared = set.intersection(*words)
    return [own - shared for own in words]


def _by_error(file: PredictionFile, names: list[str]) -> list[int] | None:
    """The pairing with the least squared error, if that is clearly less than in order."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    targets = file.arguments["targets"][:_SAMPLED_ROWS]
    values = stacked(file.source, names)[:_SAMPLED_ROWS]
    if targets.shape != values.shape or len(names) > _MOST_COMPARED:
        return None
    errors = cdist(targets.T, values.T, "sqeuclidean")
    if not np.isfinite(errors).all():
        return None
    rows, order = linear_sum_assignment(errors)
    return order.tolist() if errors[rows, order].sum() < 0.9 * np.trace(errors) else None
