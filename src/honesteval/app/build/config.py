"""The schema of a job's config.

A group has the common keys below, and those that its source takes: a source is a function, and
its annotated signature is the rest of the schema.
"""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from annotated_types import Ge

from honesteval.app.build.targets import SOURCES, source_named
from honesteval.core.errors import InputError, unknown
from honesteval.core.options import Seed, conform
from honesteval.engine.model.forward import Precision

Count = Annotated[int, Ge(1)]
OtherSet = str | dict[str, Any] | None  # a split, or keys that replace those of `data`


@dataclass(frozen=True)
class _Group:
    options: dict[str, Any] = field(default_factory=dict)  # the keys that are not common ones

    @classmethod
    def common_keys(cls) -> list[str]:
        return [f.name for f in dataclasses.fields(cls) if f.name != "options"]

    @classmethod
    def of(cls, node: Any, group: str) -> Self:
        node = conform(node or {}, dict[str, Any], group)
        hints = typing.get_type_hints(cls, include_extras=True)
        common = {
            key: conform_key(node[key], hints[key], f"{group}.{key}".lstrip("."))
            for key in cls.common_keys()
            if key in node
        }
        return cls({key: value for key, value in node.items() if key not in common}, **common)

    def refuse_options(self, group: str) -> Self:
        for key in self.options:
            raise unknown(
                "key", f"{group}{key}", [f"{group}{known}" for known in self.common_keys()]
            )
        return self


@dataclass(frozen=True)
class ModelConfig(_Group):
    source: str = "custom"
    name: str | None = None
    checkpoint: str | list[str] | None = None  # several make an ensemble
    checkpoint_key: str | None = None
    ignore_tensors: str | list[str] | None = None  # patterns of the checkpoint's keys
    trust_checkpoint: bool = False
    pretrained: bool = False  # the network loads its own weights
    mc_dropout: Annotated[int, Ge(2)] | None = None

    @property
    def is_whole(self) -> bool:
        """Whether the network comes in one file with its weights."""
        return self.source in ("exported", "mlflow")


@dataclass(frozen=True)
class DataConfig(_Group):
    source: str = "custom"
    name: str | None = None
    split: str | None = None
    revision: str | None = None
    batch_size: Count = 64
    num_workers: Annotated[int, Ge(0)] = 0
    n_classes: Count | None = None
    class_names: list[str] | None = None
    transform: dict[str, Any] | None = None
    collate: dict[str, Any] | None = None
    limit: Count | None = None
    keep_classes: list[int | str] | None = None
    groups: str | None = None
    metadata: str | list[str] | None = None
    sample_weight: str | None = None
    stimulus: dict[str, Any] | None = None
    pretrain: OtherSet = None
    train: OtherSet = None
    calibration: OtherSet = None
    ood: OtherSet = None
    shift: OtherSet = None
    severity: int | float | dict[str, int | float] | None = None
    corruptions: str | list[str] | None = None
    severities: int | tuple[int, ...] = (1, 2, 3, 4, 5)


@dataclass(frozen=True)
class EvaluatorConfig(_Group):
    task: str = "classification"
    metrics: str | list[str | dict[str, Any]] | None = None
    intervals: bool = True
    checks: bool | str | list[str] = True
    strict: bool | str | list[str] = False
    lead: str | list[str] | None = None
    output_key: int | str | None = None
    target_key: int | str | None = None
    previews: bool = True
    step: str | dict[str, Any] | None = None
    device: str = "auto"
    precision: Precision = "fp32"


@dataclass(frozen=True)
class TrackingConfig(_Group):
    enabled: bool = True
    uri: str | None = None
    experiment: str = "honesteval"
    name: str | None = None
    parent: str | None = None  # the id of an MLflow run to nest this one under


@dataclass(frozen=True)
class JobConfig(_Group):
    model: Any = None
    data: Any = None
    evaluator: Any = None
    tracking: Any = None
    seed: Seed = 0
    snapshot: bool = True
    resume: str | None = None
    analysis: dict[str, Any] | None = None  # what to make of a finished sweep
    vars: dict[str, Any] | None = None  # the user's own, for other keys to refer to


def conform_key(value: Any, hint: Any, key: str) -> Any:
    refuse_boolean_names(value, hint, key)
    return conform(value, hint, key)


def refuse_boolean_names(value: Any, hint: Any, key: str) -> None:
    """Where a name or an index may stand, `yes` would otherwise pass for the index 1."""
    values = value if isinstance(value, list) else [value]
    types = _types_in(hint)
    if any(isinstance(item, bool) for item in values) and str in types and not types & {bool, Any}:
        raise InputError(
            f"{key} was read as {value}, since an unquoted yes, no, on, off, true or false is a "
            "boolean.\nQuote each name, as in 'yes'."
        )


def _types_in(hint: Any) -> set[Any]:
    if typing.get_origin(hint) is Annotated:
        return _types_in(typing.get_args(hint)[0])
    parts = typing.get_args(hint)
    has_types = typing.get_origin(hint) not in (None, Literal, Callable)
    return set().union(*map(_types_in, parts)) if has_types else {hint}


def call_source(
    source: Callable[..., Any], config: _Group, group: str, offered: Mapping[str, Any]
) -> Any:
    """`source` with the group's options, and with those of `offered` that it asks for."""
    parameters = inspect.signature(source).parameters
    hints = typing.get_type_hints(source, include_extras=True)
    own = [name for name in parameters if name not in offered]
    for key in config.options:
        if key not in own:
            _refuse_key_of_other_source(group, key, source)
            raise unknown(
                "key", f"{group}.{key}", [f"{group}.{k}" for k in (*own, *config.common_keys())]
            )
    for name in own:
        if name not in config.options and parameters[name].default is inspect.Parameter.empty:
            raise InputError(f"{group}.{name} is not set.\nAdd {group}.{name}=...")
    options = {
        key: conform_key(value, hints.get(key, Any), f"{group}.{key}")
        for key, value in config.options.items()
    }
    return source(**options, **{name: offered[name] for name in parameters if name in offered})


def _refuse_key_of_other_source(group: str, key: str, source: Callable[..., Any]) -> None:
    sources = {name: source_named(group, name) for name in SOURCES[group]}
    takers = [name for name, own in sources.items() if key in inspect.signature(own).parameters]
    # Whoever chose one of these sources has more likely mistyped one of its keys.
    if takers and source not in sources.values():
        choices = " or ".join(f"{group}={name}" for name in takers)
        raise InputError(f"the chosen {group} has no key {group}.{key}.\nAdd {choices}.")
