"""Signs that the labels and the predictions do not speak of entities in the same way."""

import numpy as np

from honesteval.core.errors import listed
from honesteval.core.score import Check
from honesteval.metrics.confusion import MIN_LABELS
from honesteval.metrics.entities import Scheme
from honesteval.tasks.token_classification.tagging import Tagging


def other_type_names(tagging: Tagging) -> list[Check]:
    """As where a model says PER and the labels say person."""
    types = np.array(tagging.types, dtype=object)
    labelled, found = (
        np.bincount(s.types, minlength=len(types)) for s in (tagging.true, tagging.found)
    )
    never_found, never_labelled = (labelled > 0) & (found == 0), (found > 0) & (labelled == 0)
    spelt_alike = {name.lower()[:3] for name in types[never_found]}
    is_twin = any(name.lower()[:3] in spelt_alike for name in types[never_labelled])
    if not is_twin and min(labelled[never_found].sum(), found[never_labelled].sum()) < MIN_LABELS:
        return []
    message = (
        f"the types {listed(types[never_labelled])} are only predicted, and "
        f"{listed(types[never_found])} only labelled. If they are the same types, give them the "
        "same names."
    )
    return [Check("ambiguous-classes", message)]


def other_scheme(tagging: Tagging, strict_scheme: Scheme | None) -> list[Check]:
    true = tagging.spans(tagging.labels, None)
    if strict_scheme is not None and (lost := ~true.among(tagging.true)).any():
        first = tagging.place(true.first[lost.argmax()])
        message = (
            f"{lost.sum():,} of {len(lost):,} labelled entities are not well formed under "
            f"{strict_scheme}, first at {first}, and do not count as they stand. Set scheme to "
            "that of the labels, or use decoding=lenient."
        )
        return [Check("tag-scheme", message)]
    hits = true.where(true.among(tagging.spans(tagging.predicted, None)))
    differ = tagging.labels != tagging.predicted
    otherwise = int((differ[hits.first] | differ[hits.last]).sum())
    if otherwise >= max(MIN_LABELS, len(hits.first) / 2):
        message = (
            f"{otherwise:,} of the {len(hits.first):,} entities that were found have other tags "
            "than their labels, so the two follow different schemes. That lowers tok/Acc; convert "
            "one of them."
        )
        return [Check("tag-scheme", message)]
    return []
