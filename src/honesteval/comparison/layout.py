"""A comparison as titled tables with notes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from honesteval._utils.tables import Block
from honesteval._utils.text import counted, interval, number
from honesteval.comparison.differences import Difference, Group, Pair
from honesteval.core.errors import listed

_VALUE_SHOWN = 40  # characters of a value in the provenance


def comparison_blocks(pairs: Sequence[Pair], unpaired: Mapping[str, str]) -> list[Block]:
    blocks = []
    for pair in pairs:
        rivals = sum(other.baseline == pair.baseline for other in pairs)
        blocks.append(_differences(pair, rivals))
        if pair.provenance:
            rows = [(key, *map(_brief, values)) for key, values in pair.provenance.items()]
            blocks.append(Block("What differs", [("provenance", "baseline", "run"), *rows]))
    return blocks + unpaired_blocks(unpaired)


def unpaired_blocks(unpaired: Mapping[str, str]) -> list[Block]:
    rows: list[Sequence[str]] = [("run", "why"), *unpaired.items()]
    return [Block("Not compared", rows)] if unpaired else []


def _differences(pair: Pair, rivals: int) -> Block:
    rows: list[Sequence[str]] = [
        ("metric", "baseline", "run", "difference", "95% interval", "p", "verdict")
    ]
    for key, found in pair.metrics.items():
        values = number(found.baseline), number(found.value), _signed(found.difference)
        rows.append((key, *values, interval(found.ci), _p(found.p_value), _verdict(found)))
    reasons = {key: found.reason for key, found in pair.metrics.items() if found.reason}
    notes = [*_by_reason("No verdict on", reasons), *_by_reason("Left out", pair.left_out)]
    if rivals > 1:
        notes.append(f"P-values and intervals are Holm-corrected over {rivals} runs.")
    notes.append("Intervals cover the sampling of the test set, not training seeds.")
    title = f"{pair.run} against the baseline {pair.baseline}, on {pair.n:,} samples"
    return Block(title, rows, [*notes, *pair.notices], (1, 2, 3, 5))


def group_blocks(groups: Sequence[Group]) -> list[Block]:
    blocks = []
    for group in groups:
        rows: list[Sequence[str]] = [("metric", "mean", "std", "min", "max")]
        for key, found in group.metrics.items():
            std = "" if found.std is None else number(found.std)
            rows.append((key, number(found.mean), std, number(found.min), number(found.max)))
        count = counted(len(group.runs), "run")
        title = f"{group.key} = {group.value}: {count}, split {group.split}"
        notes = [f"Runs: {listed(group.runs, 10)}.", *_by_reason("Left out", group.left_out)]
        blocks.append(Block(title, rows, notes, (1, 2, 3, 4)))
    return blocks


def _by_reason(what: str, reasons: dict[str, str]) -> list[str]:
    keys = defaultdict(list)
    for key, reason in reasons.items():
        keys[reason].append(key)
    return [f"{what} {listed(these, 8)}: {reason}." for reason, these in keys.items()]


def _verdict(found: Difference) -> str:
    needs = f" (could show {number(found.detectable)})" if found.detectable else ""
    return found.verdict + needs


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
