"""From a recording to its columns: a row for each step of each sample."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats
from honesteval.core.errors import InputError, listed, warn
from honesteval.temporal import measures as measured
from honesteval.temporal.measures import CLASSIFIER, CONFIDENCES, LAYER_MEASURES, Measures
from honesteval.temporal.recordings import Recording, Responses

REDUCED = re.compile(f"(.+)_({'|'.join(LAYER_MEASURES)})")
_BYTES_AN_ELEMENT = 64  # as read, in float64, and the copies that a variance makes


@dataclass(frozen=True)
class Budget:
    """How much is read at once. It changes no value: each frame is measured on its own."""

    gigabytes: float = math.inf
    samples: int | None = None

    def pieces(self, responses: Responses) -> Iterator[tuple[Array, Array]]:
        elements = min(measured.BLOCK, self.gigabytes * 1e9 / 4 / _BYTES_AN_ELEMENT)
        return responses.pieces(int(elements), self.samples)


def sample_columns(recording: Recording, measures: Measures, budget: Budget) -> Fields:
    _check_sizes(recording)
    columns = dict(recording.outputs)
    first = measured.first_labels(columns["label_index"].reshape(-1, recording.steps))
    first = columns["first_label_index"] = np.repeat(first, recording.steps)
    columns["accuracy"] = np.where(first >= 0, columns["guess_index"] == first, np.nan)
    columns |= _classifier_columns(recording, columns, measures, budget)
    return columns | _layer_columns(recording, measures, budget)


def _check_sizes(recording: Recording) -> None:
    for name, responses in recording.responses.items():
        samples, steps = responses.shape[:2]
        if samples > recording.samples or steps > recording.steps:
            raise InputError(
                f"{recording.name}: {name!r} holds {samples:,} samples of {steps:,} steps, and the "
                f"outputs have rows for {recording.samples:,} samples of {recording.steps:,}.\n"
                "Check that the files belong together, and run the test again if it ended early."
            )
    fewest = min((r.shape[0] for r in recording.responses.values()), default=recording.samples)
    if fewest < recording.samples:
        warn(
            f"{recording.name}: the responses hold {fewest:,} of the {recording.samples:,} "
            "samples. The cells of the others are empty, and class means rest on these alone."
        )


def _classifier_columns(
    recording: Recording, known: Fields, measures: Measures, budget: Budget
) -> Fields:
    # A confidence that the outputs already hold covers every sample, and stays.
    confidences = [name for name in measures.confidences if name not in known]
    top_k = {f"accuracy_top{k}": k for k in measures.top_k}
    wanted = [*confidences, *top_k]
    if measures.top_units:
        wanted.append(f"classifier_top{measures.top_units}")
    logits = recording.responses.get(CLASSIFIER)
    if logits is None and wanted and measures.required:
        raise InputError(
            f"{recording.name}: {listed(wanted)} cannot be had without the tensor "
            f"{CLASSIFIER!r}.\nStore the classifier's responses, or leave those measures out."
        )
    if logits is None or not wanted:
        return {}
    _check_classifier(recording, logits, max(0, measures.top_units, *measures.top_k))
    columns = {name: np.full(len(known["accuracy"]), np.nan) for name in (*confidences, *top_k)}
    totals, disagreeing = np.zeros(logits.shape[2]), 0
    for rows, frames in budget.pieces(logits):
        frames = frames.astype(np.float64, order="C")
        top = _largest(frames, rows, recording)
        for name in confidences:
            void = 0 if name == "label_confidence" else np.nan
            columns[name][rows] = measured.confidence(frames, known[CONFIDENCES[name]][rows], void)
        rank = measured.rank_of(frames, known["first_label_index"][rows])
        for name, k in top_k.items():
            columns[name][rows] = np.where(np.isnan(rank), np.nan, rank < k)
        guesses = known["guess_index"][rows]
        short = top - frames[np.arange(len(rows)), guesses.clip(0)]
        disagreeing += int(((guesses >= 0) & (short > 0.01 * (1 + np.abs(top)))).sum())
        # One frame after another, so that the sums do not depend on the size of the pieces.
        totals = np.add.accumulate(np.vstack([totals, frames]))[-1]
    if disagreeing:
        warn(
            f"{recording.name}: in {disagreeing:,} rows guess_index is not the classifier's top "
            "unit. Check that the two files come from one test, in one order."
        )
    units = np.argsort(-totals, kind="stable")[: measures.top_units]
    return columns | _unit_columns(logits, units, len(known["accuracy"]), budget)


def _check_classifier(recording: Recording, logits: Responses, needed: int) -> None:
    if len(logits.shape) != 3 or logits.shape[1] != recording.steps:
        raise InputError(
            f"{recording.name}: {CLASSIFIER!r} has shape {tuple(logits.shape)}, where (samples, "
            f"{recording.steps:,}, classes) is needed.\nStore the logits of every step."
        )
    units = logits.shape[2]
    highest = max(recording.outputs[name].max() for name in ("label_index", "guess_index"))
    if highest >= units:
        raise InputError(
            f"{recording.name}: the outputs name class {highest:,}, and the classifier has "
            f"{units:,} units.\nCheck that the files belong together."
        )
    if needed > units:
        raise InputError(
            f"{recording.name}: the top {needed:,} units are asked for, and the classifier has "
            f"{units:,}.\nAsk for {units:,} at most."
        )


def _largest(frames: Floats, rows: Array, recording: Recording) -> Floats:
    top = frames.max(axis=1)
    if not np.isfinite(top).all():
        sample, step = divmod(int(rows[~np.isfinite(top)][0]), recording.steps)
        raise InputError(
            f"{recording.name}: the logits of sample {sample:,} at step {step:,} hold NaN or inf."
            "\nRun the test again in full precision, or ask only for measures of layers."
        )
    return top


def _unit_columns(logits: Responses, units: Array, size: int, budget: Budget) -> Fields:
    values, present = np.full((len(units), size), np.nan), np.full(size, np.nan)
    for rows, frames in budget.pieces(logits) if len(units) else ():
        values[:, rows], present[rows] = frames[:, units].T, 1
    columns = {}
    for place, unit in enumerate(units):
        columns[f"classifier_top{place + 1}"] = values[place]
        columns[f"classifier_top{place + 1}_id"] = unit * present
    return columns


def _layer_columns(recording: Recording, measures: Measures, budget: Budget) -> Fields:
    layers: dict[str, dict[str | None, Responses]] = {}  # by measure; None is the whole tensor
    for key, responses in recording.responses.items():
        reduced = REDUCED.fullmatch(key) if len(responses.shape) == 2 else None
        if key != CLASSIFIER:
            layer, measure = reduced.groups() if reduced else (key, None)
            layers.setdefault(layer, {})[measure] = responses
    if measures.required and measures.layer and not layers:
        raise InputError(
            f"{recording.name}: {listed(measures.layer)} cannot be had, since no layer was "
            "recorded.\nRecord layers (evaluator.layers=[...]), or leave those measures out."
        )
    columns = {}
    for layer, held in layers.items():
        lacking = [measure for measure in measures.layer if measure not in held]
        found = {}
        if lacking and None in held:
            found = _over_steps(recording, layer, held[None], lacking, budget)
        elif lacking and measures.required:
            raise InputError(
                f"{recording.name}: {listed(lacking)} of {layer!r} cannot be had from what was "
                f"recorded, {listed(held)}.\nRecord it or the whole layer, or leave it out."
            )
        for measure in measures.layer:
            if measure in held:
                found[measure] = _over_steps(recording, layer, held[measure], [], budget)[""]
            if measure in found:
                columns[f"{layer}_{measure}"] = found[measure]
    return columns


def _over_steps(
    recording: Recording, layer: str, responses: Responses, names: list[str], budget: Budget
) -> Fields:
    """The named measures of a whole layer, or, under "", the values of a reduced one."""
    samples, steps = responses.shape[:2]
    found = {name: np.empty(samples * steps) for name in names or [""]}
    for rows, frames in budget.pieces(responses):
        piece = measured.measure_layer(frames, names) if names else {"": frames}
        for name, values in piece.items():
            found[name][rows] = values
    columns = {}
    for name, values in found.items():
        if not (finite := np.isfinite(values)).all() and not np.isnan(values).all():
            warn(
                f"{recording.name}: layer {layer!r} holds NaN or inf, as after an overflow in half "
                "precision. Those cells are empty, and means leave them out."
            )
        values = np.where(finite, values, np.nan).reshape(samples, steps)
        columns[name] = np.full(recording.samples * recording.steps, np.nan)
        columns[name][: samples * recording.steps] = measured.padded(
            values, recording.steps
        ).ravel()
    return columns
