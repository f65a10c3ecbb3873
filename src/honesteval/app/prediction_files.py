"""From a prediction file and the user's flags to a task's name and the arguments of `score`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from honesteval.core.errors import InputError, listed, warn
from honesteval.core.predictions.store import CALIBRATION
from honesteval.core.registry import task_class
from honesteval.engine.score import IN_CALIBRATION
from honesteval.sources.files.conll import seems_to_mark_entities
from honesteval.sources.files.prediction_file import TASK_FLAGS, FileFlags, PredictionFile
from honesteval.sources.files.roles import add_columns, read_columns
from honesteval.tasks.guess import guess_task

_AS_ENTITIES = "to score its entities, give --task token_classification."


def read_predictions(path: str, flags: FileFlags, options: Mapping[str, Any]) -> PredictionFile:
    """`options` are the task's; what the file shows, such as its classes, is added to them."""
    if flags.probs and flags.logits:
        raise InputError("--probs and --logits were both given.\nGive one of them.")
    file = PredictionFile(path, flags, options)
    try:
        _read(file)
    except InputError as error:
        if flags.task is None and seems_to_mark_entities(file.path):
            cause = str(error).partition("\n")[0]
            raise InputError(f"{cause}\nIt looks like a CoNLL file: {_AS_ENTITIES}") from None
        raise with_totals(str(error), file) from error.__cause__
    if flags.task is None and seems_to_mark_entities(file.path):
        warn(f"{file.path} looks like a CoNLL file, and each word was a sample; {_AS_ENTITIES}")
    if flags.subset and file.n_unpredicted is None:
        raise InputError(
            "--subset picks labels by the ids of the predictions, and no files were joined on "
            "ids.\nGive --labels FILE and --id COLUMN, or leave it out."
        )
    return file


def read_calibration(
    path: str, labels: str | None, test: PredictionFile, options: Mapping[str, Any]
) -> PredictionFile:
    """As the test file was read, and with its classes. `options` are those that were typed."""
    kind = task_class(test.task)
    if CALIBRATION not in kind.roles:
        raise InputError(f"the {test.task} task takes no calibration set.\nLeave it out.")
    classes = test.classes if "classes" in kind.file_flags else None
    flags = replace(test.flags, task=test.task, labels=labels, classes=classes)
    flags.metadata = flags.fold = flags.sheet = None
    if labels is None:
        flags.subset = False
    file = PredictionFile(path, flags, options)
    file.test_flags = test.flags
    for flag in ("group", "sample_weight", *(["id"] if labels is None else [])):
        column = getattr(flags, flag)
        if column is not None and column not in file.source and column not in file.truth:
            file.notes.append(f"it has no column {column!r}")
            setattr(flags, flag, None)
    try:
        _read(file)
    except InputError as error:
        hint = (
            " Its labels go after --calibration-labels." if test.flags.labels and not labels else ""
        )
        raise with_totals(f"{IN_CALIBRATION}{error}{hint}", file) from error.__cause__
    return file


def with_totals(message: str, file: PredictionFile) -> InputError:
    """A row of totals causes all kinds of faults, whose own remedies would mislead."""
    cause, _, remedy = message.partition("\n")
    if not file.totals:
        return InputError(message)
    return InputError(f"{cause}\nFirst, {' '.join(file.totals)} {remedy}")


def _read(file: PredictionFile) -> None:
    flags = file.flags
    file.task = flags.task or guess_task(file)
    kind = task_class(file.task)
    given = [flag for flag in TASK_FLAGS if getattr(flags, flag) is not None]
    if foreign := [f"--{flag}" for flag in given if flag not in kind.file_flags]:
        raise InputError(f"{listed(foreign)} does not go with {file.task}.\nLeave it out.")
    (kind.read_file or read_columns)(file)
    add_columns(file)
