"""From a batch's labels and outputs to the tags of each sentence, by name.

They are saved as text, a line a word. So runs pair however they number their tags, and tags
that only a later batch shows need no list beforehand.
"""

from collections.abc import Mapping, Sequence
from itertools import chain, compress, pairwise
from typing import Any, NamedTuple

import numpy as np
import xxhash

from honesteval.core.arrays import Array, Fields, ragged, refuse, to_numpy
from honesteval.core.errors import InputError, did_you_mean, listed, sample_name
from honesteval.core.predictions.store import PREVIEW
from honesteval.core.reading import Batch
from honesteval.core.score import Check
from honesteval.tasks._common.padding import attention_mask

WORDS = f"{PREVIEW}words"
_NOT_A_NUMBER = np.iinfo(np.int64).min  # the tag of logits that hold NaN
_GIVE = "Give a list of tags for each sentence, or (N, T) indices; the model, (N, T, C) logits."


class _Column(NamedTuple):
    """An entry for each position of all the sentences."""

    values: Any  # a list of texts, or an array of numbers
    lengths: Array


class Places(NamedTuple):
    ids: Array
    lengths: Array

    def name(self, position: int) -> str:
        """Of a position that counts through all the sentences."""
        ends = self.lengths.cumsum()
        row = int(np.searchsorted(ends, position, side="right"))
        within = position - (ends[row] - self.lengths[row])
        return f"position {within:,} of {sample_name(self.ids[row])}"


def saved_fields(
    output: Any, target: Any, batch: Batch, names: Sequence[str] | None, ignore_index: int
) -> Fields:
    words = target.get("words") if isinstance(target, Mapping) else None
    labels = _column(_tags_of(target), "targets", batch.ids)
    predicted = _column(_best_tags(output, names), "predictions", batch.ids)
    refuse(
        labels.lengths != predicted.lengths,
        batch.ids,
        lambda row, name: (
            f"{name} has {labels.lengths[row]:,} labels and {predicted.lengths[row]:,} "
            f"predictions.\n{_GIVE} Pad both alike."
        ),
    )
    places, kept, ends = Places(batch.ids, labels.lengths), None, labels.lengths.cumsum()
    if not isinstance(labels.values, list):
        kept = labels.values != ignore_index
        ends = np.append(0, kept.cumsum())[ends]
        _doubt_scored_padding(kept, labels.lengths, batch, ignore_index)
    fields = {
        field: _lines(_named(column.values, kept, places, names, what), ends)
        for field, what, column in (
            ("targets", "label", labels),
            ("predicted", "prediction", predicted),
        )
    }
    hashes = (xxhash.xxh3_64_intdigest(own.encode(errors="replace")) for own in fields["targets"])
    fields["label_hashes"] = np.fromiter(hashes, np.uint64, len(ends))
    if words is not None:
        fields[WORDS] = _lines(_scored_words(words, kept, ends, places), ends)
    return fields


def _tags_of(target: Any) -> Any:
    if not isinstance(target, Mapping):
        return target
    if "labels" not in target:
        raise InputError(
            f"the target has the keys {listed(target)}.\nGive its tags as `labels`, and perhaps "
            "its `words`."
        )
    return target["labels"]


def _best_tags(output: Any, names: Sequence[str] | None) -> Any:
    """Logits become indices on their device. Tags and indices stay as they are."""

    def best(logits: Any) -> Array:
        if names is not None and logits.shape[-1] != len(names):
            raise InputError(
                f"the logits have shape {tuple(logits.shape)}, and class_names has "
                f"{len(names):,} tags.\nGive (N, T, C) logits, and a name for each of the C."
            )
        is_nan = (logits != logits).any(-1)
        return np.where(to_numpy(is_nan), _NOT_A_NUMBER, to_numpy(logits.argmax(-1)))

    if getattr(output, "ndim", 0) == 3:
        return best(output)
    if np.ndim(_first_entry(output)) == 0:
        return output
    scores = [own if hasattr(own, "shape") else to_numpy(own) for own in output]
    return [best(own) if own.ndim == 2 else own for own in scores]


def _first_entry(sentences: Any) -> Any:
    """What stands for the first word: a tag, an index or logits."""
    for sentence in sentences:
        if np.iterable(sentence):
            for entry in sentence:
                return entry
    return None


def _column(sentences: Any, what: str, ids: Array) -> _Column:
    if hasattr(sentences, "detach"):
        sentences = to_numpy(sentences)
    is_nested = all(np.iterable(own) and not isinstance(own, str) for own in sentences[:1])
    if len(sentences) != len(ids) or not is_nested:
        raise InputError(
            f"the {what} are not one list for each of {len(ids):,} sentences.\n{_GIVE}"
        )
    try:
        lengths = np.fromiter(map(len, sentences), np.int64, len(ids))
        if isinstance(_first_entry(sentences), str):
            return _Column(list(chain.from_iterable(sentences)), lengths)
        values = np.concatenate([to_numpy(own) for own in sentences])
    except (TypeError, ValueError) as error:
        raise InputError(f"the {what} are not all lists of tags ({error}).\n{_GIVE}") from error
    if values.ndim != 1 or values.dtype.kind not in "iuf" or (values % 1 != 0).any():
        raise InputError(f"the {what} are neither tags nor their indices.\n{_GIVE}")
    return _Column(values.astype(np.int64), lengths)


def _named(
    values: Any, kept: Array | None, places: Places, names: Sequence[str] | None, what: str
) -> list[str]:
    """The tags of the positions that are kept."""
    positions = np.arange(len(values)) if kept is None else np.flatnonzero(kept)
    if isinstance(values, list):
        tags = values if kept is None else list(compress(values, kept))
        strays = {tag for tag in set(tags) if not _is_tag(tag) or (names and tag not in names)}
        if strays:
            first, tag = next(pair for pair in enumerate(tags) if pair[1] in strays)
            known = f"one of class_names: {listed(names, 20)}" if names else "a text of one line"
            raise InputError(
                f"the {what} at {places.name(positions[first])} is {tag!r:.60}.\n"
                f"{did_you_mean(tag, list(names or ()))}Give {known}."
            )
        return tags
    indices = values[positions]
    is_stray = (indices < 0) | (indices >= (len(names) if names else np.inf))
    if is_stray.any():
        index, place = indices[is_stray.argmax()], places.name(positions[is_stray.argmax()])
        if index == _NOT_A_NUMBER:
            raise InputError(f"the logits at {place} hold NaN.\nLook for diverged weights.")
        allowed = f"from 0 to {len(names) - 1:,}" if names else "of 0 or more"
        raise InputError(
            f"the {what} at {place} is {index}.\nGive an index {allowed}, and label what is not "
            "scored with ignore_index."
        )
    return (np.array(names, dtype=object)[indices] if names else indices.astype(str)).tolist()


def _is_tag(tag: Any) -> bool:
    return isinstance(tag, str) and tag != "" and "\n" not in tag


def _scored_words(words: Any, kept: Array | None, ends: Array, places: Places) -> list[str]:
    """They may be given for the scored positions, or for all."""
    lengths, scored = np.array(list(map(len, words))), np.diff(ends, prepend=0)
    flat = [str(word).replace("\n", " ") or " " for word in chain.from_iterable(words)]
    if kept is not None and np.array_equal(lengths, places.lengths):
        return list(compress(flat, kept))
    refuse(
        lengths != scored,
        places.ids,
        lambda row, name: (
            f"{name} has {lengths[row]:,} words and {scored[row]:,} tags.\nGive a word for each."
        ),
    )
    return flat


def _doubt_scored_padding(kept: Array, lengths: Array, batch: Batch, ignore_index: int) -> None:
    mask = attention_mask(batch, (len(lengths), int(lengths[0])))
    if mask is not None and mask.size == kept.size and (kept & ~mask.ravel()).any():
        message = (
            "positions that the attention_mask hides have labels, and were scored as words. Pad "
            f"the labels with ignore_index ({ignore_index})."
        )
        batch.reading.doubt(Check("scored-padding", message))


def _lines(texts: list[str], ends: Array) -> Array:
    """A text for each sentence, whose lines are the `texts` up to the next of `ends`."""
    # Not `cut_at`: holding a list for every sentence at once makes scoring half as slow again.
    return ragged("\n".join(texts[start:end]) for start, end in pairwise([0, *ends.tolist()]))


def from_lines(sentences: Array) -> list[str]:
    """The reverse. No line is empty."""
    return "\n".join(filter(None, sentences)).split("\n")
