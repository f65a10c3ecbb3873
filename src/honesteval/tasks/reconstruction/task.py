"""The reconstruction task.

Saved fields, each (N,): `sum/NAME` and `count/NAME` for each loss; with a mask, `masked`,
`elements` and `mask_hashes`; with a reconstruction, `target_mean` and `target_spread`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats, join, ratio
from honesteval.core.batches import Step, copy_leaves
from honesteval.core.checks import LATER_CHECKS
from honesteval.core.errors import InputError, listed, sample_name
from honesteval.core.exhibits import Figure, Plot, Series, Table
from honesteval.core.metric import FRACTION, NON_NEGATIVE, Metric
from honesteval.core.predictions.hashing import sample_seeds
from honesteval.core.predictions.store import Predictions
from honesteval.core.reading import Batch
from honesteval.core.score import Check, Definition, Scores
from honesteval.core.sets import Sets
from honesteval.core.task import Given, Task
from honesteval.core.weights import Draw, Rows
from honesteval.tasks.reconstruction import masked_losses
from honesteval.tasks.reconstruction.masked_losses import TOTAL
from honesteval.tasks.reconstruction.sample_runs import one_sample, seeding

_WEIGHTED = "Every masked element of the set weighs the same."


@dataclass(frozen=True)
class Reconstruction(Task):
    """Masked autoencoders: the loss over the hidden elements, under the same masks every time.

    The model gives a reconstruction and its mask, or named losses and their counts. It is run a
    sample at a time, so that a mask which it draws depends only on the seed and the sample's id.

    Args:
        loss: The error of a reconstruction: "mse" or "mae".
        batched: Run whole batches. This is for masks that come with the data.

    Example:
        >>> given = {"reconstruction": [[1.0, 5.0], [0.0, 0.0]], "mask": [[0, 1], [0, 1]]}
        >>> result = he.score(he.Reconstruction(), targets=[[1, 3], [2, 0]], predictions=given)
        >>> result.metrics["rec/Loss"].value
        2.0
    """

    name = "reconstruction"
    lead = (f"rec/{TOTAL}", "rec/MaskRatio")
    families = {"rec/": "Reconstruction"}
    metric_words = {f"rec/{TOTAL}": "loss", "rec/MaskRatio": "share of masked elements"}
    lenient_checks = LATER_CHECKS
    target_keys = ("target",)
    random_by_design = True

    _: KW_ONLY
    loss: Literal["mse", "mae"] = "mse"
    batched: bool = False

    def fixed_options(self, saved: Predictions) -> Mapping[str, str]:
        return dict.fromkeys(("loss", "batched"), "")

    def predict(self, model: Any, batch: Batch, step: Step) -> Fields:
        n, seeds = len(batch.ids), sample_seeds(batch.ids, batch.seed).tolist()
        with seeding(model) as seed_all:

            def run(part: Batch, seed: int) -> Fields:
                seed_all(seed)
                # On a copy: a model may blank its input in place, and that input is the target.
                return self.read(*step(model, copy_leaves(part.raw)), part)

            def alone(row: int) -> Fields:
                raw, ids = one_sample(batch.raw, row, n), batch.ids[row : row + 1]
                sample = replace(batch, raw=raw, ids=ids)
                return run(sample, seeds[row])

            parts = [run(batch, seeds[-1] ^ 1)] if self.batched else list(map(alone, range(n)))
            self._refuse_unrepeatable(parts[-1], alone(n - 1), batch.ids[-1])
        for fields, sample_id in zip(parts, batch.ids, strict=False):
            if differing := fields.keys() ^ parts[0].keys():
                raise InputError(
                    f"{sample_name(sample_id)} and {sample_name(batch.ids[0])} differ in having "
                    f"{listed(sorted(differing))}.\nReturn every loss, if need be with count 0."
                )
        return join(parts)

    def _refuse_unrepeatable(self, first: Fields, again: Fields, sample_id: Any) -> None:
        if "mask_hashes" in again:
            same = first["mask_hashes"][-1] == again["mask_hashes"][0]
        else:  # the mask shows only in the losses
            same = all(np.isclose(first[key][-1], again[key][0], rtol=0.02) for key in again)
        if not same:
            remedy = "Draw it from a global generator, or from one that is a module's attribute."
            raise InputError(
                f"{sample_name(sample_id)} got two different masks, so evaluations would not "
                f"compare.\n{'Set batched=False.' if self.batched else remedy}"
            )

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        return masked_losses.measure(output, target, batch.raw, batch.ids, self.loss)

    def adopt(self, given: Given) -> Fields:
        if given.kind != "predictions" or not isinstance(given.values, dict):
            raise InputError(
                "a reconstruction is scored with its mask.\n"
                'Give predictions={"reconstruction": ..., "mask": ...}.'
            )
        return self.read({**given.values, "target": given.targets}, None, given.batch)

    def metrics(self, sets: Sets) -> list[Metric]:
        rows, names = sets.test, _loss_names(sets.test)
        is_ours = "target_mean" in rows  # worked out from a reconstruction
        text = "The model's own loss" if TOTAL in names else f"The sum of {', '.join(names)}"
        if is_ours:
            text = f"Mean {'squared' if self.loss == 'mse' else 'absolute'} error where masked"
        return [
            _loss(TOTAL, _terms(rows), text, signed=not is_ours),
            *(_loss(name, [name], f"The model's own {name}") for name in names if name != TOTAL),
            _mask_ratio(known="masked" in rows),
        ]

    def checks(self, sets: Sets) -> list[Check]:
        return _no_better_than_mean(sets.test) if self.loss == "mse" else []

    def pairing_notices(self, first: Rows, second: Rows) -> list[str]:
        if "mask_hashes" not in first or "mask_hashes" not in second:
            return []
        differing = np.count_nonzero(first["mask_hashes"] != second["mask_hashes"])
        notice = (
            f"{differing:,} of {first.n:,} samples were masked differently, so a difference may "
            "come from the masks. Evaluate both with one seed and mask ratio."
        )
        return [notice] if differing else []

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        losses = _sample_losses(sets.test)
        return _histogram(losses[np.isfinite(losses)])

    def sample_table(self, sets: Sets) -> Table:
        """A loss of which a sample has no element is empty, and adds nothing to its total."""
        rows, terms = sets.test, _terms(sets.test)
        parts = {term: ratio(rows[f"sum/{term}"], rows[f"count/{term}"]) for term in terms}
        table: Table = {"id": rows["ids"]}
        if len(terms) == 1:
            return table | {"elements": rows[f"count/{terms[0]}"], "loss": parts[terms[0]]}
        losses = np.array(list(parts.values()))
        total = np.where(np.isnan(losses).all(axis=0), np.nan, np.nansum(losses, axis=0))
        return table | {f"loss/{term}": own for term, own in parts.items()} | {"loss": total}


def _loss_names(rows: Rows) -> list[str]:
    return sorted(key.removeprefix("sum/") for key in rows if key.startswith("sum/"))


def _terms(rows: Rows) -> list[str]:
    """The losses whose sum is the total."""
    names = _loss_names(rows)
    return [TOTAL] if TOTAL in names else names


def _sample_losses(rows: Rows) -> Floats:
    return np.sum([ratio(rows[f"sum/{t}"], rows[f"count/{t}"]) for t in _terms(rows)], axis=0)


def _loss(name: str, terms: Sequence[str], text: str, signed: bool = True) -> Metric:
    def reduce(draw: Draw) -> Floats:
        return np.sum([ratio(draw.total(f"sum/{t}"), draw.total(f"count/{t}")) for t in terms], 0)

    return Metric(
        f"rec/{name}",
        Definition(f"{text}. {_WEIGHTED}", "loss", False),
        reduce,
        (-np.inf, np.inf) if signed else NON_NEGATIVE,
        why=lambda rows: "no element was masked",
    )


def _mask_ratio(known: bool) -> Metric:
    def reduce(draw: Draw) -> Floats:
        return ratio(draw.total("masked"), draw.total("elements")) if known else draw.size * np.nan

    return Metric(
        "rec/MaskRatio",
        Definition("Share of all elements that were masked."),
        reduce,
        FRACTION,
        why=lambda rows: 'the model gave no "mask", nor a "count" and its "elements"',
    )


def _no_better_than_mean(rows: Rows) -> list[Check]:
    if "target_mean" not in rows:
        return []
    weights = np.ones(rows.n) if rows.sample_weights is None else rows.sample_weights
    counts = weights * rows[f"count/{TOTAL}"]
    if not counts.any():
        return []
    between = counts * (rows["target_mean"] - np.average(rows["target_mean"], weights=counts)) ** 2
    baseline = (weights * rows["target_spread"] + between).sum() / counts.sum()
    loss = weights @ rows[f"sum/{TOTAL}"] / counts.sum()
    message = (
        f"the loss is {loss:.4g}, and filling in the mean would give {baseline:.4g}. Check the "
        "checkpoint, the preprocessing, and that the model predicts its target's scale."
    )
    return [Check("no-better-than-baseline", message)] if loss >= baseline > 0 else []


def _histogram(losses: Array) -> list[Figure]:
    if not len(losses):
        return []
    counts, edges = np.histogram(losses, 30)
    plot = Plot("a sample's loss", "samples", [Series(edges, counts, style="bars")])
    return [Figure("losses", "Loss by sample", [[plot]])]
