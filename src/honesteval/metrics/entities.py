"""From tags such as B-PER to entities, for all the sentences of a set at once."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from honesteval.core.arrays import Array

Scheme = Literal["IOB1", "IOB2", "IOBES", "BILOU"]
PREFIXES: dict[Scheme, str] = {"IOB1": "BI", "IOB2": "BI", "IOBES": "BIES", "BILOU": "BILU"}
OUTSIDE = "O"
_UNTYPED = "entity"  # the type of a bare B or I
_TAG = re.compile(r"([BIESLU])(?:[-_](.+))?")
_OUT, _BEGIN, _INSIDE, _END, _SINGLE = range(5)
_ROLES = {"B": _BEGIN, "I": _INSIDE, "E": _END, "L": _END, "S": _SINGLE, "U": _SINGLE}


def mark_entities(tags: Sequence[str]) -> bool:
    """Whether these distinct tags follow a scheme. A bare letter may be a part of speech."""
    if any(_TAG.fullmatch(tag) and len(tag) > 1 for tag in tags):
        return True
    return set(tags) <= {OUTSIDE, *_ROLES} and (
        "B" in tags or "I" in tags or set(tags) == {OUTSIDE}
    )


def why_unknown(tag: str, strict_scheme: Scheme | None) -> str | None:
    """For a tag among those that `mark_entities`: the rest of its sentence, and the remedy."""
    if tag != OUTSIDE and not _TAG.fullmatch(tag):
        return (
            f"the tag {tag!r:.60}, and the others mark entities.\nWrite O, or one of B, I, E, S, "
            "L and U with a type, as in B-PER."
        )
    if strict_scheme is not None and tag[0] not in OUTSIDE + PREFIXES[strict_scheme]:
        return (
            f"the tag {tag!r:.60}, which the scheme {strict_scheme} lacks.\n"
            "Set scheme to that of the tags, or use decoding=lenient."
        )
    return None


def type_of(tag: str) -> str | None:
    found = _TAG.fullmatch(tag)
    return None if found is None else found[2] or _UNTYPED


class Spans(NamedTuple):
    """An entry for each entity, in order. Positions count through all the sentences."""

    first: Array
    last: Array
    types: Array

    def where(self, kept: Array) -> "Spans":
        return Spans(self.first[kept], self.last[kept], self.types[kept])

    def among(self, others: "Spans") -> Array:
        """Which of them stand in `others`, with the same start, end and type."""
        if not len(others.first):
            return np.zeros(len(self.first), dtype=bool)
        place = np.searchsorted(others.first, self.first).clip(max=len(others.first) - 1)
        return np.all(
            [own == other[place] for own, other in zip(self, others, strict=True)], axis=0
        )


class TagSet:
    """The tags of a set, which its words refer to by index."""

    def __init__(self, tags: Sequence[str]) -> None:
        of_tags = list(map(type_of, tags))
        self.types = sorted({own for own in of_tags if own is not None})
        index = {name: place for place, name in enumerate(self.types)}
        self._roles = np.array([_ROLES.get(tag[0], _OUT) for tag in tags], dtype=np.int8)
        self._types = np.array([-1 if own is None else index[own] for own in of_tags], np.int32)

    def spans(self, words: Array, starts: Array, strict_scheme: Scheme | None) -> Spans:
        """`words` holds each word's tag, and `starts` where each sentence begins.

        Without a scheme they are read as conlleval does, and with one as seqeval's strict mode.
        """
        roles, types = self._roles[words], self._types[words]
        opens_sentence = np.zeros(len(words), dtype=bool)
        opens_sentence[starts] = True
        follows_its_type = (types == np.roll(types, 1)) & ~opens_sentence
        was_open = np.isin(np.roll(roles, 1), (_BEGIN, _INSIDE))
        continues = follows_its_type & was_open & np.isin(roles, (_INSIDE, _END))
        first = np.flatnonzero((roles != _OUT) & ~continues)
        last = np.flatnonzero((roles != _OUT) & ~np.roll(continues, -1))
        spans = Spans(first, last, types[first])
        if strict_scheme is None:
            return spans
        begins = roles[first] == _BEGIN
        if strict_scheme == "IOB2":
            return spans.where(begins)
        if strict_scheme != "IOB1":
            return spans.where((roles[first] == _SINGLE) | (begins & (roles[last] == _END)))
        # In IOB1 a B only parts two entities of one type. Any other B is passed over, and so is a
        # lone one before the B of another type.
        is_other_begin = (roles == _BEGIN) & ~follows_its_type
        next_is_other = np.roll(is_other_begin & ~opens_sentence, -1)[last]
        is_dropped = begins & (first == last) & next_is_other
        first = first + is_other_begin[first]
        return Spans(first, last, spans.types).where((first <= last) & ~is_dropped)
