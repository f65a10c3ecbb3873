"""Two classes: the positive one, and what a single score beside them means."""

from collections.abc import Sequence

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import listed, unknown
from honesteval.sources.class_names import candidates, whole_number
from honesteval.sources.files import prediction_file as usual
from honesteval.sources.files.column_names import class_in
from honesteval.sources.files.prediction_file import PredictionFile
from honesteval.tasks.classification.files.labels import Labels, occurring, side_of, two_sides
from honesteval.tasks.classification.files.score_columns import (
    Scores,
)


def positive_class(file: PredictionFile, names: Sequence[str]) -> int | None:
    given = file.flags.positive
    if given is None:
        return sides.index(1) if (sides := two_sides(names)) else None
    if len(match := candidates([given], names)[0]) == 1:
        return match[0]
    if given in ("0", "1") and all(whole_number(name) is None for name in names):
        return int(given)
    raise unknown("positive class", given, names)


def is_confidence(file: PredictionFile, scores: Scores, targets: Labels, guesses: Labels) -> bool:
    """Beside a predicted label, `score` may be its confidence or the positive class's."""
    column, values = scores.columns[0], scores.values
    flagged = file.flags.probs or file.flags.logits
    if flagged or values.ndim > 1 or class_in(column) != column or scores.kind != "probs":
        return False
    names = occurring(file, targets, guesses)
    if len(names) > 2:
        return True
    chosen, positive = guesses.indices(names, "Correct it.", -1), positive_class(file, names)
    ordered = [
        values[chosen == at].min(initial=1) >= values[chosen != at].max(initial=0) for at in (0, 1)
    ]
    if values.min() >= 0.5 and not any(ordered):
        return True
    if values.min() < 0.5 and (any(ordered) if positive is None else ordered[positive]):
        return False
    raise file.unclear(
        f"{column!r} could be the positive class's probability or the confidence in "
        f"{guesses.column!r}",
        f"Give --probs {column} or --confidence {column}",
    )


def read_one_score(
    file: PredictionFile, scores: Scores, targets: Labels, guesses: Labels | None
) -> tuple[list[str], Array]:
    column, values = scores.columns[0], scores.values
    names = occurring(file, targets, guesses)
    if len(names) != 2:
        raise file.unclear(
            f"{column!r} is one score, which needs two classes, and the labels have {len(names):,} "
            f"({listed(names)})",
            "Give --probs A,B,C with a column a class, or --pred and --confidence, or --classes",
        )
    flagged = file.flags.probs or file.flags.logits
    if not flagged and (vague := file.usual(usual.VAGUE_TARGETS, "--pred")):
        raise file.unclear(
            f"{column!r} could be the confidence in {vague!r}",
            f"Give --pred {vague} --confidence {column}, or --probs {column}",
        )
    scored = _scored_class(file, column, names)
    if scored is None and file.flags.classes:
        scored = 1
    if scored is None:
        raise file.unclear(
            f"{column!r} could be the score of {names[0]!r} or of {names[1]!r}",
            "Name its class with --positive",
        )
    if not two_sides(names):
        file.flags.positive = file.flags.positive or names[scored]
    file.notes.append(f"{column!r} is the score of class {names[scored]}")
    if scored == 1 or not (targets.numeric or file.flags.classes):
        return [names[1 - scored], names[scored]], values
    rest = np.zeros_like(values) if scores.kind == "logits" else np.maximum(1 - values, 0)
    return names, np.stack([values, rest], axis=1)


def _scored_class(file: PredictionFile, column: str, names: list[str]) -> int | None:
    """Which of two classes a lone score belongs to: by its name, else the positive one."""
    word = class_in(column)
    if named := next(filter(None, candidates([word, column], names)), []):
        return named[0] if len(named) == 1 else positive_class(file, names)
    if word == "0":  # beside words, it may be the negative class, or only the first output
        return None if file.flags.positive is None else positive_class(file, names)
    sides = two_sides(names)
    return sides.index(side_of(word)) if side_of(word) in sides else positive_class(file, names)
