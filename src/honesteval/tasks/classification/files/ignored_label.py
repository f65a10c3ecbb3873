"""`ignore_index` names a label as the file has it. The task needs the index of its class."""

import numpy as np

from honesteval.sources.class_names import candidates, whole_number
from honesteval.sources.files.prediction_file import PredictionFile
from honesteval.tasks.classification.files.labels import Labels


def with_ignored_class(
    file: PredictionFile, names: list[str], targets: Labels, guesses: Labels
) -> list[str]:
    """The classes that occur, and the ignored label where it has to be one of them."""
    label = str(targets.ignored)
    if targets.ignored is None or label in names:
        return names
    both = sorted([*names, label], key=int if targets.numeric and guesses.numeric else None)
    are_indices = both == [str(index) for index in range(len(both))]
    if are_indices and label in targets.found and both[-1] != label:  # the rest keep their indices
        return both
    is_ignored = (np.array(targets.found) == label)[targets.codes][file.order]
    is_predicted = (np.array(guesses.found) == label)[guesses.codes]
    # To predict it for a sample that counts is a mistake, which needs a class to be counted in.
    is_mistake = len(is_ignored) == len(is_predicted) and (is_predicted & ~is_ignored).any()
    return both if is_mistake else names


def ignored_index(targets: Labels, names: list[str]) -> int | None:
    """That of the class which is called so, or else an index that no class has."""
    ignored = targets.ignored
    if not isinstance(ignored, int):
        return ignored
    numbers = [whole_number(name) for name in names]
    if not all(candidates(targets.classes, names)):  # the labels are themselves indices
        return ignored
    if ignored in numbers:
        return numbers.index(ignored)
    is_a_label = targets.numeric or str(ignored) in targets.found
    return -1 if is_a_label and ignored in range(len(names)) else ignored
