"""report.html: one file, with no script and nothing fetched. It knows no task."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from honesteval._utils.nested import flatten, recorded
from honesteval._utils.tables import Row, numeric_columns, plain, rows_of, shown
from honesteval._utils.text import shortened
from honesteval.core.checks import CHECK_CODES
from honesteval.core.difference import SliceDifferences
from honesteval.core.errors import listed
from honesteval.core.exhibits import SHOWN_MISTAKES, Table
from honesteval.core.folds import folds_of, without_folds
from honesteval.core.result import Result
from honesteval.core.score import Scores
from honesteval.core.summary import fold_tables, ranking_key
from honesteval.core.task import Task
from honesteval.report.html import embedded_figure, template
from honesteval.report.methods import methods
from honesteval.report.previews import Preview, previews

# Beyond these the page would be slow to open; the CSV files hold everything.
_ROWS, _CELLS = 1000, 12_000
MOST_SLICES = 100
_SLICE_COLUMNS = 5
_OPEN_METRICS = 45  # later families start folded
_UNSORTED_ROWS = 30
_SHIFT = "shift/"
_ENGINE_FAMILIES = {"cplx/": "Complexity", _SHIFT: "Under shift"}
_MAIN_FACTS = (
    "model.name",
    "model.class",
    "model.revision",
    "checkpoint.path",
    "checkpoint.sha256",
    "model.weights_sha256",
    "data.name",
    "data.split",
    "data.revision",
    "data.n_samples",
    "data.n_groups",
    "data.sample_weight",
    "data.classes",
    "data.selection",
    "data.transform",
    "data.fingerprint",
    "reading",
    "hardware.device",
    "hardware.accelerator",
    "hardware.precision",
    "seed",
    "command",
    "git.commit",
    "git.dirty",
    "versions.honesteval",
    "versions.torch",
    "time",
)


@dataclass(frozen=True)
class _Grid:
    """A table as the page shows it."""

    header: Row
    rows: Sequence[Row]
    numeric: Sequence[bool]
    total: int
    order: str | None = None


def report_page(
    result: Result,
    task: Task,
    tables: Mapping[str, Sequence[Row]],
    figures: Sequence[tuple[str, bytes]],
    mistakes: Table,
    inputs: Mapping[Any, Any],
    gaps: SliceDifferences,
) -> str:
    """`tables` are keyed by their files' names; `figures` are titles with their PNGs."""
    all_checks = (*CHECK_CODES, *task.check_codes)
    embedded = [embedded_figure(title, png) for title, png in figures]
    worst, cards = _mistakes(mistakes, inputs)
    main, others = _facts(result.provenance)
    folds = folds_of(result.slices, result.provenance)
    return template("report.html").render(
        result=result,
        slices=without_folds(result.slices, result.provenance),
        folds=fold_tables(result.metrics, folds, result.lead) if folds else [],
        known=partial(recorded, result.provenance),
        skipped=[c for c in all_checks if c not in result.provenance["evaluation"]["checks"]],
        all_checks=all_checks,
        leading=result.lead,
        slice_keys={name: slice_keys(own, result.lead) for name, own in result.slices.items()},
        families=list(_families(result.metrics, {**_ENGINE_FAMILIES, **task.families})),
        slice_limit=MOST_SLICES,
        gaps=gaps,
        figures=[*embedded[:1], *sorted(embedded[1:], key=lambda figure: figure["wide"])],
        tables={
            name: _grid(rows, task.table_order.get(name.removesuffix(".csv")))
            for name, rows in tables.items()
        },
        worst=worst,
        cards=cards,
        facts=main,
        more_facts=others,
        methods=methods(result, task),
    )


def slice_keys(slices: Mapping[str, Scores], lead: Sequence[str]) -> list[str]:
    """The columns of a table of slices; the first ranks them."""
    first = next(iter(slices.values()))
    keys = [ranking_key(slices, lead), *(key for key in lead if key in first)]
    return list(dict.fromkeys(keys))[:_SLICE_COLUMNS]


def _family_title(key: str, titles: Mapping[str, str]) -> str:
    prefix = next((prefix for prefix in titles if key.startswith(prefix)), None)
    if prefix is None:
        return key.partition("/")[0] if "/" in key else "Other"
    set_name, _, within = key.removeprefix(prefix).partition("/")
    if prefix == _SHIFT and within and f"{set_name}/" not in titles:
        return f"{titles[prefix]}: {set_name}"
    return titles[prefix]


def _families(metrics: Scores, titles: Mapping[str, str]) -> Iterator[tuple[str, Scores, bool]]:
    """The metrics of each namespace, with its title and whether it starts open."""
    families: dict[str, Scores] = {}
    for key, score in metrics.items():
        families.setdefault(_family_title(key, titles), {})[key] = score
    above = 0
    for title, scores in families.items():
        unfolded = above == 0 or above + len(scores) <= _OPEN_METRICS
        above += len(scores) * unfolded
        yield title, scores, unfolded


def _grid(table: Sequence[Row], order: str | None = None) -> _Grid:
    """A long table is shown worst first by the column `order`."""
    header, *rows = _with_intervals_joined(table)
    if order in header and len(rows) > _UNSORTED_ROWS:
        merits = [plain(row[header.index(order)]) for row in rows]
        ranks = sorted(range(len(rows)), key=lambda i: (merits[i] is None, merits[i] or 0))
        rows = [rows[i] for i in ranks]
    else:
        order = None
    kept = rows[: min(_ROWS, _CELLS // max(len(header), 1))]
    # An id or a class is a name, even if made of digits: it gets no thousands separator.
    named = [name in ("id", "class", "row", "group") for name in header]
    cells = [
        [shown(str(cell) if named[i] and cell is not None else cell) for i, cell in enumerate(row)]
        for row in kept
    ]
    return _Grid(header, cells, numeric_columns([header, *kept]), len(rows), order)


def _with_intervals_joined(table: Sequence[Row]) -> list[Row]:
    """The columns `X_ci_low` and `X_ci_high` become one, beside `X`."""
    columns = {name: cells for name, *cells in zip(*table, strict=True)}
    joined: list[Row] = []
    for name in table[0]:
        if name in columns:
            joined.append([name, *columns[name]])
        if f"{name}_ci_low" in columns and f"{name}_ci_high" in columns:
            lows, highs = columns.pop(f"{name}_ci_low"), columns.pop(f"{name}_ci_high")
            ends = [(plain(low), plain(high)) for low, high in zip(lows, highs, strict=True)]
            joined.append(["95% interval", *(None if None in both else both for both in ends)])
    return list(zip(*joined, strict=True)) if joined else list(table)


def _mistakes(table: Table, inputs: Mapping[Any, Any]) -> tuple[_Grid, list[list[Preview]]]:
    """The table, and what each row's card shows; no cards unless there are pictures or text."""
    table = {name: column[:SHOWN_MISTAKES] for name, column in table.items()}
    ids = [plain(sample) for sample in table.get("id", [])]
    cards = [previews(inputs[sample]) if sample in inputs else [] for sample in ids]
    if all(part.description is not None for card in cards for part in card):
        if any(cards):
            table["input"] = ["; ".join(str(part.description) for part in card) for card in cards]
        cards = []
    return _grid(rows_of(table)), cards


def _facts(provenance: dict[str, Any]) -> tuple[dict[str, str], dict[str, str]]:
    """What a reader looks for first, and all the rest."""
    flat = flatten(provenance, lambda path, value: isinstance(value, dict) and len(value) <= 100)
    facts = {path: _fact(path, value) for path, value in flat.items() if value is not None}
    paths = [p for main in _MAIN_FACTS for p in facts if f"{p}.".startswith(f"{main}.")]
    return {path: facts.pop(path) for path in paths}, facts


def _fact(path: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        value = shlex.join(map(str, value)) if path == "command" else listed(value, 30) or "none"
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return shortened(text, 2000)
