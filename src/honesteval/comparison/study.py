"""`compare_methods`: is one method better, allowing for the training seeds and the test set?"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from honesteval._utils.files import PathLike
from honesteval._utils.tables import Block, render_blocks
from honesteval.comparison import pairing
from honesteval.comparison.differences import Pair, Summary, fired_checks
from honesteval.comparison.layout import study_blocks
from honesteval.comparison.methods import Methods, Named
from honesteval.comparison.metric_choice import refuse_unknown_metrics
from honesteval.core.errors import InputError, listed, warn
from honesteval.core.format import FORMAT
from honesteval.core.options import Seed, conform
from honesteval.core.result import Result
from honesteval.runs.run import load
from honesteval.stats.verdicts import Untested, judged

RunOrFolder = Result | PathLike


@dataclass(frozen=True, repr=False)
class Study:
    """What `compare_methods` returns. Print it for the verdicts and the means.

    Attributes:
        methods: For each method and metric, a `Summary` of its runs.
        pairs: Each method against the first.
        runs: The names of the runs that count for each method.
        left_out: For each method, the metrics of which its runs have no mean, with the reason.
        notices: What the verdicts do not cover, and the runs that were not counted.

    Example:
        >>> task, labels = he.Classification(2), [0, 1] * 50
        >>> def run(right):
        ...     guesses = labels[:right] + labels[::-1][right:]
        ...     return he.score(task, targets=labels, predictions=guesses)
        >>> study = he.compare_methods({"old": [run(70), run(72)], "new": [run(90), run(92)]})
        >>> list(study.methods), study.pairs[0].run
        (['old', 'new'], 'new')
    """

    methods: dict[str, dict[str, Summary]]
    pairs: list[Pair]
    runs: dict[str, list[str]]
    left_out: dict[str, dict[str, str]]
    notices: list[str]

    def to_json(self) -> dict[str, Any]:
        """All of it as dicts and lists."""
        return {"format": FORMAT, **asdict(self)}

    def __repr__(self) -> str:
        return render_blocks(blocks_of(self), "text")

    def _repr_html_(self) -> str:
        return render_blocks(blocks_of(self), "html")


def blocks_of(study: Study) -> list[Block]:
    return study_blocks(study.pairs, study.methods, study.runs, study.left_out, study.notices)


def compare_methods(
    methods: Mapping[str, Iterable[RunOrFolder] | RunOrFolder],
    *,
    metrics: str | Sequence[str] | None = None,
    seed: int = 0,
) -> Study:
    """Test whether methods are better or worse than the first, from several trainings of each.

    The verdict allows for both the spread between a method's runs and the sampling of the test
    set. `compare` allows only for the second, and so tells checkpoints apart, not methods.

    Args:
        methods: For each method, its runs on the same samples: results or run folders. Runs with
            identical weights count once.
        metrics: Keys, or patterns such as `shift/*/cls/Acc` whose matches are averaged. By
            default, every metric.
        seed: Of the resamples.

    Example:
        >>> task, labels = he.Classification(2), [0, 1] * 50
        >>> def run(right):
        ...     guesses = labels[:right] + labels[::-1][right:]
        ...     return he.score(task, targets=labels, predictions=guesses)
        >>> study = he.compare_methods({"old": [run(70), run(72)], "new": [run(90), run(92)]})
        >>> round(study.methods["new"]["cls/Acc"].mean, 2)
        0.91
        >>> study.pairs[0].metrics["cls/Acc"].verdict
        'better'
    """
    named = _named(methods)
    runs = {name: run for own in named.values() for name, run in own.items()}
    if refusal := pairing.first_refusal(runs):
        raise InputError(refusal)
    wanted = [metrics] if isinstance(metrics, str) else list(metrics or ())
    refuse_unknown_metrics(runs, wanted)
    study = study_of(named, wanted, conform(seed, Seed, "seed"))
    for notice in study.notices:
        warn(f"[methods] {notice}")
    return study


def _named(methods: Mapping[str, Iterable[RunOrFolder] | RunOrFolder]) -> dict[str, Named]:
    if not isinstance(methods, Mapping) or not methods:
        raise InputError(
            "there are no methods to compare.\n"
            'Give a dict of their runs, such as {"mlp": [a0, a1], "cnn": [b0, b1]}.'
        )
    named: dict[str, Named] = {}
    for method, given in methods.items():
        is_one = isinstance(given, str) or not isinstance(given, Iterable)
        own: list[Any] = [given] if is_one else list(given)  # type: ignore[arg-type]
        runs = [load(run) if isinstance(run, str | os.PathLike) else run for run in own]
        pairing.refuse_non_results(runs)
        if not runs:
            raise InputError(f"the method {method!r} has no runs.\nGive it some, or leave it out.")
        named[str(method)] = {f"{method}[{place}]": run for place, run in enumerate(runs)}
    return named


def study_of(named: Mapping[str, Named], metrics: Sequence[str], seed: int = 0) -> Study:
    """For runs that pair. Without `metrics`, all of them, the leading one first."""
    runs = [run for own in named.values() for run in own.values()]
    every_key = [*runs[0].lead[:1], *(key for run in runs for key in run.metrics)]
    wanted = list(dict.fromkeys(metrics or every_key))
    methods = Methods(named, wanted, seed)
    summaries = {name: {key: methods.summary(name, key) for key in wanted} for name in named}
    notices = list(methods.notices)
    if single := [name for name, own in methods.runs.items() if len(own) == 1]:
        notices.append(
            f"Training seeds are not covered for {listed(single)}: with one run, a verdict holds "
            "for that checkpoint, and not for its method. Train it with three seeds or more."
        )
    return Study(
        methods={
            name: {key: found for key, found in own.items() if not isinstance(found, str)}
            for name, own in summaries.items()
        },
        pairs=_against_first(methods, wanted, list(metrics) or runs[0].lead, notices),
        runs={name: list(own) for name, own in methods.runs.items()},
        left_out={
            name: {key: found for key, found in own.items() if isinstance(found, str)}
            for name, own in summaries.items()
        },
        notices=notices,
    )


def _against_first(
    methods: Methods, metrics: Sequence[str], lead: list[str], notices: list[str]
) -> list[Pair]:
    baseline, *others = methods.runs
    first = next(iter(methods.runs[baseline].values()))
    pairs = {
        name: Pair(
            baseline=baseline,
            run=name,
            n=first.provenance["data"]["n_samples"],
            metrics={},
            left_out={},
            notices=notices,
            provenance={},
            lead=lead,
            checks=fired_checks({**methods.runs[baseline], **methods.runs[name]}),
        )
        for name in others
    }
    for metric in metrics:
        family = {}
        for name in others:
            if reason := methods.mismatch([baseline, name], metric):
                pairs[name].left_out[metric] = reason
            else:
                family[name] = _with_caution_on_seeds(methods, baseline, name, metric)
        for name, difference in judged(family).items():
            pairs[name].metrics[metric] = difference
    return list(pairs.values())


def _with_caution_on_seeds(methods: Methods, baseline: str, method: str, metric: str) -> Untested:
    plain, test = methods.difference(baseline, method, metric)
    single = [own for own in (baseline, method) if len(methods.runs[own]) == 1]
    if not single or isinstance(test, str):
        return plain, test
    cautions = [test.caution, f"training seeds are not covered for {listed(single)}"]
    return plain, replace(test, caution="; ".join(filter(None, cautions)))
