"""A comparison as titled tables with notes."""

from collections.abc import Mapping, Sequence
from typing import Any

from honesteval._utils.tables import Block
from honesteval._utils.text import counted, interval, number
from honesteval.comparison.differences import Group, Pair
from honesteval.core.difference import Difference
from honesteval.core.errors import listed
from honesteval.core.summary import CAUTION, SLICES_SHOWN, by_reason

_VALUE_SHOWN = 40  # characters of a value in the provenance
_NUMBERS = (1, 2, 3, 5)  # the columns that are aligned right


def comparison_blocks(pairs: Sequence[Pair], unpaired: Mapping[str, str]) -> list[Block]:
    blocks = []
    for pair in pairs:
        rivals = sum(other.baseline == pair.baseline for other in pairs)
        blocks.append(_differences(pair, rivals))
        blocks += _slice_blocks(pair)
        if pair.provenance:
            rows = [(key, *map(_brief, values)) for key, values in pair.provenance.items()]
            blocks.append(Block("What differs", [("provenance", "baseline", "run"), *rows]))
    return blocks + unpaired_blocks(unpaired)


def unpaired_blocks(unpaired: Mapping[str, str]) -> list[Block]:
    rows: list[Sequence[str]] = [("run", "why"), *unpaired.items()]
    return [Block("Not compared", rows)] if unpaired else []


def _differences(pair: Pair, rivals: int) -> Block:
    notes = [*_doubts(pair.metrics), *by_reason("Left out", pair.left_out)]
    if len(pair.metrics) > 1:
        notes.append(
            f"{next(iter(pair.metrics))} leads. The others are not corrected for their number: "
            "between equal models, 1 metric in 20 gets a verdict by chance."
        )
    if rivals > 1:
        notes.append(f"P-values and intervals are Holm-corrected over {rivals} runs.")
    notes.append("Intervals cover the sampling of the test set, not training seeds.")
    title = f"{pair.run} against the baseline {pair.baseline}, on {pair.n:,} samples"
    return Block(title, _rows("metric", pair.metrics), [*notes, *pair.notices], _NUMBERS)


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


def group_blocks(groups: Sequence[Group]) -> list[Block]:
    blocks = []
    for group in groups:
        rows: list[Sequence[str]] = [("metric", "mean", "std", "min", "max")]
        for key, found in group.metrics.items():
            std = "" if found.std is None else number(found.std)
            rows.append((key, number(found.mean), std, number(found.min), number(found.max)))
        count = counted(len(group.runs), "run")
        title = f"{group.key} = {group.value}: {count}, split {group.split}"
        notes = [f"Runs: {listed(group.runs, 10)}.", *by_reason("Left out", group.left_out)]
        blocks.append(Block(title, rows, notes, (1, 2, 3, 4)))
    return blocks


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
