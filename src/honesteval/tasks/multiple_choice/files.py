"""A file with a row for each question: its log-likelihoods, its label and perhaps its choices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.options import conform
from honesteval.sources.data.answers import Answer, LabelFormat, right_choices
from honesteval.sources.data.questions import ANSWERS, CHOICES, choices_in
from honesteval.sources.data.text_columns import TextColumns
from honesteval.sources.files import joining
from honesteval.sources.files import prediction_file as usual
from honesteval.sources.files.array_table import ArrayTable
from honesteval.sources.files.prediction_file import PredictionFile, Source, stacked
from honesteval.sources.files.roles import find_predicted, refuse_other_length

_SCORES = ("log likelihoods", "log likelihood", "log probs", "lls")


def read(file: PredictionFile) -> None:
    joining.pair_rows(file)
    truth = file.truth
    label = _label_column(file)
    file.use("target", [label], truth)
    found = None if file.flags.pred else file.usual(_SCORES, "--pred")
    names = [found] if found else find_predicted(file, lone=True)
    if not names:
        raise file.unclear("no log-likelihoods were found", "Name them with --pred")
    file.use("pred", names)
    scores = _log_likelihoods(file.source, names)
    labels = _columns(truth).cells(label)
    rows = np.arange(len(labels))[file.order]
    file.arguments.update(predictions=scores, targets=rows)
    refuse_other_length(file)
    choices, keys = _choices(file, rows)
    answers = [
        Answer(labels[row], len(texts or own), texts, called or names * (len(names) > 1))
        for row, own, texts, called in zip(rows, scores, choices, keys, strict=True)
    ]
    given = conform(file.options.pop("label_format", None), LabelFormat | None, "label_format")
    indices, form = right_choices(answers, given, lambda at: truth.where(rows[at]), "label_format")
    file.notes.append(f"label_format={form}")
    file.arguments["targets"] = [
        {"label": index, **({"choices": texts} if texts else {})}
        for index, texts in zip(indices, choices, strict=True)
    ]


def _label_column(file: PredictionFile) -> str:
    found = [file.flags.target] if file.flags.target else file.truth.find(*ANSWERS, *usual.TARGETS)
    if len(found) != 1:
        cause = "several columns could hold the labels" if found else "no labels were found"
        raise file.unclear(cause, "Name the right answers with --target", file.truth)
    return file.truth.name(found[0])


def _columns(source: Source) -> TextColumns:
    if isinstance(source, ArrayTable):
        return TextColumns(
            source, lambda name: source.arrays[source.name(name)].tolist(), source.where
        )
    return TextColumns(source, source.stored, source.where)


def _choices(file: PredictionFile, rows: Array) -> tuple[Sequence[Any], Sequence[Any]]:
    """Their texts and their keys, from either file; empty where neither has them."""
    for source, order in ((file.truth, rows), (file.source, range(len(rows)))):
        if found := source.find(*CHOICES):
            if len(found) > 1:
                raise file.unclear("several columns could hold the choices", "Rename one", source)
            file.use("choices", found, source)
            choices, keys = choices_in(_columns(source), found)
            return [choices[row] for row in order], [keys[row] for row in order]
    return [()] * len(rows), [()] * len(rows)


def _log_likelihoods(source: Source, names: list[str]) -> list[Array]:
    """Questions may differ in their number of choices, so a column of lists is no matrix."""
    columns = _columns(source)
    cells = columns.cells(names[0]) if len(names) == 1 else stacked(source, names).tolist()
    scores = []
    for row, cell in enumerate(cells):
        # JSON, pandas and NumPy each spell a list of numbers in a way of their own.
        is_spelt = isinstance(cell, str) and cell.startswith("[")
        try:
            own = np.array(cell.strip("[]").replace(",", " ").split() if is_spelt else cell, float)
        except (TypeError, ValueError):
            own = np.zeros(0)
        if own.ndim != 1 or len(own) < 2 or np.isnan(own).any():
            remedy = "Give a number for each choice, or a column for each as --pred A,B,C."
            raise columns.fault(row, names[0], cell, f"where a list is needed.\n{remedy}")
        scores.append(own)
    return scores
