"""Programs that `torch.export.save` wrote. Loading one unpickles parts of it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from honesteval.core.batches import leaves
from honesteval.sources.models.exported import torch_operators
from honesteval.sources.models.exported.graph import BatchSizes, Facts, Graph, Input


class Program(Graph):
    module: torch.nn.Module

    def __init__(self, path: Path) -> None:
        super().__init__()
        # As an open file, since torch goes by the suffix of a path.
        with path.open("rb") as file, _logged_error_raised():
            program = torch.export.load(file)
        self.module = program.module()
        _register_constants(self.module)
        self._device: torch.device | None = None

        positional, by_keyword = _examples(program)
        names = [node.name for node in _input_nodes(program)]
        if len(names) != len(positional) + len(by_keyword):  # some are dicts or tuples
            names = [f"input {place}" for place in range(len(positional))]
        self._positional, self._keywords = names[: len(positional)], list(by_keyword)
        examples = dict(zip(self._positional, positional, strict=True)) | by_keyword
        # A flag or a number was fixed by the export, and must still be passed.
        self._constants = {k: v for k, v in examples.items() if next(leaves(v), None) is None}
        self._tuples = [name for name, example in examples.items() if type(example) is tuple]

        operators = list(_operators(self.module))
        kinds = [kind for kind, _ in operators]
        self.facts = Facts(
            inputs=tuple(_input(k, v) for k, v in examples.items() if k not in self._constants),
            batch_sizes=_batch_sizes(list(leaves(examples)), program.range_constraints),
            in_training_mode=tuple(
                kind for kind, given in operators if torch_operators.is_in_training_mode(given)
            ),
            is_quantised=torch_operators.are_quantised(kinds),
            hides_flops=torch_operators.why_flops_are_hidden(kinds),
        )

    def forward(self, inputs: dict[str, Any]) -> Any:
        device = next(leaves(inputs)).device
        if device != self._device:
            _create_tensors_on(self.module, device)
            self._device = device
        values = self._constants | inputs
        for name in self._tuples:  # which a DataLoader has made lists
            values[name] = tuple(values[name])
        return self.module(
            *(values[name] for name in self._positional),
            **{name: values[name] for name in self._keywords},
        )


@contextmanager
def _logged_error_raised() -> Iterator[None]:
    """Torch logs why a file failed, with a traceback, and then raises "check the warnings"."""
    errors: list[BaseException] = []

    def keep(record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1]:
            errors.append(record.exc_info[1])
        return False

    # The second one reports that it had to unpickle, in a message that fails to format.
    loggers = [
        logging.getLogger(name) for name in ("torch.export", "torch._export.serde.serialize")
    ]
    for logger in loggers:
        logger.addFilter(keep)
    try:
        yield
    except RuntimeError as error:
        if errors:
            raise errors[-1] from error
        raise
    finally:
        for logger in loggers:
            logger.removeFilter(keep)


def _input_nodes(program: Any) -> list[Any]:
    nodes = [node for node in program.graph.nodes if node.op == "placeholder"]
    specs = zip(nodes, program.graph_signature.input_specs, strict=True)
    return [node for node, spec in specs if spec.kind.name == "USER_INPUT"]


def _examples(program: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments as they were exported, with tensors that have a shape and no values."""
    values = [node.meta.get("val") for node in _input_nodes(program)]
    return pytree.tree_unflatten(values, program.call_spec.in_spec)


def _input(name: str, example: Any) -> Input:
    if not isinstance(example, torch.Tensor):
        return Input(name)
    shape = tuple(size if isinstance(size, int) else None for size in example.shape)
    return Input(name, example.dtype, shape)


def _batch_sizes(examples: list[Any], ranges: dict[Any, Any]) -> BatchSizes:
    firsts = [example.shape[0] for example in examples if example.ndim]
    if not firsts or len(set(map(str, firsts))) > 1:  # they share no batch axis
        return BatchSizes()
    if isinstance(firsts[0], int):
        return BatchSizes(firsts[0], firsts[0])
    bounds = ranges.get(firsts[0].node.expr)
    if bounds is None:
        return BatchSizes()
    # Torch writes 2 for a size that has no lower bound.
    least = int(bounds.lower) if bounds.lower > 2 else 1
    return BatchSizes(least, int(bounds.upper) if bounds.upper.is_Integer else None)


def _graph_modules(module: torch.nn.Module) -> list[torch.fx.GraphModule]:
    """The branches of `torch.cond` and blocks under autocast are graphs of their own."""
    return [part for part in module.modules() if isinstance(part, torch.fx.GraphModule)]


def _operators(module: torch.nn.Module) -> Iterator[tuple[str, dict[str, Any]]]:
    for part in _graph_modules(module):
        for node in part.graph.nodes:
            if (schema := getattr(node.target, "_schema", None)) is not None:
                names = [argument.name for argument in schema.arguments]
                yield schema.name, {**dict(zip(names, node.args, strict=False)), **node.kwargs}


def _register_constants(module: torch.nn.Module) -> None:
    """As plain attributes, they would stay behind when the module moves to another device."""
    for part in module.modules():
        for name, value in list(vars(part).items()):
            if isinstance(value, torch.Tensor):
                delattr(part, name)
                part.register_buffer(name, value, persistent=False)


def _create_tensors_on(module: torch.nn.Module, device: torch.device) -> None:
    """The export wrote its own device into each call such as `torch.zeros(device=x.device)`."""

    def replaced(value: Any) -> Any:
        return device if isinstance(value, torch.device) else value

    for part in _graph_modules(module):
        for node in part.graph.nodes:
            node.args = tuple(map(replaced, node.args))
            node.kwargs = {name: replaced(value) for name, value in node.kwargs.items()}
        part.recompile()
