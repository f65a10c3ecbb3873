"""`compare`: runs on the same samples, each against the first, unit by unit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from honesteval._utils.progress import Advance, part_of, slow_progress
from honesteval._utils.tables import render_blocks
from honesteval.comparison import pairing
from honesteval.comparison.differences import Pair, fired_checks
from honesteval.comparison.layout import comparison_blocks
from honesteval.comparison.measured import measured_metrics, why_untestable
from honesteval.comparison.metric_choice import matching_keys, refuse_unknown_metrics
from honesteval.comparison.slices import slice_differences
from honesteval.comparison.thresholds import with_stand_ins
from honesteval.core.difference import Difference, SliceDifferences
from honesteval.core.errors import InputError, warn
from honesteval.core.folds import fold_column
from honesteval.core.format import FORMAT
from honesteval.core.options import Seed, conform
from honesteval.core.result import Result
from honesteval.core.score import Score, without_threshold
from honesteval.runs.slices import slice_columns
from honesteval.stats.intervals import Estimates
from honesteval.stats.paired import paired_tests
from honesteval.stats.verdicts import Untested, judged


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns. Print it for a table of the differences.

    Attributes:
        pairs: Each run against its baseline.
        unpaired: The runs of a sweep that could not be compared, each with the reason.

    Example:
        >>> task, labels = he.Classification(2), [0, 1] * 50
        >>> old = he.score(task, targets=labels, predictions=labels[:70] + [1, 0] * 15)
        >>> new = he.score(task, targets=labels, predictions=labels[:90] + [1, 0] * 5)
        >>> [pair.run for pair in he.compare(old, new, names=["old", "new"]).pairs]
        ['new']
    """

    pairs: list[Pair]
    unpaired: dict[str, str] = field(default_factory=dict)

    @property
    def metrics(self) -> dict[str, Difference]:
        """The differences by metric, where two runs were compared."""
        if len(self.pairs) != 1:
            raise InputError(
                f"{len(self.pairs)} runs were compared with a baseline.\n"
                "Choose one: comparison.pairs[0].metrics."
            )
        return self.pairs[0].metrics

    def to_json(self) -> dict[str, Any]:
        """All of it as dicts and lists, as `compare --json` prints it."""
        return {"format": FORMAT, **asdict(self)}

    def __repr__(self) -> str:
        return render_blocks(comparison_blocks(self.pairs, self.unpaired), "text")

    def _repr_html_(self) -> str:
        return render_blocks(comparison_blocks(self.pairs, self.unpaired), "html")


def compare(
    *runs: Result,
    names: Sequence[str] | None = None,
    seed: int = 0,
    metrics: str | Sequence[str] | None = None,
) -> Comparison:
    """Test whether runs on the same samples are better or worse than the first.

    The test is paired: each resample is the same for both runs. It tells checkpoints apart, even
    two seeds of one method; for methods, use `compare_methods`.

    Args:
        *runs: Two results or more, the baseline first. `load` opens a run folder as one.
        names: What to call them. By default, they are named after what sets them apart.
        seed: Of the resamples.
        metrics: Only these keys, or those that a pattern such as `cal/*` matches.

    Example:
        >>> task, labels = he.Classification(2), [0, 1] * 50
        >>> old = he.score(task, targets=labels, predictions=labels[:70] + [1, 0] * 15)
        >>> new = he.score(task, targets=labels, predictions=labels[:90] + [1, 0] * 5)
        >>> he.compare(old, new).metrics["cls/Acc"].verdict
        'better'
    """
    pairing.refuse_non_results(runs)
    if len(runs) < 2:
        raise InputError(
            "a comparison needs two runs or more.\nName the baseline, then the others."
        )
    names = pairing.names_of(runs) if names is None else [str(name) for name in names]
    if not len(names) == len(set(names)) == len(runs):
        raise InputError(f"{names} do not name {len(runs)} runs.\nGive each a name of its own.")
    for run, name in zip(runs[1:], names[1:], strict=True):
        if cause := pairing.refusal(runs[0], run):
            raise InputError(f"{names[0]} and {name} cannot be compared: {cause}")
    keys = _chosen(dict(zip(names, runs, strict=True)), metrics)
    pairs = _against_first(runs, names, keys, conform(seed, Seed, "seed"))
    for notice in dict.fromkeys(notice for pair in pairs for notice in pair.notices):
        warn(f"[pairing] {notice}")
    return Comparison(pairs)


def _chosen(runs: Mapping[str, Result], metrics: str | Sequence[str] | None) -> list[str]:
    """The keys that are asked for; none where all are."""
    wanted = [metrics] if isinstance(metrics, str) else list(metrics or ())
    refuse_unknown_metrics(runs, wanted, averaged=False)
    keys = (key for own in wanted for run in runs.values() for key in matching_keys(run, own))
    return list(dict.fromkeys(keys))


def _families(runs: Mapping[str, Result]) -> list[dict[str, Result]]:
    """The runs, put together where they share their samples."""
    found: list[dict[str, Result]] = []
    for name, run in runs.items():
        for family in found:
            if not pairing.refusal(next(iter(family.values())), run):
                family[name] = run
                break
        else:
            found.append({name: run})
    return found


def compare_sweep(
    runs: Sequence[Result], metrics: Sequence[str] = (), tested: bool = True
) -> Comparison:
    """Each run against the first that shares its samples, as a sweep over splits needs.

    Without `tested`, it only finds the runs that have no partner.
    """
    pairs, unpaired = [], {}
    named = dict(zip(pairing.names_of(runs), runs, strict=True))
    keys = _chosen(named, metrics)
    for family in _families(named):
        if tested:
            pairs += _against_first(list(family.values()), list(family), keys, seed=0)
        if len(family) == 1:
            unpaired[next(iter(family))] = "no other run was measured on its samples"
    return Comparison(pairs, unpaired)


def _against_first(
    runs: Sequence[Result], names: Sequence[str], keys: list[str], seed: int
) -> list[Pair]:
    pairs: list[Pair] = []
    families: dict[str, dict[int, Untested]] = defaultdict(dict)
    with slow_progress("comparing") as advance:
        for run, name in zip(runs[1:], names[1:], strict=True):
            each = part_of(advance, 1 / (len(runs) - 1))
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                pair, tests = _pair(runs[0], run, (names[0], name), keys, seed, each)
            for key, plain in pair.metrics.items():
                families[key][len(pairs)] = plain, tests[key]
            pairs.append(pair)
    for key, family in families.items():
        for place, difference in judged(family).items():
            pairs[place].metrics[key] = difference
    return pairs


def _pair(
    a: Result, b: Result, names: tuple[str, str], chosen: list[str], seed: int, advance: Advance
) -> tuple[Pair, Estimates]:
    """Its differences are not judged yet, since that depends on the other runs."""
    a, b = with_stand_ins(a, b), with_stand_ins(b, a)
    keys = dict.fromkeys(chosen or [*a.lead[:1], *a.metrics, *b.metrics])
    left_out = {key: why for key in keys if (why := pairing.incomparable(a, b, key))}
    for_slices = 0.5 if a.slices else 0.0  # of the work
    wanted = [key for key in keys if key not in left_out]
    tests = _tests(a, b, wanted, left_out, seed, part_of(advance, 1 - for_slices))
    metrics = {key: _plain(a.metrics[key], b.metrics[key]) for key in keys if key not in left_out}
    pair = Pair(
        baseline=names[0],
        run=names[1],
        n=b.provenance["data"]["n_samples"],
        metrics=metrics,
        left_out=left_out,
        notices=pairing.notices(a, b),
        provenance=pairing.provenance_differences(a, b),
        slices=_slices(a, b, metrics, seed, part_of(advance, for_slices)),
        lead=chosen or a.lead,
        checks=fired_checks(dict(zip(names, (a, b), strict=True))),
        flips=pairing.flips(a, b),
    )
    return pair, tests


def _plain(was: Score, now: Score) -> Difference:
    assert was.value is not None and now.value is not None
    shared = (
        was.definition if was.definition == now.definition else without_threshold(was.definition)
    )
    return Difference(was.value, now.value, now.value - was.value, shared)


def _slices(
    a: Result, b: Result, compared: dict[str, Difference], seed: int, advance: Advance
) -> SliceDifferences:
    """In the first of the compared metrics that has slices."""
    if not a.slices:
        return {}
    first, second = measured_metrics(a), measured_metrics(b)
    folds = [column for run in (a, b) if (column := fold_column(run.provenance))]
    for key, overall in compared.items():
        if key in first and key in second and any(slice_columns(first[key].rows)):
            rows = first[key].rows, second[key].rows
            metrics = first[key].metric, second[key].metric
            return slice_differences(*rows, metrics, overall, folds, seed, advance)
    return {}


def _tests(
    a: Result, b: Result, keys: Sequence[str], left_out: dict[str, str], seed: int, advance: Advance
) -> Estimates:
    """Tests the keys panel by panel, and adds to `left_out` those whose samples differ."""
    first, second = measured_metrics(a), measured_metrics(b)
    found: Estimates = {}
    together: dict[tuple[int, int], list[str]] = defaultdict(list)
    for key in keys:
        if key in first and key in second:
            together[first[key].panel, second[key].panel].append(key)
        else:
            found[key] = why_untestable(b if key in first else a, key)
    for own in together.values():
        rows = first[own[0]].rows, second[own[0]].rows
        if cause := pairing.other_set(a, b, *rows) or pairing.other_severity(a, b, own[0]):
            left_out |= dict.fromkeys(own, f"it was measured on different samples: {cause}")
            continue
        for key in own:
            first[key].checked_value(a)
            second[key].checked_value(b)
        metrics = [(first[key].metric, second[key].metric) for key in own]
        found |= paired_tests(*rows, metrics, seed, part_of(advance, 1 / len(together)))
    return found
