"""What an evaluation gives, and its form in results.json. Reading one imports nothing heavy."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from honesteval.core.errors import InputError, unknown
from honesteval.core.files import FORMAT, PathLike, damaged, read_json

if TYPE_CHECKING:
    from honesteval.core.arrays import Array, Fields
    from honesteval.core.store import Predictions
    from honesteval.core.task import Analysis

RESULTS = "results.json"
PROVENANCE = "provenance.json"


@dataclass(frozen=True)
class Definition:
    """What a number means. Two numbers compare only if their definitions are equal."""

    text: str
    unit: str = "fraction"
    higher_is_better: bool | None = None  # None where neither direction is better
    averaging: str = "micro"
    ignored_labels: tuple[int, ...] = ()
    version: int = 1  # raised when a release changes the value that the same predictions give


@dataclass(frozen=True)
class Score:
    """One number. `value` is None with a `reason`, and `ci` is None with a `ci_reason`."""

    value: float | None
    ci: tuple[float, float] | None
    n: int
    definition: Definition
    reason: str | None = None
    ci_reason: str | None = None
    ci_method: str | None = None
    noise_floor: float | None = None  # what a perfectly calibrated model would score

    @classmethod
    def exact(
        cls, value: float | None, definition: Definition, n: int = 1, reason: str | None = None
    ) -> Score:
        """A count or a fitted value, which no resampling of the test set would move."""
        return cls(value, None, n, definition, reason, "it is not estimated from the test set")

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Score:
        definition = dict(document["definition"])
        definition["ignored_labels"] = tuple(definition.get("ignored_labels", ()))
        ci = None if document["ci"] is None else tuple(map(float, document["ci"]))
        value = None if document["value"] is None else document["value"] + 0
        return cls(**{**document, "value": value, "ci": ci, "definition": Definition(**definition)})


@dataclass(frozen=True)
class Check:
    """A reason to doubt the numbers: what was seen, and what to do."""

    code: str
    message: str


Scores = dict[str, Score]


@dataclass(repr=False, eq=False)
class Result:
    """The numbers of one evaluation, and what they were measured on."""

    task: str
    metrics: Scores
    checks: list[Check]
    slices: dict[str, dict[str, Scores]] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    path: Path | None = None

    @property
    def confusion(self) -> Array | None:
        """int64 counts, [true, predicted]; None where the task has no such matrix."""
        confusion = self._analysis.confusion
        return None if confusion is None else confusion.dense()

    def predictions(self, name: str = "test") -> Fields:
        """Named arrays in id order. Other sets: `calibration`, `ood`, `shift/NAME` and so on."""
        from honesteval.core.arrays import copied

        if name not in self._saved.sets:
            raise unknown("set of predictions", name, self._saved.sets)
        table = self._saved.table(name)
        return copied(table) if self._saved.folder is None else table  # the caller may change them

    @cached_property
    def _saved(self) -> Predictions:
        from honesteval.core.store import Predictions

        assert self.path is not None, "a result without a folder is made with its predictions"
        return Predictions.open(self.path)

    @cached_property
    def _analysis(self) -> Analysis:
        from honesteval.core.plan import Plan

        return Plan.from_json(self.provenance["evaluation"]).analyse(self._saved)

    def to_json(self) -> dict[str, Any]:
        """The content of results.json."""
        return {
            "format": FORMAT,
            "task": self.task,
            "metrics": _scores_to_json(self.metrics),
            "checks": [asdict(check) for check in self.checks],
            "slices": {
                column: {value: _scores_to_json(scores) for value, scores in values.items()}
                for column, values in self.slices.items()
            },
        }

    def __repr__(self) -> str:
        from honesteval.core.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from honesteval.core.display import as_html

        return as_html(self)

    def __getstate__(self) -> dict[str, Any]:
        # The analysis holds closures; it is made again from the predictions when needed.
        return {key: value for key, value in vars(self).items() if key != "_analysis"}


def _scores_to_json(scores: Scores) -> dict[str, Any]:
    return {key: asdict(score) for key, score in scores.items()}


def _scores_from_json(document: dict[str, Any]) -> Scores:
    return {key: Score.from_json(score) for key, score in document.items()}


def load(path: PathLike) -> Result:
    """Open a finished run folder. Nothing in it is executed."""
    folder = Path(path).expanduser()
    folder = folder.parent if folder.name == RESULTS else folder
    if not (folder / RESULTS).exists():
        if (folder / "predictions").is_dir():
            raise InputError(
                f"{folder} holds a run that did not finish: it has no {RESULTS}.\n"
                f"Evaluate again, or continue a Hydra run with resume={folder}."
            )
        raise InputError(f"{folder} is not a run folder.\nName the folder that holds {RESULTS}.")
    document = read_json(folder, RESULTS)
    provenance = read_json(folder, PROVENANCE)
    for key in ("checkpoint", "data", "evaluation", "files"):
        if not isinstance(provenance.get(key), dict):
            raise damaged(folder / PROVENANCE, f"it has no {key}")
    try:
        slices = {
            column: {value: _scores_from_json(scores) for value, scores in values.items()}
            for column, values in document.get("slices", {}).items()
        }
        checks = [Check(**check) for check in document["checks"]]
        metrics = _scores_from_json(document["metrics"])
        return Result(document["task"], metrics, checks, slices, provenance, folder.resolve())
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged(folder / RESULTS, repr(error)) from error
