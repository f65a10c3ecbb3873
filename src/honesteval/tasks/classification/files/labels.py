"""Columns of labels, and the classes that they show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed
from honesteval.core.labels import MAX_CLASSES
from honesteval.sources.class_names import candidates, folded, whole_number
from honesteval.sources.files.prediction_file import PredictionFile, Source

_BITS = {"false": "0", "true": "1"}
_SIDES = (("0", "-1", "false", "no", "neg", "negative"), ("1", "true", "yes", "pos", "positive"))


def side_of(name: str) -> int | None:
    """0 for a name that says it is the negative class, and 1 for the positive."""
    return next((side for side, words in enumerate(_SIDES) if folded(name) in words), None)


def two_sides(names: Sequence[str]) -> list[int | None]:
    """The side of each, if they are a negative and a positive class."""
    sides = [side_of(name) for name in names]
    if len(names) == 2 and sorted(map(folded, names)) in (["n", "y"], ["f", "t"]):
        sides = [int(folded(name) in "yt") for name in names]
    return sides if sides in ([0, 1], [1, 0]) else []


@dataclass
class Labels:
    """A column of labels: each row's place among the distinct ones that were `found`."""

    source: Source
    column: str
    found: list[str]
    codes: Array
    numeric: bool
    ignored: int | None
    are_declared: bool  # whether the user gave the classes in index order

    @classmethod
    def of(
        cls, file: PredictionFile, source: Source, names: list[str], known: Sequence[str]
    ) -> "Labels":
        if len(names) > 1:
            raise InputError(
                f"{listed(map(repr, names))} are several labels a sample.\n"
                "Name one column, or give --task multilabel or --task regression."
            )
        distinct, codes = np.unique(source.labels(names[0], known), return_inverse=True)
        found, numeric = [str(label) for label in distinct.tolist()], distinct.dtype.kind == "i"
        return cls(
            source=source,
            column=names[0],
            found=found,
            codes=codes,
            numeric=numeric,
            ignored=file.options.get("ignore_index"),
            are_declared=bool(file.flags.classes),
        )

    @property
    def classes(self) -> list[str]:
        return [name for name in self.found if self.ignored is None or name != str(self.ignored)]

    def refuse(self, bad: Sequence[bool], fault: str) -> None:
        self.source.refuse(np.array(bad)[self.codes], self.column, fault)

    def places(self, names: Sequence[str]) -> list[int]:
        """Each distinct label's class by name, or -1. Whole numbers may be indices instead."""
        places = [match[0] if len(match) == 1 else -1 for match in candidates(self.classes, names)]
        if -1 in places and (by_side := self.places_by_side(names)):
            return by_side
        numbers = [whole_number(_BITS.get(folded(name), name)) for name in self.classes]
        indices = [-1 if n is None or not 0 <= n < len(names) else n for n in numbers]
        named = [whole_number(name) for name in names]
        # Classes that are called by numbers are indexed only where they count up from 1.
        indexable = all(n is None for n in named) or named in (
            list(range(len(names))),
            list(range(1, len(names) + 1)) if 0 in indices and len(names) not in numbers else [],
        )
        return indices if indexable and indices.count(-1) < places.count(-1) else places

    def places_by_side(self, names: Sequence[str]) -> list[int]:
        """1 and True go with `yes`, wherever its column stands. Empty where that does not apply."""
        sides = two_sides(self.classes) or [side_of(name) for name in self.classes]
        are_indices = self.numeric and self.are_declared
        if are_indices or not two_sides(names) or None in sides or len(set(sides)) < len(sides):
            return []
        if self.numeric and all(whole_number(name) is not None for name in names):
            return []  # among numbers, -1 is not 0
        return [two_sides(names).index(side) for side in sides]

    def indices(self, names: Sequence[str], remedy: str, ignored_as: int | None) -> Array:
        """`ignored_as` is the index that rows with the ignored label get."""
        places = dict(zip(self.classes, self.places(names), strict=True))
        self.refuse(
            [places.get(name) == -1 for name in self.found],
            f"which is not one of the {len(names):,} classes ({listed(names, 10)}).\n{remedy}",
        )
        return np.array([places.get(name, ignored_as) for name in self.found])[self.codes]


def occurring(file: PredictionFile, targets: Labels, guesses: Labels | None) -> list[str]:
    """The classes where no scores show them: those that were declared, else those that occur."""
    if file.flags.classes:
        return list(file.flags.classes)
    count = file.options.get("n_classes")
    if targets.numeric and isinstance(count, int) and count <= MAX_CLASSES:
        return [str(index) for index in range(count)]
    columns = [targets, guesses] if guesses else [targets]
    for labels in columns:
        _refuse_stray(labels, guesses)
    names = targets.classes + (_only_predicted(targets, guesses) if guesses else [])
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"{targets.column!r} and its predictions have {len(names):,} distinct values, and the "
            f"limit is {MAX_CLASSES:,} classes.\nFor quantities, give --task regression."
        )
    if {folded(name) for name in names} <= {*_BITS, *_BITS.values()}:
        return sorted(names) if len(names) == 2 and not targets.numeric else ["0", "1"]
    if not all(labels.numeric for labels in columns):
        return sorted(names)
    return sorted(names, key=int)


def _refuse_stray(labels: Labels, guesses: Labels | None) -> None:
    """-1 is a class beside 1 alone, or where it is predicted; else it marks a lack of one."""
    answers = set(guesses.found) if guesses else set()
    if labels.classes == ["-1", "1"]:
        answers.add("-1")

    def fits(name: str) -> bool:
        return int(name) < MAX_CLASSES and (
            int(name) >= 0 or (int(name) > -100 and name in answers)
        )

    if labels.numeric:
        labels.refuse(
            [int(name) != labels.ignored and not fits(name) for name in labels.found],
            f"outside the class indices 0..{MAX_CLASSES - 1:,}.\nCorrect it; or give the classes "
            "with --classes, ignore_index=N for samples to leave out, or --task regression for "
            "quantities.",
        )


def _only_predicted(targets: Labels, guesses: Labels) -> list[str]:
    known, own = targets.classes, set(guesses.classes)
    matches = candidates(guesses.classes, known)
    bits = {*map(folded, [*known, *own])} <= {*_BITS, *_BITS.values()}
    if not (any(matches) or bits or (guesses.numeric and targets.numeric)):
        raise InputError(
            f"the predictions ({listed(guesses.found)}) and the labels ({listed(known)}) have no "
            "class in common.\nSpell them alike, or name the indices with --classes A,B."
        )
    # A column that has both `a` and `A` means two classes by them.
    return [
        name
        for name, match in zip(guesses.classes, matches, strict=True)
        if len(match) != 1 or (known[match[0]] != name and known[match[0]] in own)
    ]
