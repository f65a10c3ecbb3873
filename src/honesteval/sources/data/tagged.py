"""Sentences with a tag for each word, from any format, numbered as the model numbers its tags."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed, warn
from honesteval.core.labels import MAX_CLASSES
from honesteval.metrics.entities import OUTSIDE, type_of
from honesteval.sources.class_names import candidates
from honesteval.sources.parts import DataParts


def tagged_sentences(
    words: Sequence[Sequence[str]],
    tags: Sequence[Sequence[str]],
    known: Sequence[str] | None,
    label_map: Mapping[Any, str] | None,
    where: Callable[[int, int], str],
) -> DataParts:
    """Items are `(words, indices of their tags in known)`.

    `label_map` renames whole tags, types or prefixes. `where(sentence, word)` names a place.
    """
    for at, (own_words, own_tags) in enumerate(zip(words, tags, strict=True)):
        if len(own_words) != len(own_tags):
            raise InputError(
                f"{where(at, 0)} has {len(own_words):,} words and {len(own_tags):,} tags.\n"
                "Give a tag for each word."
            )
    mapping = {str(old): str(new) for old, new in (label_map or {}).items()}
    names = {tag: _renamed(tag, mapping) for tag in dict.fromkeys(chain.from_iterable(tags))}
    index = _indices(names, known)
    if lost := [tag for tag in names if tag not in index]:
        at = next(at for at, own in enumerate(tags) if lost[0] in own)
        raise _unmatched(where(at, list(tags[at]).index(lost[0])), lost, names, known)
    used = {key for tag in names for key in (tag, *_prefix_and_type(tag))}
    if idle := [key for key in mapping if key not in used]:
        warn(f"data.label_map names {listed(map(repr, idle))}, which the data's tags lack.")
    numbered = [np.array([index[tag] for tag in own], dtype=np.int64) for own in tags]
    if mapping and known:
        _part_merged_types(tags, numbered, known)
    return DataParts(
        list(zip(map(list, words), numbered, strict=True)),
        n_classes=len(known) if known else None,
        class_names=known,
        plain_collate=_as_lists,
        record={"label_map": mapping} if mapping else {},
    )


def _as_lists(items: list[Any]) -> tuple[list[list[str]], dict[str, Any]]:
    """For a model that takes the words of each sentence as they are."""
    words, labels = map(list, zip(*items, strict=True))
    return words, {"labels": labels, "words": words}


def _prefix_and_type(tag: str) -> tuple[str, ...]:
    """Nothing for a tag that lacks one of them."""
    return (tag[0], tag[2:]) if len(tag) > 1 and type_of(tag) else ()


def _renamed(tag: str, mapping: Mapping[str, str]) -> str:
    if tag in mapping or not _prefix_and_type(tag):
        return mapping.get(tag, tag)
    prefix, kind = (mapping.get(part, part) for part in _prefix_and_type(tag))
    return OUTSIDE if OUTSIDE in (prefix, kind) else f"{prefix}{tag[1]}{kind}"


def _indices(names: Mapping[str, str], known: Sequence[str] | None) -> dict[str, int]:
    """Of those of the data's tags that have one; `names` says what each is called by now."""
    matches = candidates(list(names.values()), known or ())
    if any(matches) or not all(name.isdecimal() for name in names.values()):
        return {tag: own[0] for tag, own in zip(names, matches, strict=True) if len(own) == 1}
    if known and names:
        doubt(
            "ambiguous-classes",
            f"the data's tags are numbers, and were taken for the model's: {listed(known, 10)}. "
            "Data sets and models often number tags differently. Name each number, as in "
            "'data.label_map={0:O,1:B-PER}'.",
        )
    size = len(known) if known else MAX_CLASSES
    return {tag: int(name) for tag, name in names.items() if int(name) < size}


def _unmatched(
    place: str, lost: list[str], names: Mapping[str, str], known: Sequence[str] | None
) -> InputError:
    tag, name = lost[0], names[lost[0]]
    cause = f"{place} has the tag {tag!r:.60}" + (f" (renamed {name!r})" if name != tag else "")
    if not known:
        return InputError(
            f"{cause}, and the model does not name its tags.\n"
            "Set data.class_names=[...] in the order of its outputs."
        )
    others = f" It also lacks {listed(lost[1:], 12)}." if lost[1:] else ""
    return InputError(
        f"{cause}, which the model lacks: it has {listed(known, 20)}.{others}\n"
        "Rename the data's tags, types or prefixes, as in 'data.label_map={person:PER,product:O}' "
        "or 'data.label_map={S:B,E:I}'."
    )


def _part_merged_types(
    tags: Sequence[Sequence[str]], numbered: list[Array], known: Sequence[str]
) -> None:
    """In IOB1, I-city I-country are two entities. Both renamed I-LOC, they would become one."""
    types = list(map(type_of, known))
    begins = {
        at: known.index(f"B{tag[1:]}")
        for at, tag in enumerate(known)
        if tag.startswith("I") and types[at] and f"B{tag[1:]}" in known
    }
    for own, indices in zip(tags, numbered, strict=True):
        for at in range(1, len(own)):
            if indices[at] in begins and types[indices[at]] == types[indices[at - 1]]:
                before, here = type_of(own[at - 1]), type_of(own[at])
                if before != here:
                    indices[at] = begins[indices[at]]
