"""Scripted and traced modules. Loading one runs its `__setstate__`, which is code."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from honesteval.sources.models.exported import torch_operators
from honesteval.sources.models.exported.graph import Facts, Graph, Input


class Script(Graph):
    module: torch.nn.Module

    def __init__(self, path: Path) -> None:
        super().__init__()
        # Whoever evaluates a file can do nothing about its format being deprecated.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            script = torch.jit.load(path, map_location="cpu")
        is_frozen = not script._c.hasattr("training")
        self.module = script.eval()
        graph = script.inlined_graph  # its nodes are valid only while it is held
        nodes = list(_nodes(graph))
        kinds = [node.kind() for node in nodes]
        _, *arguments = script.forward.schema.arguments
        # A traced function has its weights in its code, as a frozen module does.
        has_no_state = not script.state_dict() and any(map(_is_tensor_constant, nodes))
        self.facts = Facts(
            inputs=tuple(Input(a.name, is_optional=a.has_default_value()) for a in arguments),
            in_training_mode=tuple(
                node.kind()
                for node in nodes
                if torch_operators.is_in_training_mode(_arguments(node))
            ),
            is_quantised=torch_operators.are_quantised(kinds),
            hides_parameters=(
                "the weights of a frozen module are constants of its graph"
                if is_frozen or has_no_state
                else None
            ),
            hides_flops=torch_operators.why_flops_are_hidden(kinds),
        )

    def forward(self, inputs: dict[str, Any]) -> Any:
        # Else later batches would run through another, fused graph than the first ones.
        with torch.jit.optimized_execution(False):
            return self.module(**inputs)


def _nodes(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _nodes(inner)


def _is_tensor_constant(node: Any) -> bool:
    return node.kind() == "prim::Constant" and node.output().type().kind() == "TensorType"


def _arguments(node: Any) -> dict[str, Any]:
    """A trace fixes the mode as a constant. A script reads it from its module, and obeys eval()."""
    if not node.kind().startswith("aten::") or not node.schema().startswith("aten::"):
        return {}
    names = [argument.name for argument in torch._C.parse_schema(node.schema()).arguments]
    return {
        name: value.toIValue()
        if value.node().kind() == "prim::Constant"
        else torch_operators.UNKNOWN
        for name, value in zip(names, node.inputs(), strict=False)
    }
