"""Which runs were measured on the same samples, and so may stand in one column."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from honesteval._utils.nested import recorded
from honesteval.comparison import pairing
from honesteval.core.predictions.store import TEST
from honesteval.core.result import Result
from honesteval.runs.run import Run

Named = dict[str, Result]
_NOT_THE_SAMPLES = ("transform", "collate", "batch_size", "num_workers")  # keys of `data`


def sample_sets(runs: Mapping[str, Result], method_of: Mapping[str, str]) -> list[Named]:
    """Stricter than what `compare` pairs with a notice: a table's reader sees no notice.

    Other inputs under the same labels may be a corrupted copy. They count as the same samples only
    where each method has a preprocessing of its own that explains them.
    """
    same_inputs: list[Named] = []
    for name, run in runs.items():
        for found in same_inputs:
            others = pairing.representatives(found).values()
            if not any(pairing.refusal(o, run) or pairing.inputs_differ(o, run) for o in others):
                found[name] = run
                break
        else:
            same_inputs.append({name: run})
    sources: dict[str, list[Named]] = defaultdict(list)
    for found in same_inputs:
        sources[repr(_source(next(iter(found.values()))))].append(found)
    sets = []
    for alike in sources.values():
        if _differ_by_preprocessing(alike, method_of):
            sets.append({name: run for name, run in runs.items() if any(name in s for s in alike)})
        else:
            sets += alike
    return [part for found in sets for part in _by_further_sets(found, method_of)]


def split_by(runs: Mapping[str, Result], label: Callable[[str], str]) -> dict[str, Named]:
    """`label` takes a run's name."""
    found: dict[str, Named] = defaultdict(dict)
    for name, run in runs.items():
        found[label(name)][name] = run
    return dict(found)


def _by_further_sets(runs: Named, method_of: Mapping[str, str]) -> list[Named]:
    """One method's runs under other corruptions or OOD sets are no repeats of one another."""

    def further_sets(name: str) -> str:
        sets = recorded(runs[name].provenance, "data.sets") or ()
        return repr(sorted(own for own in sets if own.startswith(("shift", "ood"))))

    methods = split_by(runs, method_of.__getitem__).values()
    if all(len(split_by(own, further_sets)) == 1 for own in methods):
        return [runs]
    return list(split_by(runs, further_sets).values())


def _source(run: Result) -> list[Any]:
    config = recorded(run.provenance, "config.data") or {}
    chosen = [(key, value) for key, value in config.items() if key not in _NOT_THE_SAMPLES]
    return [
        sorted(chosen),
        *(recorded(run.provenance, f"data.{k}") for k in ("split", "n_samples")),
    ]


def _differ_by_preprocessing(sets: Sequence[Named], method_of: Mapping[str, str]) -> bool:
    methods = [method for found in sets for method in {method_of[name] for name in found}]
    if len(sets) == 1 or len(methods) > len(set(methods)):
        return False
    runs = {name: run for found in sets for name, run in found.items()}
    if pairing.first_refusal(runs):
        return False
    firsts = [next(iter(found.values())) for found in sets]
    ids = Run.of(firsts[0]).predictions.identity(TEST)["ids"]
    transforms = {repr(recorded(run.provenance, "data.transform")) for run in firsts}
    return len(transforms) == len(sets) or not np.array_equal(ids, np.arange(len(ids)))
