"""Which choice the label of a question means. Nothing is guessed."""

import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.sources.class_names import whole_number

LabelFormat = Literal["index", "one_based", "letter", "text", "key"]
_MEANINGS: dict[LabelFormat, str] = {
    "index": "indices from 0",
    "key": "the choices' keys or columns",
    "letter": "letters from A",
    "text": "the choices' texts",
    "one_based": "numbers from 1",
}


@dataclass(frozen=True)
class Answer:
    label: Any
    count: int  # of the choices
    texts: Sequence[str] = ()
    keys: Sequence[str] = ()  # what the data calls the choices

    def index(self, form: LabelFormat) -> int | None:
        """Of the right choice, if the label fits `form`."""
        label = "" if self.label is None else str(self.label).strip()
        if form in ("index", "one_based"):
            number, first = whole_number(label), int(form == "one_based")
            return (
                None if number is None or not 0 <= number - first < self.count else number - first
            )
        if form == "letter":
            label, names = label.upper(), list(string.ascii_uppercase)
        else:
            names = [name.strip() for name in (self.texts if form == "text" else self.keys)]
        return names.index(label) if label in names[: self.count] else None


def right_choices(
    answers: Sequence[Answer], given: LabelFormat | None, where: Callable[[int], str], option: str
) -> tuple[list[int], LabelFormat]:
    """The indices, and the one format of all labels. `option` is the key that declares it."""
    readings = {
        form: [own.index(form) for own in answers] for form in ([given] if given else _MEANINGS)
    }
    fitting = {
        form: [index for index in indices if index is not None]
        for form, indices in readings.items()
        if None not in indices
    }
    if "key" in fitting:
        fitting.pop("letter", None)  # the columns B, A are not A, B
    # Indices of which one is too high look just like numbers from 1.
    if not given and list(fitting) == ["one_based"]:
        raise _outside(answers, readings["index"], "index", where, f"{option}=one_based")
    if not fitting:
        closest = min(readings, key=lambda form: readings[form].count(None))
        raise _outside(answers, readings[closest], closest, where, option)
    form, *others = fitting
    if form == "index" and others == ["one_based"]:
        message = (
            "no label is 0, and yet they were read as indices from 0. If they count from 1, set "
            f"{option}=one_based; else {option}=index."
        )
        doubt("ambiguous-classes", message)
    elif rivals := [other for other in others if fitting[other] != fitting[form]]:
        row = next(at for at, own in enumerate(fitting[rivals[0]]) if own != fitting[form][at])
        raise InputError(
            f"the labels can be {_MEANINGS[form]} or {_MEANINGS[rivals[0]]}, which differ at "
            f"{where(row)}.\nSet {option}={form} or {option}={rivals[0]}."
        )
    return fitting[form], form


def _outside(
    answers: Sequence[Answer],
    indices: list[int | None],
    form: LabelFormat,
    where: Callable[[int], str],
    setting: str,
) -> InputError:
    row = indices.index(None)
    label = answers[row].label
    if label in (None, "", -1):
        return InputError(f"{where(row)} has no label.\nFill it in, or use a split with labels.")
    return InputError(
        f"{where(row)} has the label {label!r:.60}, which is none of its {answers[row].count:,} "
        f"choices where labels are {_MEANINGS[form]}.\nCorrect it. If the labels are meant "
        f"otherwise, set {setting}."
    )
