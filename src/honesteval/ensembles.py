"""Models that answer with several members, on axis 1. Give their task `ensemble=True`."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from honesteval.core.batches import OUTPUT_KEYS, leaves, map_leaves, point_ends
from honesteval.core.errors import InputError, listed
from honesteval.core.reading import Reading
from honesteval.engine.model.forward import call
from honesteval.engine.model.members import members_reading

__all__ = ["Ensemble", "MCDropout"]


class Ensemble(torch.nn.Module):
    """Several models on the same input, with their outputs stacked on axis 1.

    Args:
        models: Two or more that predict the same thing.

    Example:
        >>> ensemble = he.Ensemble([torch.nn.Linear(4, 3) for _ in range(5)])
        >>> loader = [(torch.randn(30, 4), torch.arange(30) % 3)]
        >>> result = he.Evaluator(he.Classification(3, ensemble=True)).run(ensemble, loader)
        >>> result.predictions()["logits"].shape
        (30, 5, 3)
    """

    _gives_members = True

    def __init__(self, models: Iterable[torch.nn.Module]) -> None:
        super().__init__()
        self.members = torch.nn.ModuleList(models)
        if len(self.members) < 2:
            raise InputError("an ensemble needs two models or more.\nEvaluate one on its own.")

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return _together(self.members, args, kwargs)


class MCDropout(torch.nn.Module):
    """One model, run several times with its dropout layers alone left on, as an ensemble.

    Args:
        model: A module with a dropout layer.
        samples: How many times it is run on each batch.

    Example:
        >>> model = torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(4, 3))
        >>> he.MCDropout(model, samples=8)(torch.randn(30, 4)).shape
        torch.Size([30, 8, 3])
    """

    random_by_design = _gives_members = True

    def __init__(self, model: torch.nn.Module, samples: int = 10) -> None:
        super().__init__()
        self.model, self.samples = model, samples
        if samples < 2 or not self._dropouts():
            raise InputError(
                "MC dropout needs two samples or more, and a model with an nn.Dropout layer whose "
                "rate is above 0.\nEvaluate the model as it is."
            )

    def extra_repr(self) -> str:
        return f"samples={self.samples}"

    def _dropouts(self) -> list[torch.nn.Module]:
        kind = torch.nn.modules.dropout._DropoutNd
        return [layer for layer in self.model.modules() if isinstance(layer, kind) and layer.p > 0]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        modes = {layer: layer.training for layer in self._dropouts()}
        fast_path = torch.backends.mha.get_fastpath_enabled()
        try:
            torch.backends.mha.set_fastpath_enabled(False)  # it would skip the dropout layers
            for layer in modes:
                layer.train()
            return _together([self.model] * self.samples, args, kwargs)
        finally:
            torch.backends.mha.set_fastpath_enabled(fast_path)
            for layer, training in modes.items():
                layer.train(training)


def _together(members: Iterable[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    output = _stacked([_answer(member, args, kwargs) for member in members])
    # As (N, 2), two members' single logits would pass for one model's two classes.
    return output[..., None] if isinstance(output, torch.Tensor) and output.ndim == 2 else output


def _reading() -> Reading:
    """That of the run; a new one where the user calls the ensemble."""
    return members_reading.get() or Reading()


def _own_copy(value: Any) -> Any:
    """A member may change its input in place, and the next must not see that."""
    return value.clone() if isinstance(value, torch.Tensor) else value


def _without_constants(output: Any) -> Any:
    """A single number among a dict's parameters, such as a fixed scale, stands for all."""
    if not isinstance(output, Mapping) or output.keys() & set(OUTPUT_KEYS):
        return output
    shape = max((leaf.shape for leaf in leaves(output)), key=len, default=())
    constants = {
        key: torch.tensor(float(value), dtype=torch.float64, device="cpu").expand(shape)
        for key, value in output.items()
        if isinstance(value, int | float) or getattr(value, "ndim", 1) == 0
    }
    return {**output, **constants}


def _answer(model: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    args, kwargs = map_leaves(_own_copy, (args, kwargs))
    output = model(*args, **kwargs) if args else call(model, kwargs)
    output = _without_constants(_reading().declared_output(output))
    size = next((len(leaf) for leaf in leaves([args, kwargs]) if leaf.ndim), 0)
    if size != 1 or point_ends([*args, kwargs]) is not None:
        return output

    def with_batch_axis(value: Any) -> Any:  # which a member may have squeezed away
        if isinstance(value, torch.distributions.Distribution) and value.batch_shape[:1] != (1,):
            return value.expand((1, *value.batch_shape))
        squeezed = isinstance(value, torch.Tensor) and value.shape[:1] != (1,)
        return value[None] if squeezed else value

    return map_leaves(with_batch_axis, output)


def _stacked(outputs: list[Any]) -> Any:
    first = outputs[0]
    kinds = torch.distributions
    if isinstance(first, kinds.Independent):
        base = _stacked([output.base_dist for output in outputs])
        return kinds.Independent(base, first.reinterpreted_batch_ndims)
    if isinstance(first, kinds.MixtureSameFamily):
        shape = first.component_distribution.batch_shape
        shares = _stacked([output.mixture_distribution.probs.expand(shape) for output in outputs])
        components = _stacked([output.component_distribution for output in outputs])
        return kinds.MixtureSameFamily(kinds.Categorical(shares), components)
    if isinstance(first, kinds.Distribution):
        names = [name for name in first.arg_constraints if hasattr(first, name)]
        parameters = {name: _stacked([getattr(o, name) for o in outputs]) for name in names}
        return type(first)(**parameters, validate_args=False)  # the task names a bad sample
    if isinstance(first, Mapping) and not first.keys() & set(OUTPUT_KEYS):
        return {key: _stacked([output[key] for output in outputs]) for key in first}
    tensors = [torch.atleast_1d(_reading().member_prediction(output)) for output in outputs]
    if len(shapes := dict.fromkeys(tuple(tensor.shape) for tensor in tensors)) > 1:
        raise InputError(
            f"the members' outputs differ in shape ({listed(map(str, shapes))}).\n"
            "Join models that predict the same thing."
        )
    return torch.stack(tensors, dim=1)
