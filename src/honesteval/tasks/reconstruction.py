"""Masked autoencoders: losses over the hidden elements, under the same masks every time.

Saved fields, each (N,): `sum/NAME` and `count/NAME` for each loss; with a mask, `masked`,
`elements` and `mask_hashes`; with a reconstruction, `target_mean` and `target_spread`.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats, join, ratio
from honesteval.core.batches import Batch, Step, map_leaves
from honesteval.core.errors import InputError, listed, sample_name
from honesteval.core.exhibits import Figure, Plot, Series, Table
from honesteval.core.hashing import sample_seeds
from honesteval.core.metric import FRACTION, NON_NEGATIVE, Metric, Panel
from honesteval.core.result import Check, Definition
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Analysis, Given, Task
from honesteval.core.weights import Draw, Rows
from honesteval.tasks.shared import dense, masked_losses
from honesteval.tasks.shared.masked_losses import TOTAL
from honesteval.tasks.shared.sample_runs import one_sample, seeding

_WEIGHTED = "Every masked element of the set weighs the same."


@dataclass(frozen=True)
class Reconstruction(Task):
    """The model gives a reconstruction and its mask, or named losses and their counts.

    It is run a sample at a time, so that a mask which it draws depends on nothing but the seed and
    the sample's id. `batched=True` is for masks that come with the data.
    """

    name: ClassVar[str] = "reconstruction"
    target_key: ClassVar[str | None] = "target"
    random_by_design: ClassVar[bool] = True

    _: KW_ONLY
    loss: Literal["mse", "mae"] = "mse"
    batched: bool = False

    @property
    def headline(self) -> str:
        return f"rec/{TOTAL}"

    def predict(self, model: Any, batch: Batch, step: Step) -> Fields:
        n, seeds = len(batch.ids), sample_seeds(batch.ids, batch.seed).tolist()
        with seeding(model) as seed_all:

            def run(part: Batch, seed: int) -> Fields:
                seed_all(seed)
                # On a copy: a model may blank its input in place, and that input is the target.
                return self.read(*step(model, map_leaves(_copy, part.raw)), part)

            def alone(row: int) -> Fields:
                sample = Batch(one_sample(batch.raw, row, n), batch.ids[row : row + 1])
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
        return self.read({**given.values, "target": given.targets}, None, Batch(None, given.ids))

    def analyse(self, saved: Predictions, extras: Sequence[str], seed: int) -> Analysis:
        self.prepare((), extras)
        dense.refuse_changed(self, saved, ["loss", "batched"], "")
        rows = Rows(saved.table(TEST))
        names = sorted(key.removeprefix("sum/") for key in rows if key.startswith("sum/"))
        terms = [TOTAL] if TOTAL in names else names
        text = "The model's own loss" if TOTAL in names else f"The sum of {', '.join(names)}"
        if "target_mean" in rows:
            text = f"Mean {'squared' if self.loss == 'mse' else 'absolute'} error where masked"
        metrics = [
            _loss(TOTAL, terms, text, signed="target_mean" not in rows),
            *(_loss(name, [name], f"The model's own {name}") for name in names if name != TOTAL),
            _mask_ratio(known="masked" in rows),
        ]
        each = np.sum([ratio(rows[f"sum/{name}"], rows[f"count/{name}"]) for name in terms], axis=0)
        return Analysis(
            panels=[Panel(rows, metrics, TEST)],
            checks=lambda: _no_better_than_mean(rows) if self.loss == "mse" else [],
            figures=lambda scores: _histogram(each[np.isfinite(each)]),
            mistakes=lambda: _worst(rows["ids"], each),
        )


def _copy(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy()
    return value.clone() if hasattr(value, "clone") else value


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
    if "target_mean" not in rows or not (counts := rows[f"count/{TOTAL}"]).any():
        return []
    between = counts * (rows["target_mean"] - np.average(rows["target_mean"], weights=counts)) ** 2
    baseline = (rows["target_spread"] + between).sum() / counts.sum()
    loss = rows[f"sum/{TOTAL}"].sum() / counts.sum()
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


def _worst(ids: Array, losses: Array, limit: int = 24) -> Table:
    worst = np.argsort(-losses, kind="stable")[: min(limit, int(np.isfinite(losses).sum()))]
    return {"id": ids[worst], "loss": losses[worst]}
