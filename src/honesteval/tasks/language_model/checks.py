"""Signs that some of the documents, or some of their text, were not scored."""

import numpy as np

from honesteval.core.errors import listed
from honesteval.core.score import Check
from honesteval.core.weights import Rows

# A document's lead-in is what is not predicted of it. That of one token is saved as its label.
NO_LEAD_IN, LONG_LEAD_IN = -1, -2


def empty_documents(documents: Rows) -> list[Check]:
    empty = documents["ids"][documents["tokens"] == 0]
    message = (
        f"no token is predicted in {len(empty):,} of {documents.n:,} documents (samples "
        f"{listed(empty)}), so they count nowhere. Leave out empty texts, and look whether "
        "truncation has cut off all that has labels."
    )
    return [Check("empty-documents", message)] if len(empty) else []


def unscored_text(documents: Rows) -> list[Check]:
    """A start token is no part of the text, and is the same in every document."""
    lead_ins = np.unique(documents["lead_in"])
    if "bytes" not in documents or (len(lead_ins) == 1 and lead_ins[0] != LONG_LEAD_IN):
        return []
    message = (
        "some tokens of the documents are not predicted, and all of `text` is counted. If they "
        "are part of it, lm/BitsPerByte and lm/WordPerplexity are too low: begin the ids with a "
        "start token, and leave a prompt that has no labels out of `text`."
    )
    return [Check("unscored-text", message)]
