"""Views of an experiment's table of runs, one for each task, in which the best run comes first.

MLflow keeps a view as JSON in a tag of the experiment, and a link names it.
"""

import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from honesteval.core.errors import InputError
from honesteval.core.result import RESULTS
from honesteval.tracking import records
from honesteval.tracking.columns import columns_of, name_width

IS_EVALUATION = f"tags.`{records.TASK_TAG}` != ''"  # not a sweep's parent, nor a run that crashed
MODEL_TRAINING = "workflowType=machine_learning"  # without it, the UI is that for traces
_VIEW_TAG = "mlflow.sharedViewState."
_RUNS_READ = 100  # as many as the table's first page holds


def runs_route(experiment_id: str) -> str:
    return f"#/experiments/{experiment_id}/runs?{MODEL_TRAINING}"


@dataclass(frozen=True)
class Leaderboard:
    """`runs` are a task's latest, newest first. `leads` says for each whether higher is better."""

    task: str
    runs: Sequence[Any]
    leads: records.Directions

    @property
    def ranked_by(self) -> str | None:
        measured = {key for run in self.runs for key in run.data.metrics}
        directed = [key for key, higher in self.leads.items() if higher is not None]
        return next((key for key in directed if key in measured), None)

    @property
    def title(self) -> str:
        key = self.ranked_by
        order = f"best {key} first" if key else "unranked, since no metric's direction is known"
        return f"{self.task} leaderboard, {order}"

    @property
    def route(self) -> str:
        """What follows the server's address."""
        runs = runs_route(self.runs[0].info.experiment_id)
        return f"{runs}&viewStateShareKey={quote(self._name)}"

    @property
    def _name(self) -> str:
        name = f"honesteval-{self.task}"
        return records.legal_keys([name], colons=False)[name]

    def save(self, client: Any) -> None:
        """Writes only a change, so that those who may only read can use a colleague's view."""
        tag, view = _VIEW_TAG + self._name, json.dumps(self._view())
        experiment = client.get_experiment(self.runs[0].info.experiment_id)
        if experiment.tags.get(tag) != view:
            client.set_experiment_tag(experiment.experiment_id, tag, view)

    def _view(self) -> dict[str, Any]:
        key = self.ranked_by
        ranking_first = sorted(self.leads, key=lambda lead: lead != key)
        columns = columns_of(self.runs, ranking_first)
        widths = {"attributes.`Run Name`": name_width(self.runs), **columns}
        return {
            "searchFilter": _task_is("=", self.task),
            # In any order but that of time, jobs are not folded under their sweep.
            "orderByKey": "tags.`mlflow.runName`" if key is None else f"metrics.`{key}`",
            "orderByAsc": key is None or not self.leads[key],
            "selectedColumns": list(columns),
            "columnOrder": list(widths),
            "columnWidths": widths,
        }


def leaderboard_of(client: Any, experiment_id: str, task: str) -> Leaderboard | None:
    runs = _search(client, experiment_id, _task_is("=", task), "DESC", _RUNS_READ)
    if len(runs) == _RUNS_READ:  # the oldest is the likeliest to lack today's tags
        runs += _search(client, experiment_id, _task_is("=", task), "ASC", 1)
    return Leaderboard(task, runs, _leads(client, task, runs)) if runs else None


def leaderboards(client: Any, experiment_id: str) -> Iterator[Leaderboard]:
    """The task of the latest run comes first."""
    unseen = IS_EVALUATION
    while latest := _search(client, experiment_id, unseen, "DESC", 1):
        task = latest[0].data.tags[records.TASK_TAG]
        if (board := leaderboard_of(client, experiment_id, task)) is None:
            return  # MLflow's queries cannot spell a name with both kinds of quotes
        yield board
        unseen += f" and {_task_is('!=', task)}"


def _search(client: Any, experiment_id: str, query: str, order: str, limit: int) -> list[Any]:
    order_by = [f"start_time {order}"]
    return list(client.search_runs([experiment_id], query, max_results=limit, order_by=order_by))


def _task_is(relation: str, task: str) -> str:
    mark = '"' if "'" in task else "'"
    return f"tags.`{records.TASK_TAG}` {relation} {mark}{task.replace(mark, mark * 2)}{mark}"


def _leads(client: Any, task: str, runs: Sequence[Any]) -> records.Directions:
    """Those of all the runs. The latest run's come first, and so rank."""
    leads: records.Directions = {}
    for run in runs:
        for key, higher in json.loads(run.data.tags.get(records.DIRECTIONS_TAG, "{}")).items():
            leads.setdefault(key, higher)
    return leads or _leads_without_tags(client, task, runs)


def _leads_without_tags(client: Any, task: str, runs: Sequence[Any]) -> records.Directions:
    """Release 0.1 logged no lead: the task names it, and results.json has its direction."""
    directions = _saved_directions(client, runs[0])
    measured = {key for run in runs for key in run.data.metrics}
    declared = records.legal_keys(_declared_lead(task)).values()
    keys = [key for key in declared if key in measured] or list(directions)[:1]
    return {key: directions.get(key) for key in keys}


def _declared_lead(task: str) -> Sequence[str]:
    from honesteval.core.registry import task_class
    from honesteval.core.task import declared_lead

    try:
        kind: Any = task_class(task)
    except InputError:  # a task of the user's own, which is not installed
        return ()
    return declared_lead(kind)


def _saved_directions(client: Any, run: Any) -> records.Directions:
    try:
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(client.download_artifacts(run.info.run_id, RESULTS, scratch))
            metrics = json.loads(file.read_bytes())["metrics"]
    except Exception:  # a store that was moved without its artifacts still has rows to show
        return {}
    names = records.legal_keys(metrics)
    return {names[key]: score["definition"]["higher_is_better"] for key, score in metrics.items()}
