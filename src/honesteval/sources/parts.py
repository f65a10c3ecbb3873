"""What a model source and a data source hand to the Hydra app."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from honesteval.core.task import TargetKind

# Where a dict batch may hold the input of a model that takes just one.
INPUT_KEYS = ("x", "input", "inputs", "image", "images", "pixel_values", "features")


@dataclass(frozen=True)
class ForTask:
    """What a source knows of the task that its model or data is for."""

    name: str = ""
    target_kind: TargetKind = "value"
    options: Mapping[str, Any] = field(default_factory=dict)  # those that the config gives it


ANY_TASK = ForTask()


@dataclass(frozen=True)
class Head:
    """What a hub model was trained for. `models/heads.py` has the table of them."""

    does: str
    evaluators: tuple[str, ...] = ()
    # How transformers' class names end, or the config's `problem_type`.
    marks: tuple[str, ...] = ()
    is_pretraining: bool = False  # fine-tuning replaces it
    is_certain: bool = True  # not so where a checkpoint or an adapter may have changed it


@dataclass
class ModelParts:
    net: Any
    checkpoint: Path | None = None  # loaded where the config names none
    pretrained: bool = False  # it came with its weights
    labels: Sequence[str] | None = None
    transform: Callable[[Any], Any] | None = None  # a picture to a tensor
    collate: Callable[[list[Any]], Any] | None = None  # items to a batch, as by a tokeniser
    record: dict[str, Any] = field(default_factory=dict)  # added to the provenance
    head: Head | None = None  # what its repo says that it was trained for
    wrap: Callable[[Any], Any] | None = None  # from `net`, once it is loaded, to what is evaluated
    skips_label_zero: bool = False  # it was trained on masks whose 0 is void, and 1 its first class


@dataclass
class DataParts:
    dataset: Any
    n_classes: int | None = None
    class_names: Sequence[str] | None = None
    labels: Any = None  # each sample's class, where it is known without reading the inputs
    columns: Mapping[str, Any] = field(default_factory=dict)  # for groups and metadata
    default_groups: str | None = None  # the column that stands in for `data.groups`
    collate: Callable[[list[Any]], Any] | None = None
    plain_collate: Callable[[list[Any]], Any] | None = None  # for a model that brings none
    record: dict[str, Any] = field(default_factory=dict)  # added to `data` in the provenance
    categories: Mapping[int, str] | None = None  # where objects are labelled by ids of their own
    # For each of the model's labels; None for one of a class that is not scored.
    category_of_label: Sequence[int | None] | None = None
