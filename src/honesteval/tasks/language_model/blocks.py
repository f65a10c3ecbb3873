"""A document's sums, in blocks, so that a few long texts still have units to resample.

Where the text is known, blocks are stretches of it, and so the same under any tokeniser.
"""

import re
from itertools import pairwise

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio, rows_of_entries, take
from honesteval.core.predictions.store import identity_columns
from honesteval.core.weights import BLOCK, MIN_CLUSTERS, Rows

SUMS = ("nll", "tokens", "hits", "bytes", "words")  # a block's columns; the last two need the text
MOST_BLOCKS = 32  # of one document: enough for an interval, and as long as that allows
_FEWEST_TOKENS, _FEWEST_CHARACTERS = 32, 128  # of a block
_TOKENS_OF_A_TOPIC = 1000  # within a shorter block, a text's difficulty has not averaged out
_WHITE_SPACE = re.compile(r"\s+")


def block_sums(nll: Floats, is_hit: Array, text: str | None, starts: Array | None) -> Floats:
    """(blocks, sums) of one document. `starts` are its tokens' positions in `text`."""
    if text is None:
        edges, starts = _edges(len(nll), _FEWEST_TOKENS), np.arange(len(nll))
    elif starts is None:
        edges, starts = np.array([0, len(text)]), np.zeros(len(nll))
    else:
        edges = _edges(len(text), _FEWEST_CHARACTERS)

    def by_block(positions: Array, values: Array | None = None) -> Array:
        blocks = np.searchsorted(edges[1:-1], positions, side="right")
        return np.bincount(blocks, values, len(edges) - 1)

    sums = [by_block(starts, nll), by_block(starts), by_block(starts, is_hit)]
    if text is not None:
        sums.append(np.array([len(text[start:end].encode()) for start, end in pairwise(edges)]))
        # A split has a first piece, and one more for each gap.
        sums.append(by_block(np.array([0, *(gap.start() for gap in _WHITE_SPACE.finditer(text))])))
    return np.stack(sums, axis=1, dtype=np.float64)


def _edges(length: int, shortest: int) -> Array:
    count = min(max(length // shortest, 1), MOST_BLOCKS)
    return np.arange(count + 1) * length // count


def units(documents: Rows) -> Rows:
    """What is resampled: the user's groups, else the documents, else their blocks."""
    if "groups" in documents or documents.n >= MIN_CLUSTERS:
        return documents
    sums = np.concatenate(list(documents["blocks"]))
    if len(sums) == documents.n:
        return documents
    columns = take(identity_columns(documents), rows_of_entries(documents["blocks"]))
    return Rows({**columns, **dict(zip(SUMS, sums.T, strict=False)), BLOCK: np.arange(len(sums))})


def count_documents(rows: Rows) -> int:
    return len(np.unique(rows["ids"])) if BLOCK in rows else rows.n


def caution(rows: Rows, total: str, among: str) -> str | None:
    """Blocks stand in for independent samples only as far as they are independent."""
    if BLOCK not in rows:
        return None
    if (count := count_documents(rows)) > 1:
        return (
            f"it resamples blocks of only {count} documents, and so does not cover how other "
            "documents would differ"
        )
    if rows["tokens"].mean() < _TOKENS_OF_A_TOPIC:
        return "it resamples short blocks of one text, which share its topic and its style"
    residuals = rows[total] - rows[among] * ratio(rows[total].sum(), rows[among].sum())
    correlation = ratio(residuals[1:] @ residuals[:-1], residuals @ residuals, empty=0)
    if correlation > 1.645 / np.sqrt(rows.n):  # a one-sided test at 5%
        return "neighbouring blocks of the text are alike, and it takes them for independent"
    return None
