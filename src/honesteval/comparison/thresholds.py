"""Two models are set side by side as they would be used: each at its own threshold."""

from dataclasses import replace

from honesteval.core.metric import Panel
from honesteval.core.result import Result
from honesteval.core.score import AT_FITTED_THRESHOLD, threshold_of
from honesteval.runs.run import Run

_FITTED = "post/"


def with_stand_ins(run: Result, other: Result) -> Result:
    """Where only the other run has a fitted threshold, this one's given threshold stands in."""
    wanted = [
        key.removeprefix(_FITTED)
        for key, score in other.metrics.items()
        if AT_FITTED_THRESHOLD in score.definition.text and key not in run.metrics
    ]
    keys = [key for key in wanted if key in run.metrics]
    if not keys:
        return run
    own = Run.of(run)
    first = own.analysis.panels[0]
    again = Panel(first.rows, [m.under(_FITTED) for m in first.metrics if m.key in keys])
    analysis = replace(own.analysis, panels=[*own.analysis.panels, again])
    return replace(
        run,
        metrics=run.metrics | {_FITTED + key: run.metrics[key] for key in keys},
        _run=Run(run.provenance, run.path, own.predictions, own.plan, analysis),
    )


def threshold_notices(a: Result, b: Result) -> list[str]:
    notices: dict[tuple[str, ...], str] = {}
    for key in (key for key in a.metrics if key in b.metrics):
        both = tuple(threshold_of(run.metrics[key].definition) for run in (a, b))
        if both[0] != both[1]:
            first, second = (own.rstrip(".") or "At the default of 0.5" for own in both)
            notices.setdefault(
                both,
                f"In {key} and its like, each run decides at its own threshold. The baseline: "
                f"{first[0].lower()}{first[1:]}. The other: {second[0].lower()}{second[1:]}.",
            )
    return list(notices.values())
