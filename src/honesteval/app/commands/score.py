"""`honesteval score FILE`. Torch is imported only to read a tensor file."""

import argparse
import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np

from honesteval.app.console import notice, printing
from honesteval.app.runs import new_folder, parse_options
from honesteval.core.errors import InputError, listed
from honesteval.core.files import file_sha256
from honesteval.core.options import build
from honesteval.core.result import Result
from honesteval.core.task import task_class
from honesteval.engine.folder import refuse_taken
from honesteval.engine.score import score
from honesteval.sources.predictions.files import TASKS, read_predictions
from honesteval.sources.predictions.reading import Reading, Request, Source
from honesteval.sources.tables import read_lines
from honesteval.tracking import Tracking

_FLAGS = {
    "what is in the file (usual names need no flag; A,B may also be a pattern such as 'p_*')": {
        "--task": ("TASK", ", ".join(TASKS)),
        "--target": ("COLUMN", "the labels or true values"),
        "--probs": ("A,B", "a probability for each class, or one for the positive class"),
        "--logits": ("A,B", "a logit for each class, or one for the positive class"),
        "--pred": ("COLUMN", "predicted labels or values"),
        "--confidence": ("COLUMN", "the probability of the predicted label"),
        "--std": ("COLUMN", "the standard deviation of a normal prediction"),
        "--params": ("NAME=COLUMN,..", "the parameters of another dist_family"),
        "--positive": ("CLASS", "the positive one of two classes"),
        "--classes": ("A,B", "all class names in index order, or @FILE with one a line"),
        "--group": ("COLUMN", "a patient or a document; intervals resample whole groups"),
        "--metadata": ("A,B", "columns whose values are each scored as a slice"),
        "--labels": ("FILE", "a second file with the labels, joined on an id"),
        "--id": ("COLUMN", "the samples' ids; HERE,THERE where the labels file has another name"),
        "--sheet": ("NAME", "the sheet of a workbook"),
    },
    "the run": {
        "--out": ("DIR", "the run folder; default: a new one under outputs/"),
        "--name": ("NAME", "the model's name; default: the file's"),
        "--split": ("NAME", "the split to record"),
        "--metrics": ("A,B", "further metrics, such as cal/ClasswiseECE"),
        "--tracking": ("URI", "none, or an MLflow URI; default: the usual store"),
        "--experiment": ("NAME", "the MLflow experiment; default: honesteval"),
    },
}
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a table or an array file, gzipped or not")
    parser.add_argument(
        "options", nargs="*", metavar="key=value", help="options of the task, such as n_bins=10"
    )
    content, outcome = groups = [parser.add_argument_group(title) for title in _FLAGS]
    for group, flags in zip(groups, _FLAGS.values(), strict=True):
        for flag, (value, summary) in flags.items():
            group.add_argument(flag, metavar=value, help=summary)
    content.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="for 1,234: . or ,")
    content.add_argument("--same-order", action="store_true", help="pair --labels by row, not id")
    parser.set_defaults(experiment=Tracking.experiment)
    outcome.add_argument("--seed", type=int, default=0, help="of the intervals")
    outcome.add_argument("--no-intervals", action="store_true", help="values only")
    outcome.add_argument("--strict", action="store_true", help="exit with 1 if a check fires")
    outcome.add_argument("--json", action="store_true", help="print results.json")


def run(args: argparse.Namespace) -> int:
    out = refuse_taken(new_folder() if args.out is None else args.out)
    options = _options(args.options)
    tracking = options.pop("tracking", args.tracking)  # as `honesteval run` spells it
    flags = {field.name: getattr(args, field.name) for field in dataclasses.fields(Request)}
    request = Request(**{**flags, "classes": _classes(args.classes)})
    reading = read_predictions(args.file, request, options)
    notice(_account(reading))
    task = build(task_class(reading.task), reading.options, f"the {reading.task} task")
    store = dataclasses.replace(Tracking.of(tracking or True), experiment=args.experiment)

    def evaluation() -> Result:
        try:
            return score(
                task,
                **reading.arguments,
                metrics=args.metrics.split(",") if args.metrics else (),
                intervals=not args.no_intervals,
                strict=args.strict,
                seed=args.seed,
                split=args.split,
                out=out,
                tracking=None if tracking == "none" else store,
                provenance=_provenance(reading, args.name),
            )
        except InputError as error:
            raise InputError(_with_row(str(error), reading)) from None

    status = printing(evaluation, args.json)
    if args.json:
        notice(f"run    {out}")
    return status


def _options(words: list[str]) -> dict[str, Any]:
    if stray := [word for word in words if "=" not in word]:
        raise InputError(
            f"{stray[0]!r} is neither a flag nor key=value.\nScore one file at a time; a file of "
            "labels goes after --labels."
        )
    options = parse_options(words) if words else {}
    for key, flag in (("positive", "--positive"), ("class_names", "--classes")):
        if key in options:
            raise InputError(f"{key} is a flag here.\nGive {flag}.")
    return options


def _classes(choice: str | None) -> list[str] | None:
    if choice is None:
        return None
    names = read_lines(choice[1:]) if choice.startswith("@") else choice.split(",")
    return [name.strip() for name in names]


def _account(reading: Reading) -> str:
    """How the file was read, so that a wrong reading is seen."""
    lines = [f"read {_described(reading.source)} as {reading.task}"]
    if not reading.is_one_file:
        lines.append(f"labels: {_described(reading.truth)}")
    lines += [f"{role}: {listed(names, 8)}" for role, names in reading.roles.items()]
    lines += [f"not used: {listed(reading.unused, 8)}"] * bool(reading.unused)
    return "\n  ".join([*lines, *reading.notes])


def _described(source: Source) -> str:
    form = source.form
    facts = [
        f"{len(source):,} rows" if hasattr(source, "__len__") else None,
        _DELIMITERS.get(form.get("delimiter", ""), form["format"]),
        form.get("sheet") and f"sheet {form['sheet']}",
        form.get("encoding", "utf-8") != "utf-8" and form["encoding"],
        form.get("decimal") and "decimal commas",
        (row := form.get("header_row", 1)) != 1
        and (f"header in row {row}" if row else "no header"),
    ]
    return f"{source.path} ({', '.join(filter(None, facts))})"


def _provenance(reading: Reading, name: str | None) -> dict[str, Any]:
    def record(source: Source) -> dict[str, Any]:
        path = source.path
        return {"path": str(path.absolute()), "sha256": file_sha256(path), **source.form}

    roles = {role: listed(names, 100) for role, names in reading.roles.items()}
    return {
        "model": {"name": name or Path(reading.source.path.name.removesuffix(".gz")).stem},
        "data": {"name": reading.truth.path.name},
        "file": {**record(reading.source), "columns": roles, "notes": reading.notes},
        **({} if reading.is_one_file else {"labels_file": record(reading.truth)}),
    }


def _with_row(message: str, reading: Reading) -> str:
    """A task names a sample by its id; the user looks for a row."""
    found = re.search(r"sample (?:'(.*?)'|(-?\d+(?:,\d{3})*))", message)
    if found is None or reading.source.noun != "column":
        return message
    given, ids = found[1] or found[2].replace(",", ""), reading.arguments.get("ids")
    rows = [int(given)] if ids is None else np.flatnonzero(ids.astype(str) == given).tolist()
    return message.replace(found[0], reading.source.where(rows[0]), 1) if rows else message
