"""A classifier's file: what its classes are, and which score belongs to which."""

from collections.abc import Sequence

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed, unknown, warn
from honesteval.core.labels import MAX_CLASSES
from honesteval.sources.class_names import candidates, folded, whole_number
from honesteval.sources.predictions import reading as usual
from honesteval.sources.predictions.labels import Labels, occurring, side_of, two_sides
from honesteval.sources.predictions.reading import Reading, Source
from honesteval.sources.predictions.score_columns import Scores, class_in, class_spellings


def read(reading: Reading, scores: Scores | None, predicted: list[str]) -> None:
    request, source = reading.request, reading.source
    request.classes = request.classes or _stored(reading)
    known = [*(request.classes or ()), *map(class_in, scores.columns if scores else ())]
    targets = Labels.of(reading, reading.truth, reading.roles["target"], known)
    if scores is None and predicted and _holds_fractions(source, predicted[0]) and not request.pred:
        scores, predicted = Scores(predicted, None, source.numbers(predicted[0])), []
    if scores is not None and set(predicted) & set(scores.columns):
        predicted = []
    guesses = Labels.of(reading, source, predicted, known) if predicted else None
    confidence = request.confidence and reading.chosen(request.confidence)[0]
    if scores is not None and confidence:
        raise InputError("--confidence goes with predicted labels, not scores.\nLeave it out.")
    if scores is not None and guesses and _is_confidence(reading, scores, targets, guesses):
        confidence, scores = scores.columns[0], None
    if scores is not None:
        names = _read_scores(reading, scores, targets, guesses)
    elif guesses is not None:
        names = _read_guesses(reading, targets, guesses, confidence)
    else:
        raise reading.unclear(
            "no predictions were found", "Name them with --probs A,B, --logits A,B or --pred"
        )
    remedy = "Correct it, or give all classes in order with --classes A,B."
    if targets.numeric:
        remedy += " A label that marks samples to leave out is ignore_index=N."
    reading.arguments["targets"] = targets.indices(names, remedy)[reading.order]
    _settle(reading, names, targets)


def _stored(reading: Reading) -> list[str] | None:
    """An array file may bring its class names."""
    if reading.source.noun != "array":
        return None
    if (name := reading.usual(["classes", "class names"], "--classes")) is None:
        return None
    reading.use("classes", [name])
    return [str(label) for label in reading.source.labels(name).tolist()]


def _holds_fractions(source: Source, name: str) -> bool:
    return source.is_numeric(name) and bool(np.mean(source.parsed(name) % 1 > 0) > 0.1)


def _settle(reading: Reading, names: list[str], targets: Labels) -> None:
    options, ignored = reading.options, reading.options.get("ignore_index", -1)
    if ignored in range(len(names)) and whole_number(names[ignored]) not in (None, ignored):
        raise InputError(
            f"ignore_index={ignored} is also the index of class {names[ignored]!r}.\n"
            "Mark such samples with -1."
        )
    options.setdefault("n_classes", len(names))
    options["class_names"] = names
    line = f"{len(names):,} classes: {listed(names, 10)}"
    positive = _positive(reading, names)
    if len(names) == 2:
        # By name, so that the order of the columns changes no number.
        by_name = not (targets.numeric or reading.request.classes)
        usually = names.index(max(names, key=folded)) if by_name else 1
        options["positive"] = usually if positive is None else positive
        line += f"; {names[options['positive']]} is positive (--positive)"
    elif positive is not None:
        raise InputError(f"--positive needs two classes, and there are {line}.\nLeave it out.")
    reading.notes.append(line)
    pairs = zip(targets.places(names), targets.classes, strict=True)
    if targets.numeric and any(whole_number(names[at]) != int(name) for at, name in pairs):
        reading.notes.append(
            "the labels are whole numbers, so they index the classes from left to right: "
            + listed(f"{index} is {name}" for index, name in enumerate(names))
        )
    elif not targets.numeric and not all(candidates(targets.classes, names)):
        reading.notes.append(listed(f"the label {name} is {names[at]}" for at, name in pairs))


def _positive(reading: Reading, names: Sequence[str]) -> int | None:
    given = reading.request.positive
    if given is None:
        return sides.index(1) if (sides := two_sides(names)) else None
    if len(match := candidates([given], names)[0]) == 1:
        return match[0]
    if given in ("0", "1") and all(whole_number(name) is None for name in names):
        return int(given)
    raise unknown("positive class", given, names)


def _read_guesses(
    reading: Reading, targets: Labels, guesses: Labels, confidence: str | None
) -> list[str]:
    reading.use("pred", [guesses.column])
    if guesses.source.is_numeric(guesses.column) and not guesses.numeric and targets.numeric:
        guesses.refuse(
            [whole_number(name) is None and name[-1].isdigit() for name in guesses.found],
            "which is no label.\nName a score with --probs or --logits, or give --task regression.",
        )
    names = occurring(reading, targets, guesses)
    if len(names) < 2:
        raise InputError(f"only the class {listed(names)} occurs.\nName all with --classes A,B.")
    if not reading.request.classes and "n_classes" not in reading.options:
        reading.notes.append("the classes are those that occur; --classes or n_classes=N adds more")
    guesses.ignored = None
    reading.arguments["predictions"] = guesses.indices(names, "Correct it, or add it to --classes.")
    if confidence := confidence or reading.usual(usual.CONFIDENCES, "--confidence"):
        reading.use("confidence", [confidence])
        values = reading.arguments["confidence"] = reading.source.numbers(confidence)
        fault = "which is no probability.\nGive confidences from 0 to 1."
        reading.source.refuse((values < 0) | (values > 1.001), confidence, fault)
    return names


def _is_confidence(reading: Reading, scores: Scores, targets: Labels, guesses: Labels) -> bool:
    """Beside a predicted label, `score` may be its confidence or the positive class's."""
    column, values = scores.columns[0], scores.values
    flagged = reading.request.probs or reading.request.logits
    if flagged or values.ndim > 1 or class_in(column) != column or scores.kind != "probs":
        return False
    names = occurring(reading, targets, guesses)
    if len(names) > 2:
        return True
    chosen, positive = guesses.indices(names, "Correct it."), _positive(reading, names)
    ordered = [
        values[chosen == at].min(initial=1) >= values[chosen != at].max(initial=0) for at in (0, 1)
    ]
    if values.min() >= 0.5 and not any(ordered):
        return True
    if values.min() < 0.5 and (any(ordered) if positive is None else ordered[positive]):
        return False
    raise reading.unclear(
        f"{column!r} could be the positive class's probability or the confidence in "
        f"{guesses.column!r}",
        f"Give --probs {column} or --confidence {column}",
    )


def _read_scores(
    reading: Reading, scores: Scores, targets: Labels, guesses: Labels | None
) -> list[str]:
    single = scores.values.ndim == 1
    if scores.kind is None:
        outside = (scores.values < 0) | (scores.values > 1)
        if outside.any() or not single:
            row = int(outside.reshape(len(outside), -1).any(axis=1).argmax())
            shown = ",".join(scores.columns) if len(scores.columns) < 6 else "'PATTERN*'"
            raise reading.unclear(
                f"the scores in {listed(map(repr, scores.columns))} are no probabilities (see "
                f"{reading.source.where(row)})",
                f"If they are logits, give --logits {shown}; for quantities, --task regression",
            )
    kind = scores.kind or "probs"
    reading.use(kind, scores.columns)
    if single:
        names, values = _one_score(reading, scores, targets, guesses)
    else:
        names, values = _score_each(scores, targets, list(reading.request.classes or ()))
    reading.arguments[kind] = values
    if guesses is not None and "threshold" not in reading.options:
        middle = np.full(len(values), 0.5 if kind == "probs" else 0.0)
        _cross_check(guesses, names, np.stack([middle, values], axis=1) if single else values)
    return names


def _cross_check(guesses: Labels, names: list[str], values: Array) -> None:
    if values.shape[:-1] != guesses.codes.shape:
        return
    guesses.ignored = None
    chosen = np.array(guesses.places(names))[guesses.codes]
    other = (chosen < 0) | (values[np.arange(len(values)), chosen] < values.max(axis=1))
    if other.any():
        warn(
            f"{guesses.column!r} is not the class with the highest score in {other.sum():,} rows, "
            f"first at {guesses.source.where(int(other.argmax()))}. The scores were used; to "
            f"score that column, give --pred {guesses.column} alone."
        )


def _one_score(
    reading: Reading, scores: Scores, targets: Labels, guesses: Labels | None
) -> tuple[list[str], Array]:
    column, values = scores.columns[0], scores.values
    names = occurring(reading, targets, guesses)
    if len(names) != 2:
        raise reading.unclear(
            f"{column!r} is one score, which needs two classes, and the labels have {len(names):,} "
            f"({listed(names)})",
            "Give --probs A,B,C with a column a class, or --pred and --confidence, or --classes",
        )
    flagged = reading.request.probs or reading.request.logits
    if not flagged and (vague := reading.usual(usual.VAGUE_TARGETS, "--pred")):
        raise reading.unclear(
            f"{column!r} could be the confidence in {vague!r}",
            f"Give --pred {vague} --confidence {column}, or --probs {column}",
        )
    scored = _scored_class(reading, column, names)
    if scored is None and reading.request.classes:
        scored = 1
    if scored is None:
        raise reading.unclear(
            f"{column!r} could be the score of {names[0]!r} or of {names[1]!r}",
            "Name its class with --positive",
        )
    if not two_sides(names):
        reading.request.positive = reading.request.positive or names[scored]
    reading.notes.append(f"{column!r} is the score of class {names[scored]}")
    if scored == 1 or not (targets.numeric or reading.request.classes):
        return [names[1 - scored], names[scored]], values
    rest = np.zeros_like(values) if scores.kind == "logits" else np.maximum(1 - values, 0)
    return names, np.stack([values, rest], axis=1)


def _scored_class(reading: Reading, column: str, names: list[str]) -> int | None:
    """Which of two classes a lone score belongs to: by its name, else the positive one."""
    word = class_in(column)
    if named := next(filter(None, candidates([word, column], names)), []):
        return named[0] if len(named) == 1 else _positive(reading, names)
    if word == "0":  # beside words, it may be the negative class, or only the first output
        return None if reading.request.positive is None else _positive(reading, names)
    sides = two_sides(names)
    return sides.index(side_of(word)) if side_of(word) in sides else _positive(reading, names)


def _score_each(scores: Scores, targets: Labels, declared: list[str]) -> tuple[list[str], Array]:
    values = scores.values
    width = values.shape[-1]
    if width > MAX_CLASSES or (declared and len(declared) != width):
        limit = f"{len(declared):,} were named" if declared else f"the limit is {MAX_CLASSES:,}"
        raise InputError(
            f"there are scores for {width:,} classes, and {limit}.\nGive one score a class."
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
