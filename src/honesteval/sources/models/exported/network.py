"""An exported graph of any format, as a module that the engine can treat like any other."""

from typing import Any, Self

import torch

from honesteval.core.batches import leaves
from honesteval.core.errors import InputError, listed
from honesteval.sources.models.exported.feeding import by_name, conformed, in_batches
from honesteval.sources.models.exported.graph import Facts, Graph


class ExportedNetwork(torch.nn.Module):
    def __init__(self, graph: Graph, sha256: str) -> None:
        super().__init__()
        self.graph, self._sha256 = graph, sha256

    @property
    def facts(self) -> Facts:
        return self.graph.facts

    def train(self, mode: bool = True) -> Self:
        """The graph keeps the mode that it was loaded in; a program raises if asked to change."""
        self.training = mode
        return self

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """The network's own, so that its weights have one hash whether or not it was exported."""
        if self.graph.module is not None and not self.facts.hides_parameters:
            return self.graph.module.state_dict(*args, **kwargs)
        state = kwargs.get("destination", {})
        state[f"{kwargs.get('prefix', '')}file_sha256"] = self._sha256
        return state

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        declared = {own.name: own for own in self.facts.inputs}
        given = by_name(self.facts.inputs, args, kwargs)
        inputs = {name: conformed(value, declared[name]) for name, value in given.items()}
        return in_batches(self._run, inputs, self.facts.batch_sizes)

    def _run(self, inputs: dict[str, Any]) -> Any:
        try:
            return self.graph(inputs)
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # each runtime has errors of its own
            arrays = [f"{leaf.dtype} {tuple(leaf.shape)}" for leaf in leaves(inputs)]
            # TorchScript puts its tracebacks first.
            cause = (str(error).strip() or repr(error)).splitlines()[-1][:300]
            raise InputError(
                f"the exported model fails on {listed(arrays) or 'its inputs'} ({cause}).\n"
                "Check the data's dtype and shape. An export may also have fixed its example's "
                "batch size, device or precision: export it again with a dynamic first axis, or "
                "set evaluator.device=cpu."
            ) from error


def exported_parts(model: Any) -> list[ExportedNetwork]:
    """The model itself, or the members of its ensemble."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    return [module for module in modules if isinstance(module, ExportedNetwork)]
