"""The saved tags of a whole set, the entities that they mark, and each sentence's counts."""

from functools import cached_property

import numpy as np

from honesteval.core.arrays import Array, Fields
from honesteval.core.errors import InputError
from honesteval.core.weights import Rows
from honesteval.metrics import entities
from honesteval.metrics.entities import Scheme, Spans
from honesteval.tasks.token_classification.inputs import Places


class Tagging:
    """Its arrays have an entry for each word, through all the sentences in id order."""

    def __init__(
        self, saved: Rows, declared: tuple[str, ...], strict_scheme: Scheme | None
    ) -> None:
        self.lengths = np.array([own.count("\n") + 1 if own else 0 for own in saved["targets"]])
        self.ids, self._scheme = saved["ids"], strict_scheme
        self.tags, words = _numbered([*saved["targets"], *saved["predicted"]])
        self.labels, self.predicted = np.split(words, 2)
        self.sentences = np.repeat(np.arange(saved.n), self.lengths)
        self.starts = self.lengths.cumsum() - self.lengths
        self.has_entities = entities.mark_entities(declared or self.tags)
        if self.has_entities:
            self._refuse_unknown_tags()

    def place(self, position: int) -> str:
        return Places(self.ids, self.lengths).name(position)

    def _refuse_unknown_tags(self) -> None:
        causes = [entities.why_unknown(tag, self._scheme) for tag in self.tags]
        is_unknown = np.array(list(map(bool, causes)), dtype=bool)
        for what, words in (("label", self.labels), ("prediction", self.predicted)):
            if is_unknown[words].any():
                position = int(is_unknown[words].argmax())
                raise InputError(
                    f"the {what} at {self.place(position)} is {causes[words[position]]}"
                )

    @cached_property
    def _tag_set(self) -> entities.TagSet:
        return entities.TagSet(self.tags)

    @property
    def types(self) -> list[str]:
        return self._tag_set.types

    def spans(self, words: Array, scheme: Scheme | None) -> Spans:
        return self._tag_set.spans(words, self.starts[self.lengths > 0], scheme)

    @cached_property
    def true(self) -> Spans:
        return self.spans(self.labels, self._scheme)

    @cached_property
    def found(self) -> Spans:
        return self.spans(self.predicted, self._scheme)

    def counts(self) -> Fields:
        """A row a sentence. Those of entities have a column for each of `types`."""
        n = len(self.ids)
        wrong = np.bincount(self.sentences[self.labels != self.predicted], minlength=n)
        rows = {"words": self.lengths, "right": self.lengths - wrong, "error": wrong > 0}
        if self.has_entities:
            hits = self.found.where(self.found.among(self.true))
            width = max(len(self.types), 1)
            for name, spans in (("hits", hits), ("labelled", self.true), ("found", self.found)):
                cells = self.sentences[spans.first] * width + spans.types
                rows[name] = np.bincount(cells, minlength=n * width).reshape(n, width)
        return rows


def _numbered(sentences: list[str]) -> tuple[list[str], Array]:
    """The distinct tags, and each word's index among them. Arrow makes no str for each word."""
    import pyarrow as pa
    import pyarrow.compute as pc

    lines = pa.array(list(filter(None, sentences)), pa.large_string())
    words = pc.split_pattern(lines, "\n").flatten().dictionary_encode()
    found = words.dictionary.to_pylist()
    tags = sorted(found, key=_by_type)
    index = {tag: place for place, tag in enumerate(tags)}
    return tags, np.array([index[tag] for tag in found], np.int32)[words.indices.to_numpy()]


def _by_type(tag: str) -> tuple[bool, str, int, str]:
    """O first, and the tags of one type together. Indices go by their size."""
    return tag != entities.OUTSIDE, entities.type_of(tag) or "", len(tag) * tag.isdecimal(), tag
