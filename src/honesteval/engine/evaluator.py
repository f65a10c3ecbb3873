"""`Evaluator`: runs a model once, saves its predictions, and scores them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from honesteval.core.arrays import Fields
from honesteval.core.batches import Step, count_samples, rival_targets
from honesteval.core.errors import InputError, listed, warn
from honesteval.core.files import PathLike
from honesteval.core.hashing import UNREADABLE
from honesteval.core.options import conform, to_spec
from honesteval.core.overlap import refuse_fitting_on_scored
from honesteval.core.plan import Plan
from honesteval.core.result import Result
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Task
from honesteval.engine import calling, describing, folder, resuming
from honesteval.engine.columns import sample_columns
from honesteval.engine.inspection import inspect_model
from honesteval.engine.loop import Loop
from honesteval.engine.ranks import Ranks
from honesteval.engine.reading import Reading, input_of, input_of_several
from honesteval.engine.recording import Recording
from honesteval.engine.scoring import merged, users_provenance
from honesteval.engine.sets import named_loaders, severities
from honesteval.engine.sharing import reading_for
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
        pretrain: Any = None,
        provenance: Mapping[str, Any] | None = None,
        resume: bool = False,
    ) -> Result:
        """Evaluate the model as it is; `checkpoint` is recorded, not loaded.

        `provenance` adds to what is recorded, such as `{"data": {"revision": "v2"}}`. With
        `resume`, `out` is an unfinished run, which is continued.
        """
        further = {"pretrain": pretrain, "train": train, "calibration": calibration}
        loaders = named_loaders(self.task, loader, {**further, "ood": ood, "shift": shift})
        self.task.prepare([name for name in loaders if name != TEST], self._plan.named_metrics)
        columns, levels = sample_columns(groups, metadata), severities(severity, loaders)
        if resume and out is None:
            raise InputError("resume needs the folder of the unfinished run.\nPass it as out.")
        if out is not None:
            check = resuming.unfinished_record if resume else folder.refuse_taken
            Ranks(self._distributed).on_first(lambda: check(Path(out).expanduser()))
        with ExitStack() as stack:
            loop, readings, device = stack.enter_context(
                self._running(model, loaders, Predictions())
            )
            digests = tensor_digests(loop.model)
            if len(set(loop.ranks.gather(weights_sha256(digests)))) > 1:
                raise InputError("the ranks hold different weights.\nLoad the same on each.")
            recording = Recording(stack, loop, readings, self._plan)
            known = merged(
                describing.describe_model(loop.model, device, self._precision),
                {"model": {"weights_sha256": weights_sha256(digests), "step": to_spec(self._step)}},
                {"hardware": {"processes": loop.ranks.size}},
                describing.describe_dataset(readings[TEST].dataset),
                users_provenance(provenance),
            )
            loop.ids_only = out is not None and not loop.ranks.is_first
            loop.ranks.on_first(
                lambda: recording.open(known, split, checkpoint, out, resume, self._tracking)
            )
            self._predict(loop, readings, columns)
            found = loop.ranks.each(
                lambda: inspect_model(loop, readings[TEST], digests, self._plan, known)
            )
            checks, scores = next(own for own in found if own is not None)
            result = recording.finish(checks, scores, levels)
        return folder.announce(result)

    @contextmanager
    def _running(
        self, model: Any, loaders: Mapping[str, Any], saved: Predictions
    ) -> Iterator[tuple[Loop, dict[str, Reading], torch.device | None]]:
        """The model in eval mode on its device, and all that a pass over each loader needs."""
        model, ranks = calling.unwrapped(model), Ranks(self._distributed)
        members = hasattr(model, "_gives_members") and self._step is None
        if members and not getattr(self.task, "ensemble", True):
            raise InputError(
                "the model answers with several members.\nGive the task ensemble=True."
            )
        with (
            calling.placed(model, self._device) as device,
            borrowed(model, loaders.values()),
            ranks.same_buffers(model),
        ):
            step = calling.make_step(model, device, self._step, self._precision)
            hashed = input_of if self._step is None else input_of_several
            pin = device is not None and device.type == "cuda"
            readings = {name: reading_for(ranks, own, hashed, pin) for name, own in loaders.items()}
            loop = Loop(self.task, model, step, saved, self._plan.seed, ranks, self._progress)
            yield loop, readings, device

    def _predict(self, loop: Loop, readings: Mapping[str, Reading], columns: Fields) -> None:
        for name, reading in readings.items():
            loop.run(name, reading, columns if name == TEST else _shifted(name, reading, columns))
            if name.partition("/")[0] in (TEST, "shift") and "calibration" in readings:
                fitted, scored = loop.saved.identity("calibration"), loop.saved.identity(name)
                refuse_fitting_on_scored(fitted, scored, ("calibration", name))
        first = readings[TEST].first
        if (
            self._step is None
            and (keys := rival_targets(first, classes=self.task.class_axis is not None))
            and self.task.target_key not in first
        ):
            warn(
                f"the batch has {listed(keys)}, and {keys[0]!r} was taken for the target. If "
                "another is meant, rename them, or pass step= to pick it."
            )
        if any(np.any(seen[2] == UNREADABLE) for seen in readings[TEST].seen):
            warn(
                "some inputs are objects whose content cannot be hashed, so the fingerprint "
                "covers only their labels, and no overlap can be found. Give arrays or text."
            )


def _shifted(name: str, reading: Reading, columns: Fields) -> Fields:
    """A shifted set as long as the test set is taken for its copy, and keeps its groups."""
    if "groups" not in columns or not name.startswith("shift"):
        return {}
    in_a_list = isinstance(reading.loader, Sequence)
    size = sum(map(count_samples, reading.loader)) if in_a_list else reading.size
    if size is None:
        warn(
            f"the {name} set has no length, so it does not get the test set's groups, and its "
            "intervals take every sample as independent. Give a DataLoader over a dataset."
        )
    return {"groups": columns["groups"]} if size == len(columns["groups"]) else {}
