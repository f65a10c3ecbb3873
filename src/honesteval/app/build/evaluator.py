"""From the `evaluator` group to a task and the arguments of an `Evaluator`."""

import dataclasses
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch.utils.data import DataLoader

from honesteval.app.build.config import DataConfig, EvaluatorConfig, refuse_boolean_names
from honesteval.app.build.targets import built, function, located
from honesteval.core.batches import is_one_by_one, leaves, split
from honesteval.core.custom import CustomMetric
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed, unknown
from honesteval.core.options import build
from honesteval.core.registry import task_class
from honesteval.core.task import Setup, Task
from honesteval.engine.collector import reading_for
from honesteval.engine.model.digests import scratch_copy
from honesteval.engine.model.eval_mode import eval_mode
from honesteval.engine.model.forward import best_device, device_of, make_step
from honesteval.ensembles import Ensemble, MCDropout
from honesteval.sources.class_names import candidates, numbered_otherwise
from honesteval.sources.models.exported.network import exported_parts
from honesteval.sources.models.exported.onnx_files import Onnx
from honesteval.sources.models.heads import check_evaluator_fits
from honesteval.sources.parts import DataParts, ForTask, ModelParts


def for_task(config: EvaluatorConfig) -> ForTask:
    """What the sources of the model and the data are told, before the task itself can be built."""
    kind = _class_of(config)
    return ForTask(kind.name, kind.target_kind, config.options)


def _class_of(config: EvaluatorConfig) -> type[Task]:
    target = config.options.get("_target_")
    return task_class(config.task) if target is None else _class_named(target)


def build_task(
    config: EvaluatorConfig,
    data: DataConfig,
    model: ModelParts,
    parts: DataParts,
    loader: DataLoader[Any],
) -> Task:
    given, kind = dict(config.options), _class_of(config)
    if given.pop("_target_", None) is None:
        check_evaluator_fits(model.head, kind.name)
    takes = [field.name for field in dataclasses.fields(kind) if field.init]
    for key in given:
        if key not in takes:
            known = [f"evaluator.{name}" for name in (*takes, *config.common_keys())]
            raise unknown("key", f"evaluator.{key}", known)
    options = {key: _option(kind, key, value) for key, value in given.items()}
    if isinstance(model.net, Ensemble | MCDropout):
        if kind.ensemble_option is None:
            raise InputError(
                f"the {kind.name} task takes no ensemble.\nName one checkpoint, without mc_dropout."
            )
        options.setdefault(kind.ensemble_option, True)
    class_names = parts.class_names or model.labels
    if parts.categories is not None and "class_names" in takes:
        _doubt_other_categories(options.get("class_names"), parts.categories)
        options.setdefault("class_names", dict(parts.categories))
    else:
        for key in ("class_names", "label_names"):
            _doubt_other_names(key, options.get(key), class_names)
    setup = Setup(
        class_names=class_names,
        n_classes=data.n_classes or parts.n_classes,
        try_model=lambda: _first_answer(kind, config, model.net, loader),
    )
    return build(kind, kind.complete_options(options, setup), f"the {kind.name} task")


def _doubt_other_names(key: str, named: Any, known: Sequence[str] | None) -> None:
    if isinstance(named, list) and known and numbered_otherwise(list(map(str, named)), known):
        doubt(
            "ambiguous-classes",
            f"evaluator.{key} only renames the classes, to {listed(named, 10)}, and the "
            f"labels are numbered as {listed(known, 10)}. To match labels to the model's outputs "
            "by name, set data.class_names instead.",
        )


def _doubt_other_categories(named: Any, categories: Mapping[int, str]) -> None:
    given = dict(enumerate(named)) if isinstance(named, list) else named or {}
    ids = list(categories)
    matches = candidates(list(map(str, given.values())), list(categories.values()))
    fitting = [[str(ids[place]) for place in match] for match in matches]
    if any(own and str(label) not in own for label, own in zip(given, fitting, strict=True)):
        doubt(
            "ambiguous-classes",
            "evaluator.class_names only renames the categories, and gives some the name of another "
            "id. To match them to the model's labels by name, set data.class_names instead.",
        )


def _class_named(target: str) -> type[Task]:
    kind = located(target, "evaluator")
    if not (isinstance(kind, type) and issubclass(kind, Task) and hasattr(kind, "name")):
        raise InputError(
            f"evaluator._target_={target} is not a task.\n"
            "Name a subclass of honesteval.extend.Task that has a name."
        )
    return kind


def _option(kind: type[Task], key: str, value: Any) -> Any:
    """A `_target_` is the option's value where that may be a function, and else makes its value."""
    hint = typing.get_type_hints(kind)[key]
    refuse_boolean_names(value, hint, f"evaluator.{key}")
    takes_function = any(
        (typing.get_origin(form) or form) is Callable for form in (hint, *typing.get_args(hint))
    )
    if takes_function and isinstance(value, dict):
        return function(value, f"evaluator.{key}")
    return built(value, f"evaluator.{key}")


def _first_answer(
    kind: type[Task], config: EvaluatorConfig, net: Any, loader: DataLoader[Any]
) -> tuple[Any, Any]:
    """For two samples, on a copy of the model: also an early test that the two fit together."""
    step = function(config.step, "evaluator.step")
    reading = reading_for(kind, config.output_key, config.target_key)
    few = DataLoader(loader.dataset, min(2, loader.batch_size or 1), collate_fn=loader.collate_fn)
    with eval_mode(net), scratch_copy(net) as twin:
        batch = next(iter(few), None)
        if batch is None:
            raise InputError("the data set is empty.\nName one that has samples.")
        try:
            output, target = make_step(twin, device_of(twin), step, None, reading)(twin, batch)
        except InputError:
            raise
        except (RuntimeError, TypeError, ValueError, IndexError, AttributeError) as error:
            arrays = [f"{leaf.dtype} {tuple(leaf.shape)}" for leaf in leaves(split(batch)[0])]
            raise InputError(
                f"the model fails on the first inputs, {listed(arrays) or 'which are no arrays'} "
                f"({type(error).__name__}: {' '.join(str(error).split())[:300]}).\n"
                "Check that the data and data.transform give what the model was trained on."
            ) from error
    inputs = split(batch)[0]
    in_pieces = isinstance(inputs, list) or is_one_by_one(inputs)
    by_picture = isinstance(output, list) and in_pieces
    target = next(leaves(target))[None] if isinstance(target, list) and by_picture else target
    return output[0][None] if by_picture else reading.prediction(output), target


def evaluator_options(config: EvaluatorConfig, net: Any) -> dict[str, Any]:
    if any(isinstance(part.graph, Onnx) for part in exported_parts(net)):
        _refuse_settings_of_torch(config)
        config = dataclasses.replace(config, device="cpu")
    metrics = [config.metrics] if isinstance(config.metrics, str) else config.metrics or []
    return {
        "metrics": [_metric(metric) for metric in metrics],
        "intervals": config.intervals,
        "checks": config.checks,
        "strict": config.strict,
        "lead": config.lead,
        "output_key": config.output_key,
        "target_key": config.target_key,
        "previews": config.previews,
        "step": function(config.step, "evaluator.step"),
        "device": best_device(net) if config.device == "auto" else config.device,
        "precision": config.precision,
    }


def _refuse_settings_of_torch(config: EvaluatorConfig) -> None:
    """ONNX Runtime would not heed them, and the run would record them."""
    for key, allowed in (("device", ("auto", "cpu")), ("precision", ("fp32",))):
        if getattr(config, key) not in allowed:
            raise InputError(
                "an ONNX model runs on the CPU, in the precision that it was exported in, so "
                f"evaluator.{key}={getattr(config, key)} cannot apply.\nLeave that key out."
            )


def _metric(node: Any) -> Any:
    if not isinstance(node, Mapping) or "_target_" in node:
        return built(node, "evaluator.metrics")
    named = {k: function(v, "evaluator.metrics") if k == "function" else v for k, v in node.items()}
    return build(CustomMetric, named, "a metric")
