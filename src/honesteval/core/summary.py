"""What a result shows of itself in a terminal or a notebook."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from honesteval._utils.nested import recorded
from honesteval._utils.tables import Block, render_blocks
from honesteval._utils.text import interval, number, printable
from honesteval.core.errors import listed
from honesteval.core.folds import NOT_INDEPENDENT, Folds
from honesteval.core.score import Check, Score, Scores

HEADER = ("metric", "value", "95% interval", "n", "")
SLICES_SHOWN = 8
CAUTION = "Caution on"


def score_row(name: str, score: Score) -> tuple[str, ...]:
    floor = "" if score.noise_floor is None else f"noise floor {number(score.noise_floor)}"
    note = score.reason or "; ".join(filter(None, [score.caution and "caution", floor]))
    return name, number(score.value), interval(score.ci), f"{score.n:,}", note


def by_reason(what: str, reasons: Mapping[str, str | None]) -> list[str]:
    """A line for each reason, with the names that have it."""
    names = defaultdict(list)
    for name, reason in reasons.items():
        if reason:
            names[reason].append(name)
    return [f"{what} {listed(these, 8)}: {reason}." for reason, these in names.items()]


def caution_lines(scores: Mapping[str, Score]) -> list[str]:
    return by_reason(CAUTION, {name: score.caution for name, score in scores.items()})


def slice_key(column: str, value: str, key: str) -> str:
    """What gates and MLflow call a slice's metric."""
    return f"slice/{column}/{value}/{key}"


def ranking_key(slices: Mapping[str, Scores], lead: Sequence[str]) -> str:
    """The metric that ranks a column's slices: the first leading one that they all have."""
    first = next(iter(slices.values()))
    return next(key for key in (*lead, *first) if all(key in own for own in slices.values()))


def score_tables(
    metrics: Scores, slices: Mapping[str, Mapping[str, Scores]], lead: Sequence[str]
) -> list[Block]:
    tables = [_table(HEADER, metrics)]
    for column, values in slices.items():
        key = ranking_key(values, lead)
        shown = {value: scores[key] for value, scores in list(values.items())[:SLICES_SHOWN]}
        header = (f"{column}, worst first", key, *HEADER[2:])
        tables.append(_table(header, shown, len(values) - len(shown)))
    return tables


def fold_tables(pooled: Scores, folds: Folds, lead: Sequence[str]) -> list[Block]:
    """Each fold's leading metrics, and every metric's mean and spread beside its pooled value."""
    keys = [key for key in lead if all(key in own for own in folds.scores.values())]
    each: list[Sequence[str]] = [(folds.column, "n", *keys)]
    for fold, scores in folds.scores.items():
        n = max(score.n for score in scores.values())
        each.append((fold, f"{n:,}", *(number(scores[key].value) for key in keys)))
    spreads: list[Sequence[str]] = [("metric", "pooled", "mean", "std", "min", "max")]
    for key, spread in folds.spreads.items():
        spreads.append((key, number(pooled[key].value), *map(number, spread)))
    notes = [*by_reason("No mean of", folds.left_out), NOT_INDEPENDENT]
    return [
        Block("Each fold", each, (), range(1, len(each[0]))),
        Block(f"Over the {len(folds.scores):,} folds", spreads, notes, range(1, 6)),
    ]


def _table(header: Sequence[str], scores: Scores, more: int = 0) -> Block:
    rows = [header, *(score_row(name, score) for name, score in scores.items())]
    if more:
        rows.append((f"and {more:,} more", "", "", "", ""))
    return Block("", rows, caution_lines(scores), (1, 3))


def notes(checks: Sequence[Check], provenance: Mapping[str, Any], path: Path | None) -> list[str]:
    def line(title: str, *parts: tuple[str, str]) -> str:
        values = [(form, recorded(provenance, key)) for form, key in parts]
        shown = [form.format(value) for form, value in values if value is not None]
        return f"{title}  {', '.join(shown) or 'none: predictions made elsewhere'}"

    lines = [f"warning [{check.code}]: {check.message}" for check in checks]
    if lines:
        lines.append("")
    model = line(
        "model",
        ("{}", "model.name"),
        ("checkpoint {!s:.12}", "checkpoint.sha256"),
        ("weights {!s:.12}", "model.weights_sha256"),
        ("{}", "hardware.device"),
        ("{}", "hardware.precision"),
    )
    data = line(
        "data ",
        ("{}", "data.name"),
        ("split {}", "data.split"),
        ("{} samples", "data.n_samples"),
        ("weighted (effective size {})", "data.sample_weight.effective_size"),
        ("fingerprint {!s:.12}", "data.fingerprint"),
    )
    lines += [model, data]
    if path is not None:
        lines.append(f"run    {path}")
    return lines


def render(tables: Sequence[Block], notes: Sequence[str], format: str) -> str:
    """As `text` or `html`."""
    text = "\n".join(notes)
    below = f"<pre>{escape(text)}</pre>" if format == "html" else printable(text)
    return f"{render_blocks(tables, format)}\n\n{below}"
