"""The run behind a result, and opening one. Nothing heavy is imported until it is needed."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from honesteval._utils.files import PathLike
from honesteval.core.difference import SliceDifferences
from honesteval.core.errors import InputError, unknown
from honesteval.core.folds import without_folds
from honesteval.core.format import damaged, read_json
from honesteval.core.result import PROVENANCE, RESULTS, Result, run_data
from honesteval.core.score import Check, Score, Scores

if TYPE_CHECKING:
    from honesteval.core.analysis import Analysis
    from honesteval.core.arrays import Array, Fields
    from honesteval.core.exhibits import Table
    from honesteval.core.predictions.store import Predictions
    from honesteval.runs.plan import Plan


class Run:
    """A run's predictions, plan and analysis. What it is not given, it reads or works out."""

    def __init__(
        self,
        provenance: dict[str, Any],
        folder: Path | None = None,
        predictions: Predictions | None = None,
        plan: Plan | None = None,
        analysis: Analysis | None = None,
    ) -> None:
        self._provenance, self._folder = provenance, folder
        self._predictions, self._plan, self._analysis = predictions, plan, analysis

    @staticmethod
    def of(result: Result) -> Run:
        state = vars(result)
        # Built by hand, or pickled by the first release, which kept its predictions as `_saved`.
        if state.get("_run") is None and (result.path or "_saved" in state):
            state["_run"] = Run(result.provenance, result.path, state.pop("_saved", None))
        run = run_data(result)
        assert isinstance(run, Run)
        return run

    @property
    def predictions(self) -> Predictions:
        from honesteval.core.predictions.store import Predictions

        if self._predictions is None:
            assert self._folder is not None, "a run without a folder is made with its predictions"
            self._predictions = Predictions.open(self._folder)
        return self._predictions

    @property
    def plan(self) -> Plan:
        from honesteval.runs.plan import Plan

        if self._plan is None:
            self._plan = Plan.from_json(self._provenance["evaluation"])
        return self._plan

    @property
    def analysis(self) -> Analysis:
        if self._analysis is None:
            self._analysis = self.plan.analyse(self.predictions)
        return self._analysis

    def confusion_matrix(self) -> Array | None:
        confusion = self.analysis.confusion
        return None if confusion is None else confusion.dense()

    def slice_gaps(self, result: Result) -> SliceDifferences:
        from honesteval.runs.slices import slice_gaps

        slices = without_folds(result.slices, result.provenance)
        return slice_gaps(self.analysis.panels, self.plan, slices, result.metrics)

    def arrays(self, name: str) -> Fields:
        from honesteval.core.arrays import copied

        if name not in self.predictions.sets:
            raise unknown("set of predictions", name, self.predictions.sets)
        table = self.predictions.table(name)
        in_memory = self.predictions.folder is None
        return copied(table) if in_memory else table  # the caller may change them

    def samples(self) -> Table:
        from honesteval.runs.samples import task_columns, with_context

        return with_context(task_columns(self.analysis), self.predictions)

    def mistakes(self) -> Table:
        from honesteval.core.exhibits import MOST_MISTAKES
        from honesteval.runs.samples import with_context

        table = self.analysis.mistakes() or {}
        if len({len(column) for column in table.values()}) > 1:
            raise ValueError("its columns differ in length")
        worst: Table = {name: column[:MOST_MISTAKES] for name, column in table.items()}
        return with_context(worst, self.predictions)

    def __getstate__(self) -> dict[str, Any]:
        # These two hold functions, and are made again when they are needed.
        return {**vars(self), "_plan": None, "_analysis": None}


def load(path: PathLike) -> Result:
    """Open a finished run folder. Nothing in it is executed, and nothing that it names imported.

    Args:
        path: The folder, or its results.json.

    Example:
        >>> task = he.Classification(2)
        >>> _ = he.score(task, targets=[0, 1, 1], probs=[0.2, 0.9, 0.7], out="outputs/first")
        >>> he.load("outputs/first").metrics["cls/Acc"].value
        1.0
    """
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
        return Result(
            task=document["task"],
            metrics=_scores_from_json(document["metrics"]),
            checks=[Check(**check) for check in document["checks"]],
            slices=slices,
            provenance=provenance,
            path=folder.resolve(),
            _run=Run(provenance, folder.resolve()),
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged(folder / RESULTS, repr(error)) from error


def _scores_from_json(document: dict[str, Any]) -> Scores:
    return {key: Score.from_json(score) for key, score in document.items()}
