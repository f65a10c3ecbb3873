"""The multiple-choice task.

Saved fields: `targets`, the index of the right choice; and for each choice its `log_likelihoods`
and, where its text is known, its `lengths` in characters.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from honesteval.core.arrays import Array, Fields
from honesteval.core.batches import required_target
from honesteval.core.errors import InputError, listed
from honesteval.core.exhibits import Figure, Table
from honesteval.core.metric import Metric, share_of
from honesteval.core.reading import Batch
from honesteval.core.score import Check, Definition, Scores
from honesteval.core.sets import Sets
from honesteval.core.task import Given, Task
from honesteval.core.weights import Rows
from honesteval.tasks._common.further_sets import severity_figures
from honesteval.tasks.multiple_choice import inputs

if TYPE_CHECKING:
    from honesteval.sources.files.prediction_file import PredictionFile

_MOST_TIED = 0.05  # of the questions


def _is_right(rows: Rows) -> Array:
    return rows["predicted"] == rows["targets"]


def _is_right_by_character(rows: Rows) -> Array:
    return rows["predicted_norm"] == rows["targets"]


def _accuracy_of(score: str) -> Definition:
    text = f"Share of questions whose right choice has the highest {score}; the first wins a tie."
    return Definition(text, "fraction", True)


_ACCURACY = share_of(_is_right, "mc/Acc", _accuracy_of("log-likelihood"))
_NORMALISED = share_of(
    _is_right_by_character, "mc/AccNorm", _accuracy_of("log-likelihood for each character")
)


@dataclass(frozen=True, kw_only=True)
class MultipleChoice(Task):
    """Multiple choice by log-likelihood: the model's answer is the choice that it finds likeliest.

    A target is a dict of a question's `choices` and its `label`, the index of the right one; or
    that label alone. A prediction has a log-likelihood for each choice.

    Args:
        delimiter: What `model=hf_text` puts between the context and a choice.

    Example:
        >>> question = {"context": "2 + 2 =", "choices": ["four", "5"], "label": 0}
        >>> result = he.score(he.MultipleChoice(), targets=[question], predictions=[[-4.0, -3.0]])
        >>> result.metrics["mc/Acc"].value, result.metrics["mc/AccNorm"].value
        (0.0, 1.0)
    """

    name = "multiple_choice"
    roles = ("shift",)
    lead = ("mc/Acc", "mc/AccNorm")
    families = {"mc/": "Multiple choice"}
    metric_words = {"mc/Acc": "accuracy", "mc/AccNorm": "length-normalised accuracy"}
    check_codes = ("tied-choices",)
    target_kind = "choices"
    file_flags = ()

    delimiter: str = " "

    @staticmethod
    def read_file(file: "PredictionFile") -> None:
        from honesteval.tasks.multiple_choice.files import read

        read(file)

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        super().prepare(roles, [key for key in extras if key not in self.lead])

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        questions = inputs.questions_of(required_target(target))
        scores = output if isinstance(output, list) else batch.prediction(output)
        return inputs.saved_fields(scores, questions, batch.ids)

    def adopt(self, given: Given) -> Mapping[str, Any]:
        # Log-likelihoods are logits over the choices.
        return super().adopt(
            replace(given, kind="predictions") if given.kind == "logits" else given
        )

    def measure(self, fields: Fields, sets: Sets) -> Fields:
        labels, scores = fields["targets"], fields["log_likelihoods"]
        predicted = np.array([own.argmax() for own in scores])
        best = np.array([own.max() for own in scores])
        rows = {
            "targets": labels,
            "predicted": predicted,
            "error": predicted != labels,
            "best": best,
            "behind": best - [own[label] for own, label in zip(scores, labels, strict=True)],
            "is_tied": np.array([(own == own.max()).sum() > 1 for own in scores]),
        }
        if "lengths" in fields:
            rows["predicted_norm"] = np.array([own.argmax() for own in scores / fields["lengths"]])
        return rows

    def metrics(self, sets: Sets) -> list[Metric]:
        if "predicted_norm" in sets.test:
            return [_ACCURACY, _NORMALISED]
        if _NORMALISED.key in sets.requested:
            raise InputError(
                "mc/AccNorm needs the text of the choices.\n"
                "Give each target as a dict of its `choices` and its `label`."
            )
        return [_ACCURACY]

    def checks(self, sets: Sets) -> list[Check]:
        rows, found = sets.test, []
        if rows["is_tied"].mean() > _MOST_TIED:
            message = (
                f"in {rows['is_tied'].sum():,} of {rows.n:,} questions (samples "
                f"{listed(rows['ids'][rows['is_tied']])}) several choices are likeliest, and their "
                "order decided. Look for repeated choices, and for words that the tokeniser lacks."
            )
            found.append(Check("tied-choices", message))
        if "predicted_norm" in rows and (rows["best"] > 0).any():
            message = (
                "some predictions are above 0, and so no log-likelihoods: mc/AccNorm means nothing "
                "for them. If they are losses, negate them; for the logits of a classifier, give "
                "only the labels as targets."
            )
            found.append(Check("ambiguous-output", message))
        return found

    def flips(self, first: Rows, second: Rows) -> dict[str, int]:
        return {
            "changed": int((first["predicted"] != second["predicted"]).sum()),
            "right_to_wrong": int((second["error"] & ~first["error"]).sum()),
            "wrong_to_right": int((first["error"] & ~second["error"]).sum()),
        }

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        return severity_figures(scores, self.lead)

    def sample_table(self, sets: Sets) -> Table:
        """The loss is how far the right choice's log-likelihood lies behind the highest."""
        rows = sets.test
        answers = {name: rows[name] for name in ("predicted", "predicted_norm") if name in rows}
        return {
            "id": rows["ids"],
            "label": rows["targets"],
            **answers,
            "correct": ~rows["error"],
            "loss": rows["behind"],
        }
