"""A result as a small table, for terminals and notebooks."""

from collections.abc import Sequence
from html import escape
from typing import Any

from honesteval.core.result import Result, Score

HEADER = ("metric", "value", "95% interval", "n", "")
SLICES_SHOWN = 8


def number(value: float | None) -> str:
    if value is None:
        return "null"
    if isinstance(value, int):
        return f"{value:,}"
    if abs(value) >= 1e9 or 0 < abs(value) < 1e-3:
        return f"{value:.3g}"
    return f"{value:.4f}" if abs(value) < 100 else f"{value:,.1f}"


def interval(ci: Sequence[float] | None) -> str:
    return "" if ci is None else f"[{number(ci[0])}, {number(ci[1])}]"


def printable(text: object) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def aligned(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """Cells as columns of plain text; the columns listed in `right` align right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pad = [str.rjust if column in right else str.ljust for column in range(len(widths))]
    return "\n".join(
        "  ".join(pad[i](cell, widths[i]) for i, cell in enumerate(row)).rstrip() for row in rows
    )


def score_row(name: str, score: Score) -> tuple[str, ...]:
    floor = "" if score.noise_floor is None else f"noise floor {number(score.noise_floor)}"
    return name, number(score.value), interval(score.ci), f"{score.n:,}", score.reason or floor


def recorded(provenance: dict[str, Any], path: str) -> Any:
    """A dotted key of the provenance, or None."""
    value: Any = provenance
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def provenance_lines(result: Result) -> list[str]:
    def line(title: str, *parts: tuple[str, str]) -> str:
        values = [(form, recorded(result.provenance, path)) for form, path in parts]
        shown = [form.format(str(value)) for form, value in values if value is not None]
        return f"{title}  {', '.join(shown) or 'none: predictions made elsewhere'}"

    return [
        line(
            "model",
            ("{}", "model.name"),
            ("checkpoint {:.12}", "checkpoint.sha256"),
            ("weights {:.12}", "model.weights_sha256"),
            ("{}", "hardware.device"),
            ("{}", "hardware.precision"),
        ),
        line(
            "data ",
            ("{}", "data.name"),
            ("split {}", "data.split"),
            ("{} samples", "data.n_samples"),
            ("fingerprint {:.12}", "data.fingerprint"),
        ),
    ]


def _tables(result: Result) -> list[list[tuple[str, ...]]]:
    tables = [[HEADER, *(score_row(key, score) for key, score in result.metrics.items())]]
    for column, values in result.slices.items():
        key = next(iter(result.metrics))
        rows = [score_row(value, scores[key]) for value, scores in values.items() if key in scores]
        hidden = len(rows) - SLICES_SHOWN
        more = [(f"and {hidden:,} more", "", "", "", "")] if hidden > 0 else []
        tables.append([(f"{column}, worst first", key, *HEADER[2:]), *rows[:SLICES_SHOWN], *more])
    return tables


def _notes(result: Result) -> list[str]:
    warnings = [f"warning [{check.code}]: {check.message}" for check in result.checks]
    where = [] if result.path is None else [f"run    {result.path}"]
    return [*warnings, *[""] * bool(warnings), *provenance_lines(result), *where]


def as_text(result: Result) -> str:
    tables = [aligned(table, right=(1, 3)) for table in _tables(result)]
    return "\n\n".join([*tables, printable("\n".join(_notes(result)))])


def html_table(rows: Sequence[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row(rows[0], 'th')}{''.join(row(cells, 'td') for cells in rows[1:])}</table>"


def as_html(result: Result) -> str:
    notes = escape("\n".join(_notes(result)))
    return "".join(map(html_table, _tables(result))) + f"<pre>{notes}</pre>"
