"""The language model task. docs/language_models.md gives the saved fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from honesteval.core.arrays import Fields, ragged, ratio, refuse
from honesteval.core.batches import Step
from honesteval.core.errors import InputError
from honesteval.core.exhibits import Figure, Plot, Series, Table
from honesteval.core.metric import Metric
from honesteval.core.predictions.hashing import content_hash
from honesteval.core.predictions.store import TEST
from honesteval.core.reading import Batch
from honesteval.core.score import Check, Scores
from honesteval.core.sets import Sets
from honesteval.core.task import Task
from honesteval.core.weights import Rows
from honesteval.tasks._common.further_sets import severity_figures
from honesteval.tasks._common.memory import release_freed_memory
from honesteval.tasks.language_model import blocks, checks, label_shift, metrics

if TYPE_CHECKING:
    from honesteval.sources.files.prediction_file import PredictionFile
    from honesteval.tasks.language_model.inputs import Document

_MANY_TOKENS = 512  # of a batch


@dataclass(frozen=True, kw_only=True)
class LanguageModel(Task):
    """A causal language model: perplexity, and bits per byte where the text is known.

    The model gives (N, T, V) logits. They are reduced on their device, and never saved. Positions
    that the batch's `attention_mask` hides count nowhere.

    Args:
        shift_labels: Position t predicts label t + 1, as in transformers, where the labels are
            the input's own ids. Turn it off for labels that you have shifted already.
        ignore_index: The label of a token that is not scored, such as padding or a prompt.

    Example:
        >>> logits, labels = torch.zeros(1, 5, 8), torch.tensor([[3, 1, 4, 1, 5]])
        >>> result = he.score(he.LanguageModel(), targets=labels, logits=logits)
        >>> round(result.metrics["lm/Perplexity"].value, 4)
        8.0
    """

    name = "language_model"
    roles = ("shift",)
    lead = ("lm/Perplexity", "lm/BitsPerByte", "lm/TokenAcc")
    families = {"lm/": "Language model"}
    metric_words = {
        "lm/Perplexity": "perplexity",
        "lm/BitsPerByte": "loss in bits per byte",
        "lm/TokenAcc": "token accuracy",
    }
    check_codes = ("label-shift", "non-causal-model", "empty-documents", "unscored-text")
    target_kind = "tokens"
    integer_targets = True
    file_flags = ("logits",)

    shift_labels: bool = True
    ignore_index: int = -100

    @property
    def output_kind(self) -> str:
        return "logits"

    @staticmethod
    def read_file(file: "PredictionFile") -> None:
        from honesteval.sources.files.roles import read_columns  # imports pyarrow

        if file.flags.logits is None and "logits" not in file.source:
            raise file.unclear("no logits were found", "Name an (N, T, V) array with --logits")
        file.flags.logits = file.flags.logits or "logits"
        read_columns(file)

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        known = [metric.key for metric in metrics.all_metrics({}, has_text=True)]
        super().prepare(roles, [key for key in extras if key not in known])

    def predict(self, model: Any, batch: Batch, step: Step) -> Mapping[str, Any]:
        kind = type(getattr(model, "_orig_mod", model)).__name__
        if kind.endswith("ForMaskedLM"):
            raise InputError(
                f"{kind} is a masked model, which sees the tokens that it would have to predict."
                "\nEvaluate a causal model, such as one of AutoModelForCausalLM."
            )
        fields = super().predict(model, batch, step)
        if fields["tokens"].sum() >= _MANY_TOKENS:
            release_freed_memory()  # only now, when the logits and the model's cache are gone
        return fields

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        from honesteval.metrics.token_scores import DocumentScores  # imports torch
        from honesteval.tasks.language_model import inputs

        labels = inputs.labels_of(target, batch, self.shift_labels)
        if isinstance(output, DocumentScores):
            documents = list(map(inputs.Document, labels, output))
        else:
            logits = output if isinstance(output, list) else batch.prediction(output)
            documents = inputs.scored_documents(
                logits, labels, batch, self.shift_labels, self.ignore_index
            )
        return _saved_fields(documents, target if isinstance(target, Mapping) else {}, batch)

    def select_rows(self, rows: Rows, name: str, sets: Sets) -> Rows:
        has_tokens = rows["tokens"] > 0
        if not has_tokens.any():
            raise InputError(
                f"no token of the {name} set is predicted: its labels are all ignore_index "
                f"({self.ignore_index}), or its documents one token long.\nGive longer texts."
            )
        return blocks.units(rows if has_tokens.all() else rows.take(has_tokens))

    def metrics(self, sets: Sets) -> list[Metric]:
        reading = sets.predictions.facts.get("reading", {}).get("choices", {})
        found = metrics.all_metrics(reading, has_text="bytes" in sets.test)
        if lacking := set(sets.requested) - {metric.key for metric in found}:
            raise InputError(
                f"{min(lacking)} needs the text, and only tokens were given.\n"
                "Give the target as a dict of its `labels` and its `text`."
            )
        return found

    def choose_lead(self, sets: Sets) -> Sequence[str]:
        """Bits per byte first, since it compares across tokenisers."""
        return ["lm/BitsPerByte", "lm/Perplexity", "lm/TokenAcc"]

    def checks(self, sets: Sets) -> list[Check]:
        documents = sets.all_rows(TEST)
        return [
            *label_shift.checks(documents["shift_evidence"], self.shift_labels),
            *checks.empty_documents(documents),
            *checks.unscored_text(documents),
        ]

    def pairing_notices(self, first: Rows, second: Rows) -> list[str]:
        ours, theirs = (int(rows["tokens"].sum()) for rows in (first, second))
        if ours == theirs:
            return []
        return [
            f"The runs cut the text into {ours:,} and {theirs:,} tokens, so only lm/BitsPerByte "
            "and lm/WordPerplexity compare."
        ]

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        rows = sets.test
        units = "documents" if rows.n == blocks.count_documents(rows) else "blocks"
        losses = ratio(rows["nll"], rows["tokens"])
        counts, edges = np.histogram(losses[np.isfinite(losses)].astype(np.float32), bins=30)
        plot = Plot("log loss of a token (nats)", units, [Series(edges, counts, style="bars")])
        return [
            Figure("losses", f"The loss of the {units}", [[plot]]),
            *severity_figures(scores, ["lm/Perplexity"]),
        ]

    def sample_table(self, sets: Sets) -> Table:
        rows = sets.all_rows(TEST)
        rows = rows.take(rows["tokens"] > 0)
        table: Table = {
            "id": rows["ids"],
            "tokens": rows["tokens"],
            "loss": rows["nll"] / rows["tokens"],
        }
        if "bytes" in rows:
            table["bits_per_byte"] = rows["nll"] / rows["bytes"] / np.log(2)
        return table


def _saved_fields(
    documents: Sequence["Document"], target: Mapping[str, Any], batch: Batch
) -> Fields:
    unknown = [None] * len(documents)
    texts, starts = target.get("text", unknown), target.get("starts", unknown)
    for fact in ("window", "vocabulary"):
        if fact in target:
            batch.settle(fact, target[fact])
    if "text" in target:
        is_empty = [
            not (isinstance(t, str) and t and len(d.tokens))
            for t, d in zip(texts, documents, strict=True)
        ]
        refuse(
            np.array(is_empty),
            batch.ids,
            lambda row, name: f"{name} is an empty document.\nLeave it out, or give its text.",
        )
    refuse(
        np.array([np.isnan(document.scores.nll).any() for document in documents]),
        batch.ids,
        lambda row, name: (
            f"the logits of {name} hold NaN or infinity.\n"
            "Look for diverged weights, or for an overflow in fp16."
        ),
    )
    sums = [
        blocks.block_sums(*document.scores, text, own)
        for document, text, own in zip(documents, texts, starts, strict=True)
    ]
    totals = np.array([own.sum(axis=0) for own in sums]).T
    # By the text where it is known, so that runs pair whatever their tokenisers.
    contents = map(str, texts) if "text" in target else (own.tokens for own in documents)
    return {
        "nll": totals[0],
        **dict(zip(blocks.SUMS[1:], totals[1:].astype(np.int64), strict=False)),
        "blocks": ragged(sums),
        "shift_evidence": np.array([document.shift_evidence for document in documents]),
        "lead_in": np.array([document.lead_in for document in documents], dtype=np.int64),
        "label_hashes": np.array(list(map(content_hash, contents)), dtype=np.uint64),
    }
