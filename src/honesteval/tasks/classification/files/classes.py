"""A classifier's file: what its classes are, and which score belongs to which."""

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed
from honesteval.sources.class_names import candidates, folded, whole_number
from honesteval.sources.files import prediction_file as usual
from honesteval.sources.files.cells import codes_among
from honesteval.sources.files.column_names import class_in, class_spellings
from honesteval.sources.files.prediction_file import PredictionFile
from honesteval.sources.files.roles import find_predicted, find_target, refuse_other_length
from honesteval.tasks.classification.files import doubts
from honesteval.tasks.classification.files.ignored_label import ignored_index, with_ignored_class
from honesteval.tasks.classification.files.labels import Labels, occurring
from honesteval.tasks.classification.files.score_columns import (
    Scores,
    find_scores,
    refuse_too_many_classes,
)
from honesteval.tasks.classification.files.two_classes import (
    is_confidence,
    positive_class,
    read_one_score,
)


def read(file: PredictionFile) -> None:
    file.once(find_target)
    scores = file.once(find_scores)
    predicted = find_predicted(file, lone=scores is None)
    flags, source = file.flags, file.source
    flags.classes = flags.classes or _stored(file)
    if scores is not None and set(predicted) & set(scores.columns):
        predicted = []
    if predicted and not flags.pred and _holds_scores(file, predicted[0]):
        scores, predicted = _one_of(file, scores, predicted[0]), []
    known = flags.classes or _known_spellings(file, scores, predicted)
    targets = Labels.of(file, file.truth, file.roles["target"], known)
    guesses = Labels.of(file, source, predicted, known) if predicted else None
    confidence = flags.confidence and file.chosen(flags.confidence)[0]
    if scores is not None and confidence:
        raise InputError("--confidence goes with predicted labels, not scores.\nLeave it out.")
    if scores is not None and guesses and is_confidence(file, scores, targets, guesses):
        confidence, scores = scores.columns[0], None
    if scores is not None:
        names = _read_scores(file, scores, targets, guesses)
    elif guesses is not None:
        names = _read_guesses(file, targets, guesses, confidence)
    else:
        raise file.unclear(
            "no predictions were found", "Name them with --probs A,B, --logits A,B or --pred"
        )
    remedy = "Correct it, or give all classes in order with --classes A,B."
    if targets.numeric:
        remedy += " A label that marks samples to leave out is ignore_index=N."
    ignored = ignored_index(targets, names)
    file.arguments["targets"] = targets.indices(names, remedy, ignored)[file.order]
    if ignored != targets.ignored:
        file.options["ignore_index"] = ignored
        file.notes.append(f"the label {targets.ignored} is ignored; the run calls it {ignored}")
    _settle(file, names, targets)
    refuse_other_length(file)
    columns = [targets, guesses] if guesses and scores is None else [targets]
    doubts.doubt_spellings(columns, names, are_scored=bool(scores and scores.values.ndim > 1))
    if scores is not None:
        doubts.doubt_score_columns(file, scores, targets, names)


def _known_spellings(
    file: PredictionFile, scores: Scores | None, predicted: list[str]
) -> list[str]:
    """The classes in the names of the score columns, and labels that are codes, as 042 and 42."""
    known = [class_in(column) for column in scores.columns] if scores else []
    known += codes_among(file.truth.spellings(file.roles["target"][0]))
    if predicted and (scores is None or scores.values.ndim == 1):
        known += codes_among(file.source.spellings(predicted[0]))
    return known


def _stored(file: PredictionFile) -> list[str] | None:
    """An array file may bring its class names."""
    if file.source.noun != "array":
        return None
    if (name := file.usual(["classes", "class names"], "--classes")) is None:
        return None
    file.use("classes", [name])
    return [str(label) for label in file.source.labels(name).tolist()]


def _holds_scores(file: PredictionFile, name: str) -> bool:
    """Fractions, unless they are labels as well, as the code 401.9 or the rating 3.5 is."""
    source, truth, target = file.source, file.truth, file.roles["target"][0]
    if not source.is_numeric(name):
        return False
    values = source.parsed(name)
    fractions = values[values > np.floor(values)]
    if len(fractions) <= 0.1 * values.size:
        return False
    truth.labels(target, file.flags.classes or ())  # refuses what is not one label a sample
    labels = truth.parsed(target) if truth.is_numeric(target) else np.zeros(0)
    return bool(np.mean(np.isin(fractions, labels)) < 0.5)


def _one_of(file: PredictionFile, scores: Scores | None, column: str) -> Scores:
    """A column that is called like predicted labels holds scores, perhaps beside others."""
    if scores is None:
        return Scores([column], None, file.source.numbers(column))
    if scores.values.ndim > 1 or file.flags.probs or file.flags.logits:
        return scores
    raise file.unclear(
        f"{column!r} and {scores.columns[0]!r} could each hold the scores",
        "Name one with --probs or --logits",
    )


def _settle(file: PredictionFile, names: list[str], targets: Labels) -> None:
    options = file.options
    options.setdefault("n_classes", len(names))
    options["class_names"] = file.classes = names
    line = f"{len(names):,} classes: {listed(names, 10)}"
    positive = positive_class(file, names)
    if len(names) == 2:
        # By name, so that the order of the columns changes no number.
        by_name = not (targets.numeric or file.flags.classes)
        usually = names.index(max(names, key=folded)) if by_name else 1
        options["positive"] = usually if positive is None else positive
        line += f"; {names[options['positive']]} is positive (--positive)"
    elif positive is not None:
        raise InputError(f"--positive needs two classes, and there are {line}.\nLeave it out.")
    file.notes.append(line)
    pairs = zip(targets.places(names), targets.classes, strict=True)
    is_by_name = all(candidates(targets.classes, names))
    if targets.numeric and not is_by_name and not targets.places_by_side(names):
        file.notes.append(
            "the labels are whole numbers, so they index the classes from left to right: "
            + listed(f"{index} is {name}" for index, name in enumerate(names))
        )
    elif not is_by_name:
        file.notes.append(listed(f"the label {name} is {names[at]}" for at, name in pairs))


def _read_guesses(
    file: PredictionFile, targets: Labels, guesses: Labels, confidence: str | None
) -> list[str]:
    file.use("pred", [guesses.column])
    if guesses.source.is_numeric(guesses.column) and not guesses.numeric and targets.numeric:
        guesses.refuse(
            [whole_number(name) is None and name[-1].isdigit() for name in guesses.found],
            "which is no label.\nName a score with --probs or --logits, or give --task regression.",
        )
    names = occurring(file, targets, guesses)
    are_declared = file.flags.classes or "n_classes" in file.options
    if not are_declared:
        names = with_ignored_class(file, names, targets, guesses)
    if len(names) < 2:
        raise InputError(f"only the class {listed(names)} occurs.\nName all with --classes A,B.")
    if not are_declared:
        file.notes.append("the classes are those that occur; --classes or n_classes=N adds more")
    if are_declared or str(guesses.ignored) in names:
        guesses.ignored = None
    # What is still ignored stands in rows that do not count, where any class will do.
    file.arguments["predictions"] = guesses.indices(names, "Correct it, or add it to --classes.", 0)
    if confidence := confidence or file.usual(usual.CONFIDENCES, "--confidence"):
        file.use("confidence", [confidence])
        values = file.arguments["confidence"] = file.source.numbers(confidence)
        fault = "which is no probability.\nGive confidences from 0 to 1."
        file.source.refuse((values < 0) | (values > 1.001), confidence, fault)
    return names


def _read_scores(
    file: PredictionFile, scores: Scores, targets: Labels, guesses: Labels | None
) -> list[str]:
    single = scores.values.ndim == 1
    if scores.kind is None:
        outside = (scores.values < 0) | (scores.values > 1)
        if outside.any() or not single:
            row = int(outside.reshape(len(outside), -1).any(axis=1).argmax())
            shown = ",".join(scores.columns) if len(scores.columns) < 6 else "'PATTERN*'"
            raise file.unclear(
                f"the scores in {listed(map(repr, scores.columns))} are no probabilities (see "
                f"{file.source.where(row)})",
                f"If they are logits, give --logits {shown}; for quantities, --task regression",
            )
    kind = scores.kind or "probs"
    file.use(kind, scores.columns)
    if single:
        names, values = read_one_score(file, scores, targets, guesses)
    else:
        names, values = _score_each(scores, targets, list(file.flags.classes or ()))
    file.arguments[kind] = values
    is_chosen = (file.flags.probs or file.flags.logits) and not file.flags.pred
    if guesses is not None and "threshold" not in file.options and not is_chosen:
        middle = np.full(len(values), 0.5 if kind == "probs" else 0.0)
        both = np.stack([middle, values], axis=1) if values.ndim == 1 else values
        doubts.doubt_predicted_labels(guesses, names, both)
    return names


def _score_each(scores: Scores, targets: Labels, declared: list[str]) -> tuple[list[str], Array]:
    values = scores.values
    width = values.shape[-1]
    refuse_too_many_classes(width)
    if declared and len(declared) != width:
        raise InputError(
            f"there are scores for {width:,} classes, and {len(declared):,} were named.\n"
            "Give one score a class."
        )
    ways = class_spellings(scores.columns) if len(scores.columns) > 1 else []
    for names in ways if declared else ():
        matches = candidates(declared, names)
        order = [match[0] for match in matches if len(match) == 1]
        if len(set(order)) == width:
            return declared, values[:, order]
        for at, (name, match) in enumerate(zip(declared, matches, strict=True)):
            if match and at not in match and whole_number(name) is None:
                raise InputError(
                    f"--classes fits some of the columns by name, and would give {name!r} the "
                    f"column {scores.columns[at]!r} by position.\nSpell all as the columns do."
                )
    ways = ways or [[str(index) for index in range(width)]]
    names = [*min(ways, key=lambda way: sum(not m for m in candidates(targets.classes, way)))]
    numbers = [whole_number(name) for name in names]
    if None not in numbers and numbers != sorted(numbers):  # type: ignore[type-var]
        order = np.argsort(np.array(numbers)).tolist()  # as p_1, p_10, p_2 are
        names, values = [names[at] for at in order], values[:, order]
    if not targets.numeric:  # a header may be in capitals; the labels know the spelling
        matches = candidates(targets.classes, names)
        spelt = {m[0]: name for name, m in zip(targets.classes, matches, strict=True) if m}
        for at, name in spelt.items():
            names[at] = name if folded(name) == folded(names[at]) else names[at]
    return declared or names, values
