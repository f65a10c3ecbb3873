"""The contract between the engine and a task.

A task is a frozen dataclass of options, and keeps no state. It declares what it has, and does its
work in steps. Only `read` and `metrics` are needed; every other step has a default.

    While the model runs, a batch at a time:
      read                what the output and the target mean; refuses bad ones
      measure_on_device   reduces large outputs where they are; what is left is saved
    From saved predictions alone, in a live run, `score`, `rescore`, `compare` and `verify`:
      fit                 learns from the train or the calibration set
      measure             a few numbers for each unit, from a shard at a time
      metrics             functions of those rows under weights (see core/weights.py)
      checks              reasons to doubt the numbers
      confusion, tables, figures, sample_table      the exhibits of the report

The engine adds intervals, slices, sample weights, comparison, the run folder and MLflow.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from honesteval.core import task_names
from honesteval.core.analysis import Analysis as Analysis  # tasks have imported it from here
from honesteval.core.arrays import Array, Fields
from honesteval.core.batches import Step
from honesteval.core.errors import InputError
from honesteval.core.exhibits import Confusion, Figure, Table, worst_samples
from honesteval.core.metric import Metric, Panel
from honesteval.core.options import validate
from honesteval.core.predictions.store import TEST, Predictions
from honesteval.core.reading import Batch, Reading
from honesteval.core.result import Result
from honesteval.core.score import Check, Scores
from honesteval.core.sets import Fitted, Sets
from honesteval.core.weights import Rows

# A task that only overrides `analyse` declares nothing, and may be rescored with all but these.
_FIXED_UNDECLARED = (
    "n_classes",
    "output",
    "ensemble",
    "dist_family",
    "layer",
    "layers",
    "measures",
)
# What one sample's target is: a class or numbers, a 0 or 1 for each label, a value for each pixel,
# a dict of its objects, a tag for each word, its own next tokens, or one of its choices. Data sets
# are read, and batched, accordingly.
TargetKind = Literal["value", "labels", "map", "objects", "tags", "tokens", "choices"]
TEXT_KINDS = ("tags", "tokens", "choices")


@dataclass(frozen=True)
class Given:
    """A stretch of the arrays that `score` got, as a task's `adopt` gets it.

    Attributes:
        ids: The id of each sample.
        targets: An array with a row a sample, or a dict of such arrays.
        kind: The argument that `values` came as: `logits`, `probs` or `predictions`.
        values: The predictions, in the form of `targets`.
        confidence: The probability of each predicted label, if it was given.
        seed, reading: As in `Batch`.

    Example:
        >>> given = he.extend.Given(np.arange(2), [3, 5], "predictions", [3, 6])
        >>> given.batch.ids.tolist()
        [0, 1]
    """

    ids: Array
    targets: Any
    kind: str
    values: Any
    confidence: Any = None
    seed: int = 0
    reading: Reading = field(default_factory=Reading)

    @property
    def batch(self) -> Batch:
        """The same samples, as `read` takes them."""
        return Batch(None, self.ids, TEST, self.seed, self.reading)


@dataclass(frozen=True)
class Setup:
    """What a Hydra job knows of its model and data, for a task's `complete_options`.

    Attributes:
        class_names: Those of the data, else those of the model.
        n_classes: As `data.n_classes` or the data set gives it.
        try_model: Runs a copy of the model on a few samples, and returns (prediction, target).

    Example:
        >>> setup = he.extend.Setup(["cat", "dog"], None, lambda: (np.zeros((2, 2)), np.zeros(2)))
        >>> setup.try_model()[0].shape[-1]
        2
    """

    class_names: Sequence[str] | None
    n_classes: int | None
    try_model: Callable[[], tuple[Any, Any]]


@dataclass(frozen=True)
class Task(ABC):
    """The base of every task: subclass it as a frozen dataclass whose fields are the options.

    Options are held to their annotations, saved with each run, and are keys under Hydra.
    docs/extending.md walks through a task, and lists what it may declare.

    Example:
        >>> from dataclasses import dataclass
        >>> @dataclass(frozen=True)
        ... class Bias(he.extend.Task):
        ...     name = "bias"
        ...     lead = ("bias/Mean",)
        ...
        ...     def read(self, output, target, batch):
        ...         return {"predictions": batch.prediction(output), "targets": target}
        ...
        ...     def measure(self, fields, sets):
        ...         return {"bias": fields["predictions"] - fields["targets"]}
        ...
        ...     def metrics(self, sets):
        ...         definition = he.Definition("Mean prediction less target.", "target")
        ...         return [he.extend.mean_of("bias", "bias/Mean", definition)]
        >>> he.score(Bias(), targets=[1, 2], predictions=[2, 5]).metrics["bias/Mean"].value
        2.0
    """

    # What a task declares.

    name: ClassVar[str]  # in run folders, and for `evaluator=` and `--task`
    roles: ClassVar[tuple[str, ...]] = ()  # its further sets, of train, calibration, ood, shift
    check_codes: ClassVar[tuple[str, ...]] = ()  # of its own checks
    lenient_checks: ClassVar[tuple[str, ...]] = ()  # those that only strict="all" makes strict
    families: ClassVar[Mapping[str, str]] = {}  # the title of the keys with each prefix
    metric_words: ClassVar[Mapping[str, str]] = {}  # what the methods paragraph calls a key
    table_order: ClassVar[Mapping[str, str]] = {}  # the column that puts a table's worst first
    target_keys: ClassVar[tuple[str, ...]] = ()  # of a dict batch, before the usual ones
    target_kind: ClassVar[TargetKind] = "value"
    integer_targets: ClassVar[bool] = False  # then no field of floats is mistaken for the target
    rescorable: ClassVar[tuple[str, ...]] = ()  # options that only the steps from `fit` on use
    ensemble_option: ClassVar[str | None] = None  # the option that says outputs have members
    random_by_design: ClassVar[bool] = False  # exempts its models from the checks of repeatability
    file_flags: ClassVar[tuple[str, ...]] = ("probs", "logits")  # of `score`, beside the common
    # Fills in an `extend.PredictionFile`. Without one, `extend.read_columns` does.
    read_file: ClassVar[Callable[..., None] | None] = None

    def __init_subclass__(cls) -> None:
        task_names.register(cls)

    def __post_init__(self) -> None:
        validate(self)

    @property
    def lead(self) -> Sequence[str]:
        """The keys that head reports and tables; those that a run lacks are passed over."""
        return ()

    @property
    def headline(self) -> str:
        """The key by which checkpoints are selected, unless another is named."""
        if not declared_lead(self):
            raise InputError(
                f"the {self.name} task names no leading metric.\nGive it a `lead`, or pass select=."
            )
        return self.lead[0]

    @property
    def has_headline(self) -> bool:
        return bool(declared_lead(self)) or type(self).headline is not Task.headline

    @property
    def output_kind(self) -> str:
        """What `read` takes an output for: `logits`, `probs` or `predictions`."""
        return "predictions"

    @classmethod
    def complete_options(cls, options: Mapping[str, Any], setup: Setup) -> dict[str, Any]:
        """Under Hydra: the config's options, with those that the model and the data show."""
        return dict(options)

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        """Refuse, before the model runs, sets and requested metrics that cannot be served."""
        if extras:
            raise InputError(
                f"the {self.name} task has no metric {extras[0]!r} on request.\n"
                "Leave it out, or pass your own as a CustomMetric."
            )

    def fixed_options(self, saved: Predictions) -> Mapping[str, str]:
        """The options that shaped what was saved, and that `rescore` may therefore not change.

        Each comes with the setting under which a run would have kept enough, or with "".
        """
        kind, options = type(self), [option.name for option in dataclasses.fields(self)]
        saves_all = kind.measure_on_device is Task.measure_on_device
        if kind.analyse is not Task.analyse and saves_all and not self.rescorable:
            ignored_some = saved.facts["task"].get("ignore_index") is not None
            fixed = [*_FIXED_UNDECLARED, "ignore_index"] if ignored_some else _FIXED_UNDECLARED
            return {option: "" for option in options if option in fixed}
        return {option: "" for option in options if option not in self.rescorable}

    def warn_of_changes(self, changes: Mapping[str, Any]) -> None:
        """Warn of options in a config or for `rescore` that may not mean what the user thinks."""
        return None

    def idle_options(self, roles: Sequence[str]) -> Mapping[str, str]:
        """Those that can have no effect with these sets, each with why, as in "without layers".

        A config that sets one gets a warning.
        """
        return {}

    def describe(self) -> dict[str, Any]:
        """What the task adds to `data` in the provenance: `classes` and `ignored_labels`."""
        return {}

    # While the model runs.

    def predict(self, model: Any, batch: Batch, step: Step) -> Mapping[str, Any]:
        """Run the model on one batch. Override it to capture layers or to reshape the input."""
        return self.read(*step(model, batch.raw), batch)

    @abstractmethod
    def read(self, output: Any, target: Any, batch: Batch) -> Mapping[str, Any]:
        """One batch as named fields, each with a row a unit. Tensors may stay on their device.

        Labels go in `targets`; runs are compared only if those agree.
        """

    def adopt(self, given: Given) -> Mapping[str, Any]:
        """The same fields, from the arrays of `score`."""
        if given.kind != self.output_kind or given.confidence is not None:
            offered = "confidence" if given.kind == self.output_kind else given.kind
            raise InputError(f"the {self.name} task takes no {offered}.\nGive {self.output_kind}.")
        return self.read(given.values, given.targets, given.batch)

    def measure_on_device(self, fields: Mapping[str, Any], batch: Batch) -> Mapping[str, Any]:
        """Reduce what `read` gave, before anything is copied. Only what this returns is saved.

        If `targets` is too large to keep, return `label_hashes` of it instead.
        """
        return fields

    # From saved predictions.

    def fit(self, sets: Sets) -> Fitted:
        """Learn from `sets.table("calibration")` or from "train", never from the test set."""
        return Fitted()

    def measure(self, fields: Fields, sets: Sets) -> Fields:
        """The few numbers of each unit that the metrics need, from one shard of saved fields."""
        return fields

    def select_rows(self, rows: Rows, name: str, sets: Sets) -> Rows:
        """The units of a set that are scored: leave out those without a label here."""
        return rows

    def metrics(self, sets: Sets) -> Sequence[Metric]:
        """The metrics of the test set's rows, with those in `sets.requested`."""
        raise InputError(f"the {self.name} task has no metrics.\nGive it a `metrics` method.")

    def panels(self, sets: Sets) -> list[Panel]:
        """Each table of rows with its metrics: those of the test set, and again under shift."""
        metrics = self.metrics(sets)
        return [Panel(sets.test, metrics, TEST), *sets.under_shift(metrics)]

    def exact_scores(self, sets: Sets) -> Scores:
        """Numbers that no resampling would move, such as counts and fitted values."""
        return sets.severities() | sets.fitted.scores

    def choose_lead(self, sets: Sets) -> Sequence[str]:
        """The `lead` of this run, for a task whose best summary depends on the data."""
        return declared_lead(self)

    def checks(self, sets: Sets) -> list[Check]:
        """Reasons to doubt the numbers, each with what was seen and what to do."""
        return []

    def slice_checks(self, rows: Rows) -> list[Check]:
        """The checks that are repeated on each slice of the test set."""
        return []

    def warnings(self, sets: Sets) -> list[Check]:
        """What is reported even where checks are off."""
        return sets.fitted.warnings

    def pairing_notices(self, first: Rows, second: Rows) -> list[str]:
        """What else, beside the models, `compare` should say differs between two runs."""
        return []

    def flips(self, first: Rows, second: Rows) -> dict[str, int]:
        """For `compare`: how many answers `changed`, went `right_to_wrong` and `wrong_to_right`."""
        return {}

    # Exhibits.

    def confusion(self, sets: Sets) -> Confusion | None:
        """The confusion matrix, if the task has one."""
        return None

    def tables(self, sets: Sets) -> dict[str, Table]:
        """Each is shown in the report, and saved as NAME.csv."""
        return {}

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        """Each is shown in the report, and saved as NAME.png."""
        return []

    def sample_table(self, sets: Sets) -> Table:
        """A row for each scored unit, for `Result.samples`: its `id`, and what people would read.

        A boolean `correct`, or a `loss` that is 0 at best, tells which of them are mistakes.
        """
        return {}

    def mistakes(self, sets: Sets) -> Table:
        """The worst units first, with an `id` column. The report shows their inputs."""
        return worst_samples(self.sample_table(sets))

    def method_sentences(self, result: Result) -> list[str]:
        """What the methods paragraph should say of the task's options."""
        return []

    def write_files(self, result: Result, folder: Path) -> None:
        """Add files of the task's own to a run folder."""
        return None

    def analyse(self, saved: Predictions, extras: Sequence[str], seed: int) -> Analysis:
        """All the steps above, put together. A task may instead override this one alone."""
        self.prepare(list(saved.sets), extras)
        sets = Sets(self, saved, extras, seed)
        return Analysis(
            panels=self.panels(sets),
            exact=self.exact_scores(sets),
            fitted=sets.fitted.values,
            confusion=self.confusion(sets),
            checks=lambda: self.checks(sets),
            slice_checks=self.slice_checks,
            warnings=self.warnings(sets),
            files=self.write_files,
            tables=lambda: self.tables(sets),
            figures=lambda scores: self.figures(sets, scores),
            mistakes=lambda: self.mistakes(sets),
            sample_table=lambda: self.sample_table(sets),
            lead=self.choose_lead(sets),
        )


def declared_lead(task: Task) -> Sequence[str]:
    """A task that is older than `lead` may have an option of that name, such as a lead time."""
    is_keys = isinstance(task.lead, tuple | list) and all(isinstance(k, str) for k in task.lead)
    return task.lead if is_keys else ()
