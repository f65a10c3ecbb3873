"""Where a classifier's file could have been read in another way, the run gets a check."""

import re
import shlex
from collections.abc import Sequence

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import listed
from honesteval.sources.class_names import folded, whole_number
from honesteval.sources.files.cells import is_zero_padded, same_numbers
from honesteval.sources.files.column_names import class_in
from honesteval.sources.files.prediction_file import PredictionFile
from honesteval.tasks.classification.files.labels import Labels
from honesteval.tasks.classification.files.score_columns import Scores

# In standard deviations of a column: how much higher it is for its own class than for the others.
_SMALL_RISE, _LARGE_RISE = 0.2, 0.8
_FEW_ROWS, _SAMPLED_ROWS = 20, 10_000
# Around a label: a full stop, quotes, Markdown, HTML tags and a terminal's colours.
_MARKUP = re.compile(r"""\.$|^["'`]|["'`]$|^\*\*|\*\*$|</?[a-z]+>|\x1b\[[\d;]*m""")
_LIST_OF_LABELS = re.compile(r"\[.*[, ].*\]|((O|[BIES]-\S+) )+(O|[BIES]-\S+)")


def doubt_spellings(columns: Sequence[Labels], names: list[str], are_scored: bool) -> None:
    """With `are_scored`, each class has a column, which shows that it is a class of its own."""
    if columns[0].are_declared:
        return
    if lists := [name for name in names if _LIST_OF_LABELS.fullmatch(name) and not are_scored]:
        message = (
            f"the label {lists[0]!r:.60} looks like a list, and counts as one class. For tokens, "
            "save a row for each; if it is a class, name all with --classes."
        )
        doubt("ambiguous-classes", message)
    if not are_scored and (stray := _stray_word(columns)):
        message = f"{stray} counts as a class among numbers. If it is one, name all with --classes."
        doubt("ambiguous-classes", message)
    if not are_scored and (pair := _alike(names)):
        message = (
            f"{pair[0]!r} and {pair[1]!r} count as two classes. If they are one, spell it alike; "
            "if they are two, name all with --classes."
        )
        doubt("ambiguous-classes", message)
    written = [labels.source.spellings(labels.column) for labels in columns]
    # Labels of 1 beside predictions of 1.0 are usual; a mix within a column or 042 for 42 is not.
    groups = [group for texts in written for group in same_numbers(texts)]
    across = same_numbers([text for texts in written for text in texts])
    groups += [group for group in across if any(map(is_zero_padded, group))]
    if merged := [group for group in groups if len(set(group) & set(names)) < 2]:
        message = (
            f"{merged[0][0]!r} and {merged[0][1]!r} count as one class. Name the classes with "
            "--classes: with both spellings, if they are two."
        )
        doubt("ambiguous-classes", message)


def _stray_word(columns: Sequence[Labels]) -> str | None:
    """A rare word among labels that are numbers, as `#DIV/0!` is. Codes such as V45 come often."""
    for labels in columns:
        words = [at for at, name in enumerate(labels.found) if whole_number(name) is None]
        if len(words) != 1 or len(labels.found) < 3:
            continue
        word, rows = labels.found[words[0]], np.flatnonzero(labels.codes == words[0])
        is_in_all = len(columns) > 1 and all(word in other.found for other in columns)
        is_rare = len(rows) <= max(1, len(labels.codes) // 100)
        if is_rare and not is_in_all and word in labels.classes:
            return f"{word!r:.60} in {labels.source.where(int(rows[0]))}"
    return None


def _alike(names: list[str]) -> Sequence[str]:
    """Two names that differ only in case, stray marks or encoding, or that spell one number."""
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(folded(_MARKUP.sub("", name)), name)) != name:
            return other, name
    for name in names:  # as when a file in UTF-8 was joined to one in Windows-1252
        garbled = name.encode().decode("windows-1252", "replace")
        if garbled != name and folded(garbled) in seen:
            return name, seen[folded(garbled)]
    return next(iter(same_numbers(names)), ())


def doubt_predicted_labels(guesses: Labels, names: list[str], values: Array) -> None:
    """A column of predicted labels should agree with the scores, which are what is used."""
    if values.shape[:-1] != guesses.codes.shape:
        return
    guesses.ignored = None
    chosen = np.array(guesses.places(names))[guesses.codes]
    other = (chosen < 0) | (values[np.arange(len(values)), chosen] < values.max(axis=1))
    if other.any():
        message = (
            f"{guesses.column!r} is not the class with the highest score in {other.sum():,} rows, "
            f"first at {guesses.source.where(int(other.argmax()))}. The scores were used, as "
            f"--probs or --logits would confirm; to score that column, give --pred "
            f"{shlex.quote(guesses.column)} alone."
        )
        doubt("ambiguous-columns", message)


def doubt_score_columns(
    file: PredictionFile, scores: Scores, targets: Labels, names: list[str]
) -> None:
    """Numbers as labels do not say which column is theirs, so the scores have to bear it out."""
    choice = file.flags.probs or file.flags.logits
    is_settled = targets.are_declared or (choice is not None and "*" not in choice)
    numbers = [whole_number(name) for name in targets.classes]
    are_bits = {folded(name) for name in targets.classes} <= {"true", "false"}
    could_be_indices = are_bits or all(number in range(len(names)) for number in numbers)
    if is_settled or len(scores.columns) < 2 or not could_be_indices:
        return
    kind = "logits" if scores.kind == "logits" else "probs"
    labels = file.arguments["targets"]
    rises = _rises(file.arguments[kind], labels, file.options.get("ignore_index"))
    if names == [str(index) for index in range(len(names))]:
        # These name their classes, unless they number two models that rise with the same label.
        is_pair = kind == "logits" and len(names) == len(rises) == 2 and len(labels) >= _FEW_ROWS
        is_doubtful = is_pair and rises[0] < -_LARGE_RISE and rises[1] > _LARGE_RISE
    else:
        is_doubtful = len(rises) > 0 and np.mean(rises < _SMALL_RISE) >= 0.5
    if not is_doubtful:
        return
    places = zip(targets.classes, targets.places(names), strict=True)
    reading = (
        f"{listed(map(repr, scores.columns))} were read as the scores of one model's classes "
        f"({listed(f'label {label} is {names[at]}' for label, at in places)}), and their values "
        "do not bear that out."
    )
    remedy = "Name the classes in the order of the labels with --classes."
    if kind == "logits":  # probabilities of several models would not add up to 1
        # Alone, `logit_0` would be the score of class 0.
        one = shlex.quote(min(scores.columns, key=lambda name: class_in(name) == "0"))
        remedy += f" If each column is a model's, score one with --logits {one}."
    doubt("ambiguous-columns", f"{reading} {remedy}")


def _rises(values: Array, labels: Array, ignored: int | None) -> Array:
    """For each class that occurs, how much higher its column is in its own rows than in others."""
    kept = np.flatnonzero(labels != ignored)
    kept = kept[:: len(kept) // _SAMPLED_ROWS + 1]  # from all of a file that is sorted by label
    values, labels = np.clip(values[kept], -1e4, 1e4), labels[kept]
    classes = np.unique(labels)
    if len(classes) < 2:
        return np.zeros(0)
    rises = []
    for index in classes:
        column, is_own = values[:, index], labels == index
        rises.append((column[is_own].mean() - column[~is_own].mean()) / max(column.std(), 1e-12))
    return np.array(rises)
