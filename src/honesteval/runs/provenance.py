"""What a run records of itself."""

from typing import Any

import numpy as np

from honesteval._utils.environment import environment
from honesteval._utils.nested import merged
from honesteval._utils.secrets import masked
from honesteval.core.errors import InputError
from honesteval.core.format import FORMAT
from honesteval.core.options import to_spec
from honesteval.core.predictions.hashing import fingerprint
from honesteval.core.predictions.store import TEST, Predictions
from honesteval.core.weights import Rows
from honesteval.runs.plan import Plan
from honesteval.stats.intervals import METHODS_VERSION
from honesteval.stats.resampling import effective_size


def describe_samples(plan: Plan, saved: Predictions) -> dict[str, Any]:
    """What the predictions themselves show."""

    def samples(name: str) -> dict[str, Any]:
        identity = saved.identity(name)
        record = {"n_samples": len(identity["ids"]), "fingerprint": fingerprint(identity)}
        if (weights := Rows(identity).sample_weights) is not None:
            return {**record, "sample_weight": {"effective_size": round(effective_size(weights))}}
        return record

    test = saved.identity(TEST)
    data = {
        **samples(TEST),
        "fingerprint_of": "inputs and labels" if "input_hashes" in test else "ids and labels",
        "n_groups": len(np.unique(test["groups"])) if "groups" in test else None,
        **plan.task.describe(),
        "sets": {name: samples(name) for name in saved.sets if name != TEST},
    }
    return {
        "format": FORMAT,
        "data": data,
        "reading": saved.facts.get("reading", {}).get("choices", {}),
        "evaluation": plan.to_json(),
        "interval_methods": METHODS_VERSION,
        "seed": plan.seed,
    }


def new_record(split: str | None, given: Any) -> dict[str, Any]:
    """The provenance so far of predictions that were made elsewhere."""
    return masked(merged(base_provenance(split), environment(), users_provenance(given)))


def base_provenance(split: str | None) -> dict[str, Any]:
    """The keys that every run has, whether or not anything is known of them."""
    data = dict.fromkeys(("classes", "transform", "selection", "revision"))
    return {
        "checkpoint": {"path": None, "sha256": None},
        "model": {"weights_sha256": None},
        "data": {"split": "unspecified" if split is None else str(split), **data},
        "reading": dict.fromkeys(("output", "target", "class_axis", "checkpoint_entry")),
    }


def users_provenance(given: Any) -> dict[str, Any]:
    record = to_spec(given or {})
    if not isinstance(record, dict):
        raise InputError(
            'provenance is not a dict.\nGive one such as {"data": {"revision": "v2"}}.'
        )
    sections = ("checkpoint", "model", "data", "evaluation", "files", "hardware", "versions")
    for key in sections:
        if not isinstance(record.get(key, {}), dict):
            raise InputError(
                f"provenance[{key!r}] would replace a section of the record.\n"
                f'Give a dict to add to it, such as {{"{key}": {{"note": ...}}}}.'
            )
    return record
