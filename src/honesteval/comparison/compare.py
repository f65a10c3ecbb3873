"""`compare`: runs on the same samples, each against the first, unit by unit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from honesteval._utils.nested import recorded
from honesteval._utils.progress import Advance, part_of, slow_progress
from honesteval._utils.tables import render_blocks
from honesteval.comparison import pairing
from honesteval.comparison.differences import Pair
from honesteval.comparison.layout import comparison_blocks
from honesteval.comparison.slices import slice_differences
from honesteval.core.difference import Difference, SliceDifferences
from honesteval.core.errors import InputError, warn
from honesteval.core.format import FORMAT
from honesteval.core.metric import Metric, Panel
from honesteval.core.options import Seed, conform
from honesteval.core.result import Result
from honesteval.core.score import Score
from honesteval.runs.plan import is_custom
from honesteval.runs.run import Run
from honesteval.runs.slices import slice_columns
from honesteval.stats.intervals import Estimates
from honesteval.stats.paired import paired_tests
from honesteval.stats.verdicts import Untested, judged

_NO_CODE = "it is users' code, which a run folder does not hold: compare the results in Python"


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
        return render_comparison(self, "text")

    def _repr_html_(self) -> str:
        return render_comparison(self, "html")


def render_comparison(comparison: Comparison, format: str) -> str:
    return render_blocks(comparison_blocks(comparison.pairs, comparison.unpaired), format)


def compare(*runs: Result, names: Sequence[str] | None = None, seed: int = 0) -> Comparison:
    """Test whether runs on the same samples are better or worse than the first.

    The test is paired: each resample is the same for both runs.

    Args:
        *runs: Two results or more, the baseline first. `load` opens a run folder as one.
        names: What to call them. By default, they are named after what sets them apart.
        seed: Of the resamples.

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
    pairs = _against_first(runs, names, conform(seed, Seed, "seed"))
    for notice in dict.fromkeys(notice for pair in pairs for notice in pair.notices):
        warn(f"[pairing] {notice}")
    return Comparison(pairs)


def families(runs: Sequence[Result]) -> list[dict[str, Result]]:
    """The runs by name, put together where they share their samples."""
    found: list[dict[str, Result]] = []
    for name, run in zip(pairing.names_of(runs), runs, strict=True):
        for family in found:
            if not pairing.refusal(next(iter(family.values())), run):
                family[name] = run
                break
        else:
            found.append({name: run})
    return found


def compare_sweep(runs: Sequence[Result], seed: int = 0) -> Comparison:
    """Each run against the first that shares its samples, as a sweep over splits needs."""
    pairs, unpaired = [], {}
    for family in families(runs):
        pairs += _against_first(list(family.values()), list(family), seed)
        if len(family) == 1:
            unpaired[next(iter(family))] = "no other run was measured on its samples"
    return Comparison(pairs, unpaired)


def _against_first(runs: Sequence[Result], names: Sequence[str], seed: int) -> list[Pair]:
    pairs: list[Pair] = []
    families: dict[str, dict[int, Untested]] = defaultdict(dict)
    with slow_progress("comparing") as advance:
        for run, name in zip(runs[1:], names[1:], strict=True):
            each = part_of(advance, 1 / (len(runs) - 1))
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                pair, tests = _pair(runs[0], run, (names[0], name), seed, each)
            for key, plain in pair.metrics.items():
                families[key][len(pairs)] = plain, tests[key]
            pairs.append(pair)
    for key, family in families.items():
        for place, difference in judged(family).items():
            pairs[place].metrics[key] = difference
    return pairs


def _pair(
    a: Result, b: Result, names: tuple[str, str], seed: int, advance: Advance
) -> tuple[Pair, Estimates]:
    """Its differences are not judged yet, since that depends on the other runs."""
    keys = dict.fromkeys([*a.lead[:1], *a.metrics, *b.metrics])
    left_out = {key: why for key in keys if (why := incomparable(a, b, key))}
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
    )
    return pair, tests


def _plain(was: Score, now: Score) -> Difference:
    assert was.value is not None and now.value is not None
    return Difference(was.value, now.value, now.value - was.value, was.definition)


def _slices(
    a: Result, b: Result, compared: dict[str, Difference], seed: int, advance: Advance
) -> SliceDifferences:
    """In the first of the compared metrics that has slices."""
    if not a.slices:
        return {}
    panels = Run.of(a).analysis.panels, Run.of(b).analysis.panels
    first, second = _metrics_by_key(panels[0]), _metrics_by_key(panels[1])
    for key, overall in compared.items():
        if key in first and key in second:
            rows = panels[0][first[key][0]].rows, panels[1][second[key][0]].rows
            metrics = first[key][1], second[key][1]
            if any(slice_columns(rows[0])):
                return slice_differences(*rows, metrics, overall, seed, advance)
    return {}


def incomparable(a: Result, b: Result, key: str) -> str | None:
    """Why two runs' values of one metric may not be set side by side."""
    if key not in a.metrics or key not in b.metrics:
        return "only one of the runs has it"
    first, second = a.metrics[key], b.metrics[key]
    ours, theirs = asdict(first.definition), asdict(second.definition)
    if part := next((part for part in ours if ours[part] != theirs[part]), None):
        return f"its definitions differ in their {part}: {ours[part]!r} and {theirs[part]!r}"
    sizes = [len(recorded(run.provenance, "data.classes") or ()) for run in (a, b)]
    if first.definition.averaging == "macro" and sizes[0] != sizes[1]:
        return f"it is a mean over {sizes[0]:,} classes in one run and {sizes[1]:,} in the other"
    if first.value is None or second.value is None:
        return f"it has no value in a run ({first.reason or second.reason})"
    return None


def _tests(
    a: Result, b: Result, keys: Sequence[str], left_out: dict[str, str], seed: int, advance: Advance
) -> Estimates:
    """Tests the keys panel by panel, and adds to `left_out` those whose samples differ."""
    panels = Run.of(a).analysis.panels, Run.of(b).analysis.panels
    first, second = _metrics_by_key(panels[0]), _metrics_by_key(panels[1])
    found: Estimates = {}
    together: dict[tuple[int, int], list[tuple[Metric, Metric]]] = defaultdict(list)
    for key in keys:
        if key in first and key in second:
            together[first[key][0], second[key][0]].append((first[key][1], second[key][1]))
        else:
            score = (b if key in first else a).metrics[key]
            custom = any(is_custom(key, run.provenance["evaluation"]) for run in (a, b))
            found[key] = _NO_CODE if custom else score.ci_reason or _NO_CODE
    for (i, j), metrics in together.items():
        rows = panels[0][i].rows, panels[1][j].rows
        if cause := pairing.other_set(a, b, *rows) or pairing.other_severity(
            a, b, metrics[0][0].key
        ):
            left_out |= {
                m.key: f"it was measured on different samples: {cause}" for m, _ in metrics
            }
            continue
        for pair in metrics:
            for run, own, metric in zip((a, b), rows, pair, strict=True):
                _refuse_stale(
                    run, run.metrics[metric.key], metric.key, metric.reduce(own.observed)[0]
                )
        found |= paired_tests(*rows, metrics, seed, part_of(advance, 1 / len(together)))
    return found


def _metrics_by_key(panels: Sequence[Panel]) -> dict[str, tuple[int, Metric]]:
    """Each metric, beside the place of its panel."""
    return {
        metric.key: (place, metric)
        for place, panel in enumerate(panels)
        for metric in panel.metrics
    }


def _refuse_stale(run: Result, score: Score, key: str, value: float) -> None:
    """The test would be of other numbers than those that are shown."""
    if not np.isclose(value, score.value or 0, rtol=1e-6, atol=1e-6):
        raise InputError(
            f"{run.path or 'a result'} holds {key} = {score.value}, and its predictions give "
            f"{value}.\nCheck it with honesteval verify, or rescore it."
        )
