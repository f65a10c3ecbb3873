"""Checks on which samples were evaluated. They need only the saved content hashes."""

import numpy as np

from honesteval.core.errors import listed
from honesteval.core.hashing import UNREADABLE, mix
from honesteval.core.overlap import found_in
from honesteval.core.result import Check
from honesteval.core.store import TEST, Predictions


def sample_checks(saved: Predictions) -> list[Check]:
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
