"""The options that tasks with classes have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from annotated_types import Interval

from honesteval.core import labels
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.core.result import Result
from honesteval.core.task import Setup, Task
from honesteval.metrics.confusion import AbsentClasses

ClassCount = Annotated[int, Interval(ge=1, le=labels.MAX_CLASSES)]
TwoClassesOrMore = Annotated[int, Interval(ge=2, le=labels.MAX_CLASSES)]


@dataclass(frozen=True)
class TaskWithClasses(Task):
    integer_targets = True

    n_classes: ClassCount
    _: KW_ONLY
    class_names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "n_classes", max(self.n_classes, 2))  # one logit, two classes
        labels.class_names(self.class_names, self.n_classes)

    @property
    def names(self) -> Sequence[str]:
        """The name of each class; without `class_names`, its index."""
        return labels.class_names(self.class_names, self.n_classes)

    def describe(self) -> dict[str, Any]:
        return {"classes": list(self.names), "ignored_labels": []}

    @classmethod
    def complete_options(cls, options: Mapping[str, Any], setup: Setup) -> dict[str, Any]:
        width = None if "n_classes" in options else cls.output_width(options, setup)
        return with_classes(options, setup, width)

    @classmethod
    def output_width(cls, options: Mapping[str, Any], setup: Setup) -> int | None:
        """The number of classes that the model's output shows, if it shows any."""
        output, _ = setup.try_model()
        own_axes = tuple(output.shape)[2 if options.get("ensemble") else 1 :]
        return max(own_axes[-1], 2) if own_axes else 2


@dataclass(frozen=True)
class TaskWithClassMeans(TaskWithClasses):
    """One whose metrics are means over classes, and whose labels may be ignored."""

    table_order = {"per_class": "f1"}

    _: KW_ONLY
    absent_classes: AbsentClasses = "zero"
    ignore_index: int | None = None

    @property
    def ignored_labels(self) -> tuple[int, ...]:
        return () if self.ignore_index is None else (self.ignore_index,)

    def describe(self) -> dict[str, Any]:
        return {"classes": list(self.names), "ignored_labels": list(self.ignored_labels)}

    def warn_of_changes(self, changes: Mapping[str, Any]) -> None:
        warn_of_index_as_name("ignore_index", changes, self.names)

    def method_sentences(self, result: Result) -> list[str]:
        if self.ignore_index is None:
            return []
        return [f"Labels equal to {self.ignore_index} were ignored."]


def with_classes(options: Mapping[str, Any], setup: Setup, width: int | None) -> dict[str, Any]:
    """The options, with `class_names` and `n_classes` where the config leaves them out."""
    completed, names = dict(options), setup.class_names or ()
    if names:
        completed.setdefault("class_names", names)
    if "n_classes" in completed:
        return completed
    n_classes = setup.n_classes or width or len(names)
    if not n_classes:
        raise InputError("the number of classes is not known.\nSet data.n_classes.")
    if names and len(names) != max(n_classes, 2):
        raise InputError(
            f"there are {n_classes:,} classes, and the data names {len(names):,} "
            f"({listed(names)}).\nSet data.class_names to all classes, in the order of the "
            "model's outputs."
        )
    return {**completed, "n_classes": n_classes}


def warn_of_index_as_name(option: str, changes: Mapping[str, Any], names: Sequence[str]) -> None:
    """Where classes are called by numbers, an index is easily taken for a name."""
    index: Any = changes.get(option)
    if index in range(len(names)) and str(index) in names and names[index] != str(index):
        doubt(
            "ambiguous-classes",
            f"{option}={index} is an index, and means class {names[index]!r}. For the class that "
            f"is called '{index}', give {option}={names.index(str(index))}.",
        )
