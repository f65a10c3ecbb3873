"""What a result shows of itself in a terminal or a notebook."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from honesteval._utils.nested import recorded
from honesteval._utils.tables import Block, render_blocks
from honesteval._utils.text import interval, number, printable
from honesteval.core.score import Check, Score, Scores

HEADER = ("metric", "value", "95% interval", "n", "")
SLICES_SHOWN = 8


def score_row(name: str, score: Score) -> tuple[str, ...]:
    floor = "" if score.noise_floor is None else f"noise floor {number(score.noise_floor)}"
    return name, number(score.value), interval(score.ci), f"{score.n:,}", score.reason or floor


def ranking_key(slices: Mapping[str, Scores], lead: Sequence[str]) -> str:
    """The metric that ranks a column's slices: the first leading one that they all have."""
    first = next(iter(slices.values()))
    return next(key for key in (*lead, *first) if all(key in own for own in slices.values()))


def score_tables(
    metrics: Scores, slices: Mapping[str, Mapping[str, Scores]], lead: Sequence[str]
) -> list[Block]:
    tables = [[HEADER, *(score_row(key, score) for key, score in metrics.items())]]
    for column, values in slices.items():
        key = ranking_key(values, lead)
        rows = [score_row(value, scores[key]) for value, scores in values.items()]
        if len(rows) > SLICES_SHOWN:
            rows[SLICES_SHOWN:] = [(f"and {len(rows) - SLICES_SHOWN:,} more", "", "", "", "")]
        tables.append([(f"{column}, worst first", key, *HEADER[2:]), *rows])
    return [Block("", rows, numbers=(1, 3)) for rows in tables]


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
