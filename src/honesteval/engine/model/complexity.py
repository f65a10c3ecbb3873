"""How large a model is: its parameters, and its FLOPs for one sample."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from honesteval.core.batches import Step
from honesteval.core.score import Definition, Score, Scores
from honesteval.engine.loading.trial_batches import TrialBatches
from honesteval.engine.model.digests import is_quantised
from honesteval.sources.models.exported.graph import Facts
from honesteval.sources.models.exported.network import exported_parts

_PARAMS = Definition("Parameters of the model; shared ones count once.", "count", None, "none")
_FLOPS = Definition(
    "FLOPs for the first sample alone: 2 for each multiply-accumulate in matrix products, "
    "convolutions and attention.",
    "FLOP",
    None,
    "none",
)


def complexity(model: Any, step: Step, trials: TrialBatches) -> Scores:
    if not isinstance(model, torch.nn.Module):
        return {}
    if is_quantised(model):
        reason = "undefined: the weights and operations of a quantised model are packed"
        return {
            "cplx/params": Score.exact(None, _PARAMS, reason=reason),
            "cplx/flops": Score.exact(None, _FLOPS, reason=reason),
        }
    exported = [part.facts for part in exported_parts(model)]
    return {
        "cplx/params": _parameter_score(model, exported),
        "cplx/flops": _flop_score(model, exported, step, trials),
    }


def _parameter_score(model: torch.nn.Module, exported: list[Facts]) -> Score:
    for facts in exported:
        if facts.hides_parameters:
            return Score.exact(None, _PARAMS, reason=f"undefined: {facts.hides_parameters}")
    parameters = sum(p.numel() for p in model.parameters() if not torch.nn.parameter.is_lazy(p))
    return Score.exact(parameters, _PARAMS)


def _flop_score(model: Any, exported: list[Facts], step: Step, trials: TrialBatches) -> Score:
    if trials.is_cut:
        return Score.exact(None, _FLOPS, reason="undefined: a document may be of any length")
    for facts in exported:
        if facts.hides_flops:
            return Score.exact(None, _FLOPS, reason=f"undefined: {facts.hides_flops}")
        if facts.batch_sizes.least > 1:
            reason = f"undefined: it was exported for batches of {facts.batch_sizes.least}, not one"
            return Score.exact(None, _FLOPS, reason=reason)
    try:
        return Score.exact(_flops(model, step, trials.batch(0, 1)), _FLOPS)
    except Exception as error:  # the evaluation is done, and is not lost over this
        reason = f"undefined: one sample could not be traced alone ({type(error).__name__})"
        return Score.exact(None, _FLOPS, reason=reason)


def _flops(model: Any, step: Step, batch: Any) -> int:
    with _countable_kernels(), _Counter() as counter:
        step(model, batch)
    return int(counter.flops)


def _attention_flops(query: Any, key: Any, value: Any, *_: Any, **__: Any) -> int:
    pairs = query.shape[:-1].numel() * key.shape[-2]
    return int(2 * pairs * (query.shape[-1] + value.shape[-1]))


def _lstm_flops(inputs: Any, state: Any, weights: Any, *_: Any, **__: Any) -> int:
    return int(2 * inputs.shape[:-1].numel() * sum(w.numel() for w in weights if w.ndim == 2))


# MPS has fused kernels that cannot be turned off, and torch has no formulas for them.
MPS_FORMULAS: dict[str, Any] = {
    "aten._scaled_dot_product_attention_math_for_mps": _attention_flops,
    "aten._lstm_mps": _lstm_flops,
}


class _Counter(TorchDispatchMode):
    """Torch's formulas, without its FlopCounterMode, which takes over a second to start."""

    flops = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # to skip the compiler, torch would import it

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operator = getattr(func, "overloadpacket", None)
        formula = flop_registry.get(operator) or MPS_FORMULAS.get(str(operator))
        if formula is None and hasattr(func, "decompose"):
            with self:  # under inference mode, `linear` and its like arrive whole
                if (output := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return output
        output = func(*args, **kwargs)
        self.flops += 0 if formula is None else formula(*args, **kwargs, out_val=output)
        return output


@contextlib.contextmanager
def _countable_kernels() -> Iterator[None]:
    """The fused kernels of attention and LSTMs would count as nothing."""
    from torch.nn.attention import SDPBackend, sdpa_kernel

    backends: Any = torch.backends
    before = backends.mha.get_fastpath_enabled(), backends.mkldnn.enabled, backends.cudnn.enabled
    backends.mha.set_fastpath_enabled(False)
    backends.mkldnn.enabled = backends.cudnn.enabled = False
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        backends.mha.set_fastpath_enabled(before[0])
        backends.mkldnn.enabled, backends.cudnn.enabled = before[1:]
