"""A case of the contract: a task, a few samples, and the values that plain code gives for them.

Each `cases_TASK.py` beside this file lists its own as `CASES`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

import honesteval as he
from honesteval.core.batches import leaves, map_leaves


def echo(x):
    return x


def share_inputs(inputs, targets):
    """Makes ties: each run of three samples gets one input, where their shapes allow it."""

    def shapes(value):
        return [leaf.shape for leaf in leaves(value)]

    firsts = [inputs[i - i % 3] for i in range(len(inputs))]
    tied = [f if shapes(f) == shapes(own) else own for f, own in zip(firsts, inputs, strict=True)]
    return tied, targets


@dataclass(frozen=True)
class Case:
    """`sets()` gives `{"test": (inputs, targets)}`, and perhaps `calibration`, `train`, `ood`,
    `shift` or `ood/NAME` too. Both are arrays, or lists with an array or a dict a sample. The
    default model returns its input, so the inputs are the predictions.

    `oracle(sets)` gets the same, floats as float64, and returns every metric's value by its key:
    None where it is undefined.
    """

    name: str
    task: Any
    sets: Callable[[], dict[str, tuple[Any, Any]]]
    oracle: Callable[[dict[str, tuple[Any, Any]]], dict[str, float | None]]
    model: Callable[[], Any] = lambda: echo
    collate: Callable[[list], Any] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # of `Evaluator`: metrics, step
    run_options: Mapping[str, Any] = field(default_factory=dict)  # of `run`: severity
    # Beyond 1e-6, by key pattern. It loosens the oracle alone; two runs must still agree.
    tolerances: Mapping[str, float] = field(default_factory=dict)
    tie: Callable[[Any, Any], tuple[Any, Any]] = share_inputs
    dtypes: tuple[torch.dtype, ...] = (torch.float64, torch.float16, torch.bfloat16)
    batch_sizes: tuple[int, ...] = (7, 1, 1000)
    seeded_by_id: bool = False  # it draws by sample id, so rows keep their ids when reordered

    def tolerance(self, key):
        return max([1e-6, *(t for p, t in self.tolerances.items() if fnmatchcase(key, p))])

    def run(self, sets, batch_size=None, dtype=torch.float32, shuffle=False, **options):
        """Through `Evaluator`, with floating inputs in `dtype`."""
        loaders = {}
        for name, (inputs, targets) in sets.items():
            items = [
                (_tensors(x, dtype), _tensors(y)) for x, y in zip(inputs, targets, strict=True)
            ]
            order = np.random.default_rng(0).permutation(len(items)).tolist() if shuffle else None
            size = batch_size or self.batch_sizes[0]
            loader = DataLoader(items, size, sampler=order, collate_fn=self.collate)
            role, _, label = name.partition("/")
            loaders[role] = {**loaders.get(role, {}), label: loader} if label else loader
        evaluator = he.Evaluator(self.task, intervals=False, checks=False, **self.options)
        options |= self.run_options
        return evaluator.run(self.model(), loaders.pop("test"), **loaders, **options)

    def expected(self, sets, dtype=torch.float32):
        """The oracle's values for the inputs as `dtype` holds them."""

        def rounded(inputs):
            return [map_leaves(_widened, _tensors(x, dtype)) for x in inputs]

        return self.oracle({n: (_stacked(rounded(x)), _stacked(y)) for n, (x, y) in sets.items()})


def _tensors(value, dtype=None):
    def convert(leaf):
        if not isinstance(leaf, np.ndarray | np.number | np.bool_):
            return leaf
        tensor = torch.from_numpy(np.array(leaf))
        return tensor.to(dtype) if dtype and tensor.is_floating_point() else tensor

    return map_leaves(convert, value)


def _widened(leaf):
    if not isinstance(leaf, torch.Tensor):
        return leaf
    return (leaf.double() if leaf.is_floating_point() else leaf).numpy()


def _stacked(items):
    shapes = {getattr(item, "shape", None) for item in items}
    return np.stack(list(items)) if len(shapes) == 1 and None not in shapes else list(items)


def all_cases():
    files = sorted(Path(__file__).parent.glob("cases_*.py"))
    return [case for file in files for case in import_module(f"contract.{file.stem}").CASES]
