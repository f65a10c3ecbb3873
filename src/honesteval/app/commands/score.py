"""`honesteval score FILE`. Torch is imported only to read a tensor file."""

import argparse
import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from honesteval._utils.files import file_sha256
from honesteval.app.console import notice, printing
from honesteval.app.prediction_files import read_calibration, read_predictions, with_totals
from honesteval.app.runs import new_folder, parse_options
from honesteval.core.arrays import key_column
from honesteval.core.doubts import collecting_doubts
from honesteval.core.errors import InputError, listed, warn
from honesteval.core.options import build
from honesteval.core.predictions.origins import record_origins
from honesteval.core.predictions.store import TEST, Predictions
from honesteval.core.registry import task_class
from honesteval.core.result import Result
from honesteval.engine.score import IN_CALIBRATION, collect_arrays
from honesteval.runs.conclude import conclude
from honesteval.runs.folder import announce, publish_result, refuse_taken
from honesteval.runs.plan import Plan
from honesteval.runs.provenance import new_record
from honesteval.runs.run import Run
from honesteval.sources.files.prediction_file import FileFlags, PredictionFile, Source
from honesteval.sources.files.tables import Table, read_lines
from honesteval.tracking import Tracking

_FLAGS = {
    "what is in the file (usual names need no flag; column3 is the third; A,B may be 'p_*')": {
        "--task": ("TASK", "regression, segmentation, an installed task...; tables tell their own"),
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
        "--fold": ("COLUMN", "the folds of a cross-validation: pooled metrics, and each fold's"),
        "--sample-weight": ("COLUMN", "a weight for each sample, as in a stratified sample"),
        "--labels": (
            "FILE",
            "a second file with the labels, joined on an id; or a folder of masks",
        ),
        "--calibration": ("FILE", "predictions on other samples, for post_processing to fit on"),
        "--calibration-labels": ("FILE", "the labels of those, if they are in a second file"),
        "--id": ("COLUMN", "the samples' ids; HERE,THERE where the labels file has another name"),
        "--sheet": ("NAME", "the sheet of a workbook"),
    },
    "the run": {
        "--out": ("DIR", "the run folder; default: a new one under outputs/"),
        "--name": ("NAME", "the model's name; default: the file's"),
        "--split": ("NAME", "the split to record"),
        "--metrics": ("A,B", "further metrics, such as cal/ClasswiseECE"),
        "--lead": ("A,B", "the metrics that head the report, tables and slices"),
        "--tracking": ("URI", "none, or an MLflow URI; default: the usual store"),
        "--experiment": ("NAME", "the MLflow experiment; default: honesteval"),
    },
}
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a table, an array file, a mask or a folder")
    parser.add_argument(
        "options", nargs="*", metavar="key=value", help="options of the task, such as n_bins=10"
    )
    content, outcome = groups = [parser.add_argument_group(title) for title in _FLAGS]
    for group, own in zip(groups, _FLAGS.values(), strict=True):
        for flag, (value, summary) in own.items():
            # Alone, --logits means every column that has no other use.
            alone: Any = {"nargs": "?", "const": "*"} if flag == "--logits" else {}
            group.add_argument(flag, metavar=value, help=summary, **alone)
    content.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="for 1,234: . or ,")
    content.add_argument("--same-order", action="store_true", help="pair --labels by row, not id")
    content.add_argument("--subset", action="store_true", help="only --labels with a prediction")
    parser.set_defaults(experiment=Tracking.experiment)
    outcome.add_argument("--seed", type=int, default=0, help="of the intervals")
    outcome.add_argument("--no-intervals", action="store_true", help="values only")
    outcome.add_argument("--strict", action="store_true", help="exit with 1 if a check fires")
    outcome.add_argument(
        "--strict-all",
        dest="strict",
        action="store_const",
        const="all",
        help="also the later checks",
    )
    outcome.add_argument("--json", action="store_true", help="print results.json")


@collecting_doubts()
def run(args: argparse.Namespace) -> int:
    out = refuse_taken(new_folder() if args.out is None else args.out)
    if _is_option(args.logits, args.task):  # it follows a --logits that stands alone
        args.options, args.logits = [args.logits, *args.options], "*"
    options = _options(args.options)
    tracking = options.pop("tracking", args.tracking)  # as `honesteval run` spells it
    given = {field.name: getattr(args, field.name) for field in dataclasses.fields(FileFlags)}
    flags = FileFlags(**{**given, "classes": _classes(args.classes)})
    file = read_predictions(args.file, flags, options)
    notice(_account(file))
    other = _calibration(args, file, options)
    task = build(task_class(file.task), file.options, f"the {file.task} task")
    store = dataclasses.replace(Tracking.of(tracking or True), experiment=args.experiment)

    def evaluation() -> Result:
        try:
            plan = Plan.of(
                task,
                metrics=_keys(args.metrics),
                intervals=not args.no_intervals,
                strict=args.strict,
                seed=args.seed,
                lead=_keys(args.lead),
            )
            saved = collect_arrays(plan, **file.arguments, calibration=other and other.arguments)
            _record_rows(saved, file)
            record = _provenance(file, args.name)
            if other is not None:
                own = _provenance(other, None)
                record |= {f"calibration_{key}": own[key] for key in own if key.endswith("file")}
            result = conclude(plan, saved, new_record(args.split, record))
            if other is not None and not Run.of(result).analysis.fitted:
                warn("nothing was fitted on --calibration. Add post_processing=threshold, say.")
            publish_result(result, out, None if tracking == "none" else store)
            return announce(result)
        except InputError as error:
            source = other if other and str(error).startswith(IN_CALIBRATION) else file
            raise with_totals(_with_row(str(error), source), source) from None

    status = printing(evaluation, args.json)
    if args.json:
        notice(f"run    {out}")
    return status


def _is_option(word: str | None, task: str | None) -> bool:
    if word is None or "=" not in word:
        return False
    fields = dataclasses.fields(task_class(task or "classification"))
    return word.partition("=")[0].partition(".")[0] in [field.name for field in fields]


def _calibration(
    args: argparse.Namespace, test: PredictionFile, options: Mapping[str, Any]
) -> PredictionFile | None:
    if args.calibration is None:
        if args.calibration_labels is not None:
            raise InputError("--calibration-labels goes with --calibration.\nGive that too.")
        return None
    file = read_calibration(args.calibration, args.calibration_labels, test, options)
    notice(f"for calibration, {_account(file)}")
    return file


def _record_rows(saved: Predictions, file: PredictionFile) -> None:
    """As errors count them: a table's from 1, and an array's from 0."""
    if file.origins:
        record_origins(saved, key_column(file.arguments["ids"], "ids"), file.origins)
        return
    reader = task_class(file.task).read_file
    if not file.is_opened or (reader and not reader.__module__.startswith("honesteval.")):
        return  # another's reader may sort the rows, or make one sample of several
    source, n = file.source, len(saved.identity(TEST)["ids"])
    if isinstance(source, Table):
        rows = source.rows
    elif "id" in file.roles or "ids" not in file.arguments:
        rows = np.arange(n)
    else:
        return  # each image is an array of its own, and its id is in that one's name
    record_origins(saved, key_column(file.arguments.get("ids", np.arange(n)), "ids"), {"row": rows})


def _keys(choice: str | None) -> list[str]:
    return [key.strip() for key in choice.split(",")] if choice else []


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


def _account(file: PredictionFile) -> str:
    """How the file was read, so that a wrong reading is seen."""
    if not file.is_opened:  # the task read it in a way of its own
        return "\n  ".join([f"read {file.path} as {file.task}", *file.notes])
    lines = [f"read {_described(file.source)} as {file.task}"]
    if not file.is_one_file:
        lines.append(f"labels: {_described(file.truth)}")
    lines += [f"{role}: {listed(names, 8)}" for role, names in file.roles.items()]
    if file.unused:
        lines.append(f"not used: {listed(file.unused, 8)}")
    return "\n  ".join([*lines, *file.notes])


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


def _provenance(file: PredictionFile, name: str | None) -> dict[str, Any]:
    def record(path: Path, form: Mapping[str, Any]) -> dict[str, Any]:
        sha256 = file_sha256(path) if path.is_file() else None
        return {"path": str(path.absolute()), "sha256": sha256, **form}

    labels = Path(file.flags.labels or file.path).expanduser()
    roles = {role: listed(names, 100) for role, names in file.roles.items()}
    of_predictions = record(file.path, file.source.form if file.is_opened else {})
    provenance: dict[str, dict[str, Any]] = {
        "model": {"name": Path(file.path.name.removesuffix(".gz")).stem},
        "data": {"name": labels.name},
        "file": {**of_predictions, "columns": roles, "notes": file.notes},
    }
    if "fold" in file.roles:
        provenance["data"]["fold_column"] = file.roles["fold"][0]
    if not file.is_one_file:
        provenance["labels_file"] = record(labels, file.truth.form if file.is_opened else {})
    if file.n_unpredicted is not None:
        provenance["labels_file"]["n_unpredicted"] = file.n_unpredicted
    for key, own in file.provenance.items():
        provenance[key] = provenance.get(key, {}) | own
    if name:
        provenance["model"]["name"] = name
    return provenance


def _with_row(message: str, file: PredictionFile) -> str:
    """A task names a sample by its id; the user looks for a row."""
    found = re.search(r"sample (?:'(.*?)'|(-?\d+(?:,\d{3})*))", message)
    if found is None or not file.is_opened or file.source.noun != "column":
        return message
    given, ids = found[1] or found[2].replace(",", ""), file.arguments.get("ids")
    rows = [int(given)] if ids is None else np.flatnonzero(ids.astype(str) == given).tolist()
    return message.replace(found[0], file.source.where(rows[0]), 1) if rows else message
