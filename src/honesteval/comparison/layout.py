"""A comparison as titled tables with notes."""

from collections.abc import Mapping, Sequence
from typing import Any

from honesteval._utils.tables import Block
from honesteval._utils.text import counted, interval, number
from honesteval.comparison.differences import Pair, Summary
from honesteval.core.difference import Difference
from honesteval.core.errors import listed
from honesteval.core.summary import CAUTION, SLICES_SHOWN, by_reason

_VALUE_SHOWN = 40  # characters of a value in the provenance
_NUMBERS = (1, 2, 3, 5)  # the columns that are aligned right
_OF_CHECKPOINTS = (
    "Intervals cover the sampling of the test set, not training seeds: two seeds of one method "
    "often get a verdict. To compare methods, train each several times and use --group-by."
)
_OF_METHODS = "Intervals cover the sampling of the test set and the spread of each method's runs."


def comparison_blocks(pairs: Sequence[Pair], unpaired: Mapping[str, str]) -> list[Block]:
    blocks = []
    for pair in pairs:
        rivals = sum(other.baseline == pair.baseline for other in pairs)
        blocks.append(_differences(pair, rivals, "runs", _OF_CHECKPOINTS))
        blocks += _slice_blocks(pair)
        if pair.provenance:
            rows = [(key, *map(_brief, values)) for key, values in pair.provenance.items()]
            blocks.append(Block("What differs", [("provenance", "baseline", "run"), *rows]))
    return blocks + unpaired_blocks(unpaired)


def unpaired_blocks(unpaired: Mapping[str, str]) -> list[Block]:
    rows: list[Sequence[str]] = [("run", "why"), *unpaired.items()]
    return [Block("Not compared", rows)] if unpaired else []


def _differences(pair: Pair, rivals: int, kind: str, covered: str) -> Block:
    notes = [*_flips(pair), *_doubts(pair.metrics), *by_reason("Left out", pair.left_out)]
    if len(pair.metrics) > 1:
        notes.append(
            f"{next(iter(pair.metrics))} leads. The others are not corrected for their number: "
            "between equal models, 1 metric in 20 gets a verdict by chance."
        )
    if rivals > 1:
        notes.append(f"P-values and intervals are Holm-corrected over {rivals} {kind}.")
    notes += [covered, *check_lines(pair.checks)]
    title = f"{pair.run} against the baseline {pair.baseline}, on {pair.n:,} samples"
    return Block(title, _rows("metric", pair.metrics), [*notes, *pair.notices], _NUMBERS)


def _flips(pair: Pair) -> list[str]:
    if not pair.flips:
        return []
    return [
        f"In {pair.run}, {pair.flips['changed']:,} of {pair.n:,} answers flipped: "
        f"{pair.flips['right_to_wrong']:,} from right to wrong, and "
        f"{pair.flips['wrong_to_right']:,} from wrong to right."
    ]


def check_lines(fired: Mapping[str, Sequence[str]]) -> list[str]:
    return [f"The check {code} fired in {listed(runs)}." for code, runs in fired.items()]


def _slice_blocks(pair: Pair) -> list[Block]:
    """A long column shows the slices that have a verdict, and the worst of the others."""
    blocks = []
    for column, values in pair.slices.items():
        if not values:
            continue
        (key,) = next(iter(values.values()))
        found = {value: by_key[key] for value, by_key in values.items()}
        shown = {
            value: own
            for place, (value, own) in enumerate(found.items())
            if place < SLICES_SHOWN or own.verdict != "cannot tell"
        }
        notes = _doubts(shown)
        if hidden := len(found) - len(shown):
            notes.append(f"Not shown: {counted(hidden, 'further slice')} without a verdict.")
        if (tested := sum(own.ci is not None for own in found.values())) > 1:
            notes.append(f"P-values and intervals are Holm-corrected over {tested:,} slices.")
        title = f"{key} of {pair.run} by {column}, the worst change first"
        blocks.append(Block(title, _rows(column, shown), notes, _NUMBERS))
    return blocks


def _rows(kind: str, differences: Mapping[str, Difference]) -> list[Sequence[str]]:
    rows: list[Sequence[str]] = [
        (kind, "baseline", "run", "difference", "95% interval", "p", "verdict")
    ]
    for name, found in differences.items():
        values = number(found.baseline), number(found.value), _signed(found.difference)
        rows.append((name, *values, interval(found.ci), _p(found.p_value), _verdict(found)))
    return rows


def _doubts(differences: Mapping[str, Difference]) -> list[str]:
    reasons = {name: found.reason for name, found in differences.items()}
    cautions = {name: found.caution for name, found in differences.items()}
    return [*by_reason(CAUTION, cautions), *by_reason("No verdict on", reasons)]


def study_blocks(
    pairs: Sequence[Pair],
    methods: Mapping[str, Mapping[str, Summary]],
    runs: Mapping[str, Sequence[str]],
    left_out: Mapping[str, Mapping[str, str]],
    notices: Sequence[str],
) -> list[Block]:
    """The verdicts, and then each method's means."""
    blocks = [_differences(pair, len(pairs), "methods", _OF_METHODS) for pair in pairs]
    for method, summaries in methods.items():
        rows: list[Sequence[str]] = [("metric", "mean", "std", "min", "max", "95% interval")]
        for key, own in summaries.items():
            std = "" if own.std is None else number(own.std)
            rows.append(
                (key, number(own.mean), std, number(own.min), number(own.max), interval(own.ci))
            )
        notes = [
            f"Runs: {listed(runs[method], 10)}.",
            *by_reason(CAUTION, {key: own.caution for key, own in summaries.items()}),
            *by_reason("No interval for", {key: own.ci_reason for key, own in summaries.items()}),
            *by_reason("Left out", left_out[method]),
            *([] if pairs else notices),
        ]
        title = f"{method}: {counted(len(runs[method]), 'run')}"
        blocks.append(Block(title, rows, notes, (1, 2, 3, 4)))
    return blocks


def verdict_sentence(pair: Pair, key: str) -> str:
    found = pair.metrics.get(key)
    if found is None:
        return f"{pair.run} cannot be compared with {pair.baseline} in {key}: {pair.left_out[key]}."
    relation = (
        "cannot be told from" if found.verdict == "cannot tell" else f"is {found.verdict} than"
    )
    tested = f" {interval(found.ci)}" if found.ci else ""
    doubt = f" Caution: {found.caution}." if found.caution else ""
    return (
        f"{pair.run} {relation} {pair.baseline} in {key}: {number(found.value)} against "
        f"{number(found.baseline)}, a difference of {_signed(found.difference)}{tested}.{doubt}"
    )


def first_metric_blocks(pairs: Sequence[Pair]) -> list[Block]:
    """For each baseline, a row for each run that was set against it."""
    blocks = []
    for baseline in dict.fromkeys(pair.baseline for pair in pairs):
        own = [pair for pair in pairs if pair.baseline == baseline]
        key = own[0].lead[0]
        found = {pair.run: pair.metrics[key] for pair in own if key in pair.metrics}
        left_out = by_reason("Left out", {pair.run: pair.left_out.get(key) for pair in own})
        notices = dict.fromkeys(notice for pair in own for notice in pair.notices)
        flips = [line for pair in own for line in _flips(pair)]
        notes = [*flips, *_doubts(found), *left_out, _OF_CHECKPOINTS, *notices]
        title = f"{key} of each run against {baseline}"
        blocks.append(Block(title, _rows("run", found), notes, _NUMBERS))
    return blocks


def leading_block(pair: Pair) -> Block:
    """The leading metrics alone, with all that casts doubt on them."""
    found = {key: pair.metrics[key] for key in pair.lead if key in pair.metrics}
    left_out = {key: pair.left_out.get(key) for key in pair.lead}
    notes = [*_flips(pair), *_doubts(found), *by_reason("Left out", left_out)]
    notes += check_lines(pair.checks)
    for column, values in pair.slices.items():
        verdicts = {value: own.verdict for value in values for own in values[value].values()}
        if worse := [value for value, verdict in verdicts.items() if verdict == "worse"]:
            notes.append(f"It is worse where {column} is {listed(worse)}.")
    title = f"{pair.run} against {pair.baseline}, on {pair.n:,} samples"
    return Block(title, _rows("metric", found), [*notes, *pair.notices], _NUMBERS)


def _verdict(found: Difference) -> str:
    needs = f" (could show {number(found.detectable)})" if found.detectable else ""
    return found.verdict + needs + ("; caution" if found.caution else "")


def _signed(value: float) -> str:
    return f"+{number(value)}" if value > 0 else number(value)


def _p(value: float | None) -> str:
    if value is None:
        return ""
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"


def _brief(value: Any) -> str:
    text = "" if value is None else " ".join(str(value).split())
    half = _VALUE_SHOWN // 2 - 1
    return text if len(text) <= _VALUE_SHOWN else f"{text[:half]}...{text[-half:]}"
