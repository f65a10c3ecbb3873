"""Checks that experiment on the model and the dataset, with a few samples."""

from collections.abc import Callable, Mapping
from itertools import compress
from typing import Any

import numpy as np
import torch

from honesteval.core.arrays import Array, to_numpy
from honesteval.core.batches import Step, leaves
from honesteval.core.errors import listed
from honesteval.core.predictions.hashing import content_hash
from honesteval.core.score import Check
from honesteval.engine.loading.loader_pass import LoaderPass
from honesteval.engine.loading.object_batches import count_pictures
from honesteval.engine.loading.token_batches import at_both_ends, change_later_tokens
from honesteval.engine.loading.trial_batches import TrialBatches
from honesteval.engine.model.digests import Digests, is_quantised
from honesteval.engine.model.forward import tensors_of
from honesteval.engine.model.precision import is_narrow

_REREAD = 16  # a flip at one half goes unseen in so many items once in 65,536 runs
_BEST_SCORES = 3


def weights_changed(before: Digests, after: Digests) -> list[Check]:
    changed = [name for name in after if before.get(name) != after[name]]
    message = (
        f"{len(changed):,} tensors of the model changed while it was evaluated "
        f"({listed(changed, 3)}), so it learnt from the test data. Look for a layer that stays "
        "in training mode, or a forward pass that writes to its buffers."
    )
    return [Check("weights-changed", message)] if changed else []


def random_test_data(loader_pass: LoaderPass) -> list[Check]:
    if not loader_pass.indexed or loader_pass.input_of is None:
        return []
    positions = np.concatenate([seen[1] for seen in loader_pass.seen[:_REREAD]])[:_REREAD]
    for position in positions.tolist():
        twice = {
            content_hash(loader_pass.input_of(loader_pass.dataset[position])) for _ in range(2)
        }
        if len(twice) > 1:
            message = (
                f"item {position:,} of the dataset differs between two reads. Turn off the "
                "augmentation: the numbers and the fingerprint change from run to run."
            )
            return [Check("random-test-data", message)]
    return []


def sees_ahead(model: Any, step: Step, trials: TrialBatches, precision: str) -> list[Check]:
    """Whether the output for a text's first token depends on the tokens after it."""

    def first_outputs(batch: Any) -> list[Array]:
        parts = [part for part in leaves(step(model, batch)[0]) if part.ndim == 3]
        return [to_numpy(part[:, 0]).copy() for part in parts]

    if not change_later_tokens(changed := trials.batch(0, 1)):
        return []
    whole, again = (first_outputs(trials.batch(0, 1)) for _ in range(2))
    tolerance = _tolerance(model, precision)
    if _gap(whole, again) > tolerance or (gap := _gap(whole, first_outputs(changed))) <= tolerance:
        return []
    message = (
        f"the output for a text's first token moved by {gap:.2g} of its size with other later "
        "ones, so the model sees what it is to predict, and its perplexity means nothing. "
        "Evaluate a causal model, not a masked one; in your own, look at the attention mask."
    )
    return [Check("non-causal-model", message)]


def repeatability(
    model: Any, step: Step, trials: TrialBatches, precision: str, by_token: bool
) -> list[Check]:
    """Whether a sample's output is the same twice over, and the same with other batch mates."""
    tolerance = _tolerance(model, precision)

    def answer(batch: Any) -> list[Array]:
        output = step(model, batch)[0]
        if _are_detections(output):
            return [np.array([_best_scores(image["scores"]) for image in output])]
        parts = [at_both_ends(part, batch) if by_token else part for part in leaves(output)]
        arrays = [_thinned(part) for part in parts if part.ndim]
        return [array for array in arrays if array.dtype.kind == "f"]

    def outputs(start: int, stop: int) -> list[Array]:
        return answer(trials.batch(start, stop))

    count, state = trials.count, torch.get_rng_state()
    together = outputs(0, count)
    # Two draws of a light dropout can agree by chance.
    tries = 1 if torch.equal(state, torch.get_rng_state()) else 8
    if (gap := max(_gap(together, outputs(0, count)) for _ in range(tries))) > tolerance:
        message = (
            f"the same batch gave outputs that differ by {gap:.2g} of their size, in eval mode. "
            "Look for F.dropout without training=self.training, or other sampling in forward."
        )
        return [Check("nondeterministic-model", message)]
    if count < 2:
        return []
    # From both ends, since the longest sample of a batch is never padded.
    size = min(2, count - 1)
    first, last = outputs(0, size), outputs(count - size, count)
    by_sample = [len(part) < len(whole) for whole, part in zip(together, first, strict=False)]
    together, first, last = (list(compress(parts, by_sample)) for parts in (together, first, last))
    reversed_gap = _gap([whole[::-1] for whole in together], [part[::-1] for part in last])
    gap = max(_gap(together, first), reversed_gap)
    if gap <= tolerance and (padded := trials.padded_samples()):
        gap = _gap_to_unpadded(answer, *padded)
    if gap > tolerance:
        remedy = (
            "Look for statistics or a softmax over the batch axis, and for padding without an "
            "attention mask."
        )
        if count_pictures(trials.batch(0, 1)):
            remedy = "Most detectors pad a batch's pictures to one size: use a batch size of 1."
        message = (
            f"a sample's output moved by {gap:.2g} of its size when its batch mates changed, so "
            f"the numbers depend on the batch size. {remedy}"
        )
        return [Check("batch-dependent-model", message)]
    return []


def _are_detections(output: Any) -> bool:
    is_list = isinstance(output, list | tuple) and len(output) > 0
    return is_list and all(
        isinstance(o, Mapping) and {"labels", "scores"} <= o.keys() for o in output
    )


def _best_scores(scores: Any) -> Array:
    """Rounding may reorder an image's boxes, or drop the last. It leaves these as they are."""
    best = np.sort(to_numpy(scores).ravel())[::-1][:_BEST_SCORES]
    return np.append(best, np.full(_BEST_SCORES - len(best), np.nan))


def _gap_to_unpadded(answer: Callable[[Any], list[Array]], batch: Any, singles: list[Any]) -> float:
    """Padding that leaks past its mask, as into a convolution, may move only a few samples."""
    together = answer(batch)
    try:
        alone = [answer(single) for single in singles]
    except (RuntimeError, ValueError, IndexError):  # it takes no batch of one
        return 0.0
    by_sample = [len(part) == len(singles) for part in together]
    gaps = []
    for row, own in enumerate(alone):
        # Rolled and not cut, so that the gap is relative to the whole batch's outputs.
        rolled = [np.roll(part, -row, axis=0) for part in compress(together, by_sample)]
        gaps.append(_gap(rolled, list(compress(own, by_sample))))
    return max(gaps)


def _thinned(part: Any) -> Array:
    """A copy, of at most about 100,000 numbers a row: dense outputs run to gigabytes."""
    stride = int(np.prod(part.shape[1:])) // 100_000 | 1
    return to_numpy(part if stride == 1 else part.reshape(len(part), -1)[:, ::stride]).copy()


def _tolerance(model: Any, precision: str) -> float:
    if is_quantised(model):
        return 0.2
    if is_narrow(model, precision):
        return 0.05
    # On a GPU, convolutions and perhaps products round to TF32's ten bits.
    return 1e-2 if any(tensor.is_cuda for tensor in tensors_of(model)) else 1e-3


def _gap(whole: list[Array], part: list[Array]) -> float:
    """The largest difference in the rows that both hold, relative to the outputs' size."""
    gaps = [0.0]
    for first, second in zip(whole, part, strict=False):
        if first.shape[1:] == second.shape[1:] and len(second) <= len(first):
            scale = np.abs(first[np.isfinite(first)]).max(initial=1e-6)
            first = first[: len(second)]
            finite = np.isfinite(first) & np.isfinite(second)
            gaps.append(np.abs(first[finite] - second[finite]).max(initial=0) / scale)
    return float(max(gaps))
