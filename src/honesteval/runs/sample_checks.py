"""Checks on which samples were evaluated. They need only what was saved of them."""

import numpy as np

from honesteval.core.errors import listed
from honesteval.core.predictions.hashing import UNREADABLE, fingerprint, mix
from honesteval.core.predictions.overlap import found_in, shared_beyond_chance
from honesteval.core.predictions.store import TEST, Predictions
from honesteval.core.score import Check
from honesteval.core.weights import SAMPLE_WEIGHT, Rows


def sample_checks(saved: Predictions) -> list[Check]:
    return _shared_inputs(saved) + _same_samples(saved) + _unweighted_sets(saved)


def _same_samples(saved: Predictions) -> list[Check]:
    """A further set that is the test set again, or another one under a new name."""
    messages, changed = [], saved.facts.get("changed_by_collation", ())
    outside = [name for name in saved.named("ood") if name not in changed]
    for name in outside:
        if shared := shared_beyond_chance(saved.identity(name), saved.identity(TEST)):
            messages.append(f"{shared:,} inputs of the {name} set are the test set's own")
    severities = saved.facts.get("severity", {})
    shifted = [name for name in saved.named("shift") if name not in changed]
    shifted = [name for name in shifted if severities.get(name) != 0]
    for names in ([TEST, *shifted], outside):
        if len(names) < 2:
            continue
        first_with: dict[str, str] = {}
        for name in names:
            identity = saved.identity(name)
            if UNREADABLE in identity.get("input_hashes", [UNREADABLE]):
                continue
            first = first_with.setdefault(fingerprint(identity), name)
            if first != name:
                messages.append(f"the {name} set has the same samples as the {first} set")
    remedy = "so its numbers tell nothing new. Give each set data of its own."
    return [Check("same-samples", f"{message}, {remedy}") for message in messages]


def _unweighted_sets(saved: Predictions) -> list[Check]:
    if Rows(saved.identity(TEST)).sample_weights is None:
        return []
    names = [name for name in saved.named("shift") if SAMPLE_WEIGHT not in saved.identity(name)]
    message = (
        f"the test set is weighted and {listed(names)} is not, so their numbers do not compare. A "
        "shifted set takes the test set's weights only if it has the same ids and labels; "
        "evaluate any other as a test set of its own."
    )
    return [Check("unweighted-samples", message)] if names else []


def _shared_inputs(saved: Predictions) -> list[Check]:
    test = saved.identity(TEST)
    if "input_hashes" not in test:
        return []
    ids, hashes, checks = test["ids"], test["input_hashes"], []
    in_order = np.sort(hashes[hashes != UNREADABLE])
    if (in_order[1:] == in_order[:-1]).any():
        _, first, content = np.unique(hashes, return_index=True, return_inverse=True)
        copies = np.flatnonzero((first[content] != np.arange(len(ids))) & (hashes != UNREADABLE))
        pairs = listed(f"{ids[copy]} repeats {ids[first[content[copy]]]}" for copy in copies)
        whole = len(np.unique(mix(hashes) ^ test.get("label_hashes", np.uint64(0))))
        message = (
            f"{len(copies):,} of {len(ids):,} inputs repeat an earlier one ({pairs}), "
            f"{min(len(ids) - whole, len(copies)):,} of them with its label too. They weigh "
            "double and make the intervals too narrow: remove them, or give them one group."
        )
        checks.append(Check("duplicate-samples", message))
    for name in saved.named("pretrain") + saved.named("train") + saved.named("calibration"):
        shared = ids[found_in(test, saved.identity(name)["input_hashes"])]
        if len(shared):
            message = (
                f"{len(shared):,} of {len(ids):,} inputs also stand in the {name} set (samples "
                f"{listed(shared)}), which flatters the model. Remove them from one of the two."
            )
            checks.append(Check("train-overlap", message))
    return checks
