"""`Evaluator`: runs a model once, saves its predictions, and scores them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from honesteval.core.arrays import Fields
from honesteval.core.batches import Step
from honesteval.core.environment import environment
from honesteval.core.errors import warn
from honesteval.core.files import PathLike
from honesteval.core.hashing import UNREADABLE
from honesteval.core.options import conform, to_spec
from honesteval.core.overlap import refuse_fitting_on_scored
from honesteval.core.plan import Plan
from honesteval.core.result import Result
from honesteval.core.secrets import masked
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Task
from honesteval.engine import calling, describing, folder
from honesteval.engine.columns import sample_columns
from honesteval.engine.inspection import inspect_model
from honesteval.engine.loop import Loop
from honesteval.engine.reading import Reading, input_of, input_of_several
from honesteval.engine.scoring import base_provenance, conclude, merged
from honesteval.engine.selection import selected_on_test, selection_of
from honesteval.engine.sets import named_loaders, severities
from honesteval.engine.state import borrowed
from honesteval.engine.weights import tensor_digests, weights_sha256


class Evaluator:
    """Holds the options of an evaluation, and no state: `run` may be called again and again.

    `checks` and `strict` are true, false, or lists of codes. `step(model, batch)` returns the
    output and the target. `tracking` is true, an MLflow URI, or a dict with `uri` and
    `experiment`.
    """

    def __init__(
        self,
        task: Task,
        *,
        metrics: Any = (),
        intervals: bool = True,
        checks: Any = True,
        strict: Any = False,
        seed: int = 0,
        step: Step | None = None,
        device: str | torch.device | None = None,
        precision: calling.Precision = "fp32",
        tracking: Any = None,
        distributed: bool = False,
        progress: bool = False,
    ) -> None:
        self._plan = Plan.of(task, metrics, intervals, checks, strict, seed)
        self._step = step
        self._device = None if device is None else calling.usable_device(device)
        self._precision = conform(precision, calling.Precision, "precision")
        self._tracking = tracking
        self._distributed = distributed
        self._progress = progress

    @property
    def task(self) -> Task:
        return self._plan.task

    def run(
        self,
        model: Any,
        loader: Any,
        *,
        split: str | None = None,
        checkpoint: PathLike | None = None,
        out: PathLike | None = None,
        groups: Any = None,
        metadata: Any = None,
        severity: Any = None,
        calibration: Any = None,
        ood: Any = None,
        shift: Any = None,
        train: Any = None,
        provenance: Mapping[str, Any] | None = None,
    ) -> Result:
        """Evaluate the model as it is; `checkpoint` is recorded, not loaded.

        `provenance` adds to what is recorded, such as `{"data": {"revision": "v2"}}`.
        """
        further = {"train": train, "calibration": calibration, "ood": ood, "shift": shift}
        loaders = named_loaders(self.task, loader, further)
        self.task.prepare([name for name in loaders if name != TEST], self._plan.named_metrics)
        columns, levels = sample_columns(groups, metadata), severities(severity, loaders)
        record = merged(base_provenance(split), describing.describe_checkpoint(checkpoint))
        selection = None if checkpoint is None else selection_of(Path(record["checkpoint"]["path"]))
        if selection is not None:
            record["checkpoint"]["selection"] = {
                key: value for key, value in selection.items() if key != "input_hashes"
            }
        with (
            folder.claimed(out) as claimed,
            folder.publishing(self._tracking) as publish,
            self._running(model, loaders, Predictions(claimed)) as (loop, readings, device),
        ):
            digests = tensor_digests(loop.model)
            record = merged(
                record,
                environment(),
                describing.describe_model(loop.model, device, self._precision),
                describing.describe_dataset(readings[TEST].dataset),
                {"model": {"weights_sha256": weights_sha256(digests)}},
                to_spec(provenance or {}),
            )
            self._predict(loop, readings, columns)
            saved = loop.saved
            checks, scores = inspect_model(loop, readings[TEST], digests, self._plan, record)
            checks += selected_on_test(selection, saved.identity(TEST), split) if selection else []
            saved.facts |= {
                "checks": [asdict(check) for check in loop.checks + checks],
                "metrics": {key: asdict(score) for key, score in scores.items()},
                "severity": levels,
                "task": to_spec(self.task),
            }
            saved.close()
            result = conclude(self._plan, saved, masked(record))
            wanted = claimed is not None or self._tracking
            publish(result, claimed, _worst_inputs(result, readings[TEST]) if wanted else {})
        return folder.announce(result)

    @contextmanager
    def _running(
        self, model: Any, loaders: Mapping[str, Any], saved: Predictions
    ) -> Iterator[tuple[Loop, dict[str, Reading], torch.device | None]]:
        """The model in eval mode on its device, and all that a pass over each loader needs."""
        model = calling.unwrapped(model)
        with calling.placed(model, self._device) as device, borrowed(model, loaders.values()):
            step = calling.make_step(model, device, self._step, self._precision)
            hashed = input_of if self._step is None else input_of_several
            pin = device is not None and device.type == "cuda"
            readings = {name: Reading(loader, hashed, pin) for name, loader in loaders.items()}
            loop = Loop(self.task, model, step, saved, self._plan.seed, self._progress)
            yield loop, readings, device

    def _predict(self, loop: Loop, readings: Mapping[str, Reading], columns: Fields) -> None:
        for name, reading in readings.items():
            loop.run(name, reading, columns if name == TEST else _shifted(name, reading, columns))
            if name == TEST and "calibration" in readings:
                fitted, scored = loop.saved.identity("calibration"), loop.saved.identity(TEST)
                refuse_fitting_on_scored(fitted, scored, ("calibration", "test"))
        if any(np.any(seen[2] == UNREADABLE) for seen in readings[TEST].seen):
            warn(
                "some inputs are objects whose content cannot be hashed, so the fingerprint "
                "covers only their labels, and no overlap can be found. Give arrays or text."
            )


def _shifted(name: str, reading: Reading, columns: Fields) -> Fields:
    """A shifted set as long as the test set is taken for its copy, and keeps its groups."""
    alike = "groups" in columns and reading.size == len(columns["groups"])
    return {"groups": columns["groups"]} if alike and name.startswith("shift") else {}


def _worst_inputs(result: Result, reading: Reading) -> dict[Any, Any]:
    ids = np.asarray(result._analysis.mistakes().get("id", [])).tolist()
    items = {sample_id: reading.item(sample_id) for sample_id in ids}
    return {sample_id: input_of(item) for sample_id, item in items.items() if item is not None}
