"""Matching the names that data gives its classes to a model's. Nothing is guessed."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from honesteval.core.errors import InputError, listed
from honesteval.core.labels import MAX_CLASSES


def folded(name: str) -> str:
    """Without what people vary: letter case, `_` for a space, and the coding of accents."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def whole_number(name: str) -> int | None:
    found = re.fullmatch(r"\s*([+-]?[0-9]{1,18})(\.0*)?\s*", name)
    return int(found[1]) if found else None


def match_classes(found: Sequence[str], known: Sequence[str] | None, what: str) -> list[int]:
    """The index in `known` of each name in `found`; `what` is such as "the folders of val/".

    Whole numbers that are not names are indices. With no `known`, names are numbered in their
    sorted order, so a caller with a model must say that this was assumed.
    """
    numbers = [whole_number(name) for name in found]
    if known is None and None in numbers:
        order = {name: index for index, name in enumerate(sorted(set(found)))}
        return [order[name] for name in found]
    matches = candidates(found, known or ())
    if all(len(match) == 1 for match in matches):
        return [match[0] for match in matches]
    indices = [number for number in numbers if number is not None]
    # Where classes are themselves called 1 to 5, a 0 is no index but a label that fits none.
    if len(indices) == len(found) and all(
        match in ([], [index]) for match, index in zip(matches, indices, strict=True)
    ):
        size = MAX_CLASSES if known is None else len(known)
        if outside := [index for index in indices if not 0 <= index < size]:
            raise InputError(
                f"{what} include {listed(outside)}, outside the class indices 0..{size - 1:,}.\n"
                "Correct them, or give class names that they match."
            )
        return indices
    assert known is not None
    for name, match in zip(found, matches, strict=True):
        if len(match) > 1:
            raise InputError(
                f"among {what}, {name!r} fits {len(match)} classes: "
                f"{listed(f'{index} ({known[index]!r})' for index in match)}.\n"
                "Use the full name or the index, or give class names that differ."
            )
    lost = [name for name, match in zip(found, matches, strict=True) if not match]
    lost = [name for name in lost if whole_number(name) is None] or lost  # a word among indices
    raise InputError(
        f"among {what}, no class matches {listed(map(repr, lost))}; the classes are "
        f"{listed(map(repr, known), 10)}.\nCorrect them, or give the class names as the data "
        "spells them, in the order of the model's outputs."
    )


def numbered_otherwise(own: Sequence[str], known: Sequence[str]) -> bool:
    """Whether labels that index the classes `own` cannot be read as indices of `known`."""
    matches = candidates(own, known)
    moved = any(match and at not in match for at, match in enumerate(matches))
    return moved or (len(own) != len(known) and not all(matches))


def candidates(found: Sequence[str], known: Sequence[str]) -> list[list[int]]:
    """For each name, the classes that it fits under the strictest spelling that fits any."""
    spellings: list[Callable[[str], Iterable[object]]] = [
        lambda name: [name],
        lambda name: [folded(name)],
        lambda name: {whole_number(name)} - {None},
        lambda name: {folded(synonym) for synonym in name.split(",")},
    ]
    matches: list[list[int]] = [[] for _ in found]
    for level, spell in enumerate(spellings):
        if all(matches):
            break
        index: dict[object, list[int]] = {}
        for position, name in enumerate(known):
            for key in spell(name):
                index.setdefault(key, []).append(position)
        own = spellings[1] if level == 3 else spell
        matches = [
            match or [position for key in own(name) for position in index.get(key, ())]
            for name, match in zip(found, matches, strict=True)
        ]
    return matches
