"""The metrics that a user asks for: keys, or patterns whose matches are averaged."""

import re
from collections.abc import Mapping, Sequence

from honesteval.core.errors import InputError, did_you_mean, listed
from honesteval.core.result import Result


def matching_keys(run: Result, metric: str) -> list[str]:
    """A `*` stops at a slash, or `shift/*/cls/Acc` would take in the post-processed values too."""
    if metric in run.metrics:
        return [metric]
    parts = (re.escape(part).replace(r"\*", "[^/]*") for part in metric.split("**"))
    pattern = re.compile(".*".join(parts))
    return sorted(key for key in run.metrics if pattern.fullmatch(key))


def refuse_unknown_metrics(
    runs: Mapping[str, Result], metrics: Sequence[str], averaged: bool = True
) -> None:
    """A metric must be in some run, and what a pattern averages must be of one kind."""
    for metric in metrics:
        matches = {
            key: run.metrics[key].definition
            for run in runs.values()
            for key in matching_keys(run, metric)
        }
        if not matches:
            known = list(dict.fromkeys(key for run in runs.values() for key in run.metrics))
            raise InputError(
                f"none of the runs ({listed(runs, 3)}) has a metric {metric!r}.\n"
                f"{did_you_mean(metric, known)}Choose from: {listed(known, 30)}."
            )
        kinds = {(own.unit, own.higher_is_better): key for key, own in matches.items()}
        if averaged and len(kinds) > 1:
            raise InputError(
                f"{metric!r} would average {listed(kinds.values())}, which differ in their unit or "
                "direction.\nGive a narrower pattern, such as 'shift/*/cls/Acc'."
            )


def leading_metrics(runs: Sequence[Result]) -> list[str]:
    """Those that lead the runs, and the first one's mean over their shifted sets."""
    lead = list(dict.fromkeys(key for run in runs for key in run.lead))
    under_shift = f"shift/*/{lead[0]}"
    if any(matching_keys(run, under_shift) for run in runs):
        lead.insert(1, under_shift)
    return lead
