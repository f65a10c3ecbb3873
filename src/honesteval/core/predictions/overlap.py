"""Inputs that stand in two sets, by their content."""

from collections.abc import Mapping

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError
from honesteval.core.predictions.hashing import UNREADABLE


def found_in(samples: Mapping[str, Array], hashes: Array) -> Array:
    """Which of `samples` have an input with one of these hashes."""
    own = samples.get("input_hashes", np.full(len(samples["ids"]), UNREADABLE, dtype=np.uint64))
    return np.isin(own, hashes) & (own != UNREADABLE)


def shared_beyond_chance(fitted: Mapping[str, Array], scored: Mapping[str, Array]) -> int:
    """How many inputs two sets share; 0 where they are so few that chance explains it."""
    if "input_hashes" not in fitted or "input_hashes" not in scored:
        return 0
    hashes = [
        np.setdiff1d(part["input_hashes"], np.uint64(UNREADABLE)) for part in (fitted, scored)
    ]
    shared, smaller = len(np.intersect1d(hashes[0], hashes[1])), min(map(len, hashes))
    by_chance = shared == 1 and len(hashes[1]) > 1
    many = shared > min(smaller / 2, max(5, smaller / 20)) and not by_chance
    if many and not _as_often_as_repeats(fitted["input_hashes"], scored["input_hashes"]):
        return shared
    return 0


def refuse_fitting_on_scored(
    fitted: Mapping[str, Array], scored: Mapping[str, Array], names: tuple[str, str]
) -> None:
    """A few shared inputs are a matter for the `train-overlap` check. More are not."""
    if shared := shared_beyond_chance(fitted, scored):
        raise InputError(
            f"{shared:,} inputs of the {names[0]} set are also in the {names[1]} set, so what is "
            "fitted would be scored on its own data.\nGive sets that share no samples."
        )


def _as_often_as_repeats(fitted: Array, scored: Array) -> bool:
    """Of few possible inputs, a new draw is in a set as often as its own repeat (Good-Turing)."""
    if np.array_equal(np.sort(fitted), np.sort(scored)):
        return False
    counts = np.unique(scored, return_counts=True)[1]
    chance = counts[counts > 1].sum() / len(scored)
    error = np.sqrt(chance * (1 - chance) * (1 / len(fitted) + 2 / len(scored)))
    return bool(np.isin(fitted, scored).mean() <= chance + 3 * error)
