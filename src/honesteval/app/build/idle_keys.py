"""Keys that are set and can have no effect, given the rest of the config."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from honesteval._utils.nested import recorded
from honesteval.app.build.config import DataConfig, EvaluatorConfig, ModelConfig
from honesteval.core.errors import warn
from honesteval.core.options import to_spec
from honesteval.core.task import Task
from honesteval.engine.loading.further_sets import ROLES
from honesteval.sources.models.file_formats import ONNX
from honesteval.sources.parts import ModelParts


def warn_of_idle_keys(
    model: ModelConfig, parts: ModelParts, data: DataConfig, evaluator: EvaluatorConfig, task: Task
) -> None:
    roles = [role for role in ROLES if getattr(data, role) is not None]
    found = [*_of_model(model, parts), *_of_data(data, task), *_of_task(evaluator, task, roles)]
    for key, reason in found:
        warn(f"{key} has no effect {reason}.")
    task.warn_of_changes(evaluator.options)


def warn_of_unused_vars(names: Iterable[str], unresolved_config: Any) -> None:
    """A sweep over one that nothing reads gives copies of one run, which would pass for repeats."""
    references = " ".join(re.findall(r"\$\{[^}]*", str(unresolved_config)))
    if re.search(r"\bvars\b(?!\.\w)", references):  # all of them, or one by a computed name
        return
    for name in names:
        if not re.search(rf"\.{re.escape(name)}(?![\w-])", references):
            warn(f"vars.{name} has no effect, since no key refers to ${{vars.{name}}}.")


def _of_model(model: ModelConfig, parts: ModelParts) -> Iterator[tuple[str, str]]:
    if model.trust_checkpoint and recorded(parts.record, "model.format") == ONNX:
        yield "model.trust_checkpoint", "on an ONNX model, which holds no code"
    if model.trust_checkpoint and not (model.checkpoint or model.is_whole):
        yield "model.trust_checkpoint", "without model.checkpoint"
    if model.pretrained and model.is_whole:
        yield "model.pretrained", f"with model={model.source}, which always brings its weights"


def _of_data(data: DataConfig, task: Task) -> Iterator[tuple[str, str]]:
    if not data.corruptions and data.severities != DataConfig.severities:
        yield "data.severities", "without data.corruptions"
    if data.corruptions and data.shift is None and isinstance(data.severity, int | float):
        yield "data.severity", "on corruptions, whose levels are data.severities"
    classes = task.describe().get("classes") or []
    if data.n_classes is not None and max(data.n_classes, 2) != len(classes):
        used = f"{len(classes):,} classes" if classes else "no classes"
        yield "data.n_classes", f"since the {task.name} task was set up with {used}"
    if data.class_names and not classes and data.keep_classes is None:
        yield "data.class_names", f"since the {task.name} task was set up with no classes"


def _of_task(
    evaluator: EvaluatorConfig, task: Task, roles: Sequence[str]
) -> Iterator[tuple[str, str]]:
    defaults = {field.name: field.default for field in dataclasses.fields(task)}
    for option, reason in task.idle_options(roles).items():
        if option in evaluator.options and to_spec(getattr(task, option)) != to_spec(
            defaults[option]
        ):
            yield f"evaluator.{option}", reason
    if evaluator.strict is True and evaluator.checks is False:
        yield "evaluator.strict", "with evaluator.checks=false"
