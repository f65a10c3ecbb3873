"""From the `evaluator` group to a task and the arguments of an `Evaluator`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils.data import DataLoader

from honesteval.app.config import DataConfig, EvaluatorConfig
from honesteval.app.targets import built, function
from honesteval.core.arrays import to_numpy
from honesteval.core.batches import leaves, main_output, split
from honesteval.core.custom import CustomMetric
from honesteval.core.errors import InputError, listed, unknown
from honesteval.core.options import build
from honesteval.core.task import Task, task_class
from honesteval.engine.calling import device_of, make_step
from honesteval.engine.state import borrowed
from honesteval.engine.weights import stand_in
from honesteval.ensembles import Ensemble, MCDropout
from honesteval.sources.parts import DataParts, ModelParts


def build_task(
    config: EvaluatorConfig, data: DataConfig, model: ModelParts, parts: DataParts, loader: Any
) -> Task:
    kind = task_class(config.task)
    takes = [field.name for field in dataclasses.fields(kind) if field.init]
    for key in config.options:
        if key not in takes:
            known = [f"evaluator.{name}" for name in (*takes, *config.common_keys())]
            raise unknown("key", f"evaluator.{key}", known)
    options = {key: _option(key, value) for key, value in config.options.items()}
    if isinstance(model.net, Ensemble | MCDropout):
        options.setdefault("ensemble", True)
    names = parts.class_names or model.labels
    if "class_names" in takes and names:
        options.setdefault("class_names", names)
    if "n_classes" in takes and "n_classes" not in options:
        width = None
        if (axis := kind.class_axis) is not None:
            first = _first_answer(model.net, loader, function(config.step, "evaluator.step"))
            width = _width(*first, axis, bool(options.get("ensemble")))
        options["n_classes"] = data.n_classes or parts.n_classes or width or len(names or ())
        _refuse_other_classes(options["n_classes"], names)
    return build(kind, options, f"the {kind.name} task")


def _option(key: str, value: Any) -> Any:
    # Of the options, only a criterion is a function; the others' targets make their value.
    return (function if key.endswith("criterion") and isinstance(value, dict) else built)(
        value, f"evaluator.{key}"
    )


def _refuse_other_classes(n_classes: int, names: Any) -> None:
    if not n_classes:
        raise InputError("the number of classes is not known.\nSet data.n_classes.")
    if names and len(names) != max(n_classes, 2):
        raise InputError(
            f"there are {n_classes:,} classes, and the data names {len(names):,} "
            f"({listed(names)}).\nSet data.class_names to all classes, in the order of the "
            "model's outputs."
        )


def _width(output: Any, target: Any, axis: int, ensemble: bool) -> int | None:
    """The number of classes that the output shows; a map of labels shows none."""
    shape = tuple(output.shape)[1 + ensemble :]
    if axis < 0:
        return max((*shape[-1:], 2))
    if to_numpy(output).dtype.kind in "biu":
        return None
    extent = getattr(target, "shape", ())[1:]
    sizes, labels = ([n for n in own if n > 1] for own in (shape, extent))
    if len(sizes) <= len(labels):  # a single logit
        return 2
    return int(sizes[-1 if sizes[:-1] == labels != sizes[1:] else 0])


def _first_answer(net: Any, loader: DataLoader[Any], step: Any) -> tuple[Any, Any]:
    """For two samples, on a copy of the model: also an early test that the two fit together."""
    few = DataLoader(loader.dataset, min(2, loader.batch_size or 1), collate_fn=loader.collate_fn)
    with borrowed(net), stand_in(net) as twin:
        batch = next(iter(few), None)
        if batch is None:
            raise InputError("the data set is empty.\nName one that has samples.")
        try:
            output, target = make_step(twin, device_of(twin), step, None)(twin, batch)
        except InputError:
            raise
        except (RuntimeError, TypeError, ValueError, IndexError, AttributeError) as error:
            arrays = [f"{leaf.dtype} {tuple(leaf.shape)}" for leaf in leaves(split(batch)[0])]
            raise InputError(
                f"the model fails on the first inputs, {listed(arrays) or 'which are no arrays'} "
                f"({type(error).__name__}: {' '.join(str(error).split())[:300]}).\n"
                "Check that the data and data.transform give what the model was trained on."
            ) from error
    by_picture = isinstance(output, list) and isinstance(split(batch)[0], list)
    target = next(leaves(target))[None] if isinstance(target, list) and by_picture else target
    return output[0][None] if by_picture else main_output(output), target


def evaluator_options(config: EvaluatorConfig) -> dict[str, Any]:
    metrics = [config.metrics] if isinstance(config.metrics, str) else config.metrics or []
    return {
        "metrics": [_metric(metric) for metric in metrics],
        "intervals": config.intervals,
        "checks": config.checks,
        "strict": config.strict,
        "step": function(config.step, "evaluator.step"),
        "device": _best_device() if config.device == "auto" else config.device,
        "precision": config.precision,
    }


def _metric(node: Any) -> Any:
    if not isinstance(node, Mapping) or "_target_" in node:
        return built(node, "evaluator.metrics")
    named = {k: function(v, "evaluator.metrics") if k == "function" else v for k, v in node.items()}
    return build(CustomMetric, named, "a metric")


def _best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"
