"""`Evaluator`: runs a model once, saves its predictions, and scores them."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike

from honesteval._utils.files import PathLike
from honesteval._utils.nested import merged
from honesteval.core.batches import Entry, Step
from honesteval.core.errors import InputError
from honesteval.core.options import conform, to_spec
from honesteval.core.predictions.store import TEST
from honesteval.core.result import Result
from honesteval.core.task import Task
from honesteval.engine.checks.inspection import inspect_model
from honesteval.engine.distributed import Ranks
from honesteval.engine.loading.description import describe_dataset
from honesteval.engine.loading.further_sets import groups_by_set, named_loaders, severities
from honesteval.engine.loading.sample_columns import sample_columns
from honesteval.engine.loop import Loop, running
from honesteval.engine.model import forward
from honesteval.engine.model.description import describe_model
from honesteval.engine.model.digests import (
    Digests,
    describe_weights,
    tensor_digests,
    weights_sha256,
)
from honesteval.engine.recording import Recording
from honesteval.engine.settings import Settings
from honesteval.runs import folder
from honesteval.runs.plan import CheckChoice, LeadChoice, MetricChoice, Plan
from honesteval.runs.provenance import users_provenance
from honesteval.runs.resume import unfinished_record

Loader = Iterable[Any]  # a DataLoader, or any iterable of batches


class Evaluator:
    """Runs a model once, saves its predictions, and scores them.

    It holds options and no state, so `run` may be called again and again.

    Args:
        task: What the model does, such as `Classification(10)`.
        metrics: Further metrics: keys that the task gives on request, and any `CustomMetric`.
        intervals: Whether each metric gets a 95% interval.
        checks: True, False, or the codes of the checks to run.
        strict: The checks that raise `CheckFailed` once the run is saved: True for the usual
            ones, "all", or their codes.
        seed: Of the resamples, and of whatever the model draws.
        lead: The keys of the metrics that head the report, tables and slices, in MLflow too.
        step: `step(model, batch)` returns (output, target), for batches of a form of your own.
        output_key: Which entry of the model's output, by name or index, is the prediction.
        target_key: Which entry of a batch, by name or index, is the target.
        device: The model is moved there, and back afterwards. By default it stays where it is.
        precision: "bf16" or "fp16" autocast the model. Metrics are always in float64.
        tracking: Where to log to MLflow: True, a URI, or a dict with `uri` and `experiment`.
        distributed: Divide the samples among the ranks of the process group.
        progress: Show a progress bar on a terminal.
        previews: False keeps the samples' inputs, and small copies of their maps, out of every
            file and out of MLflow.

    Example:
        >>> labels = torch.arange(60) % 3
        >>> loader = [(5 * torch.eye(3)[labels] + torch.rand(60, 3), labels)]
        >>> evaluator = he.Evaluator(he.Classification(3))
        >>> result = evaluator.run(torch.nn.Identity(), loader, split="test")
        >>> result.metrics["cls/Acc"].value, result.metrics["cls/Acc"].n
        (1.0, 60)
    """

    def __init__(
        self,
        task: Task,
        *,
        metrics: MetricChoice = (),
        intervals: bool = True,
        checks: CheckChoice = True,
        strict: CheckChoice = False,
        seed: int = 0,
        lead: LeadChoice = None,
        step: Step | None = None,
        output_key: str | int | None = None,
        target_key: str | int | None = None,
        device: str | torch.device | None = None,
        precision: forward.Precision = "fp32",
        tracking: folder.TrackingChoice = None,
        distributed: bool = False,
        progress: bool = False,
        previews: bool = True,
    ) -> None:
        if step is not None and target_key is not None:
            raise InputError(
                "step returns the target, so target_key would have no effect.\nLeave one out."
            )
        plan = Plan.of(
            task,
            metrics=metrics,
            intervals=intervals,
            checks=checks,
            strict=strict,
            seed=seed,
            lead=lead,
        )
        self._settings = Settings(
            plan=plan,
            step=step,
            output_key=conform(output_key, Entry | None, "output_key"),
            target_key=conform(target_key, Entry | None, "target_key"),
            device=None if device is None else forward.usable_device(device),
            precision=conform(precision, forward.Precision, "precision"),
            tracking=tracking,
            distributed=distributed,
            progress=progress,
            previews=conform(previews, bool, "previews"),
        )

    @property
    def task(self) -> Task:
        """The task that it was given."""
        return self._settings.plan.task

    def run(
        self,
        model: forward.Model,
        loader: Loader,
        *,
        split: str | None = None,
        checkpoint: PathLike | None = None,
        out: PathLike | None = None,
        groups: ArrayLike | Mapping[str, ArrayLike] | None = None,
        metadata: Mapping[str, ArrayLike] | None = None,
        sample_weight: ArrayLike | None = None,
        severity: float | Mapping[str, float] | None = None,
        calibration: Loader | None = None,
        ood: Loader | Mapping[str, Loader] | None = None,
        shift: Loader | Mapping[str, Loader] | None = None,
        train: Loader | None = None,
        pretrain: Loader | None = None,
        provenance: Mapping[str, Any] | None = None,
        resume: bool = False,
    ) -> Result:
        """Evaluate the model as it is. Its modes and every random generator are left as they were.

        Args:
            model: A module, or any function of a batch's input.
            loader: The test set: a DataLoader, or any iterable of batches.
            split: The name to record for it, such as "test" or "val".
            checkpoint: A file whose path and hash are recorded. It is not loaded.
            out: The run folder. Without one, nothing is written.
            groups: A patient or a document for each sample, in dataset order. Intervals then
                resample whole groups. A dict gives them by set: "test", "shift", "ood/photos".
            metadata: Columns in dataset order. Each of their values is scored as a slice.
            sample_weight: A weight for each sample, in dataset order, as in scikit-learn.
            severity: The level of the shifted set, or a dict with one for each.
            calibration: The set that a post-processing is fitted on.
            ood: Out-of-distribution inputs: a loader, or a dict of them by name.
            shift: Labelled data under shift: a loader, or a dict of them by name.
            train: The training set. It is searched for overlap, and a probe is fitted on it.
            pretrain: A further set to search for overlap.
            provenance: Adds to what is recorded, such as `{"data": {"revision": "v2"}}`.
            resume: Continue the unfinished run in `out`.
        """
        settings, plan = self._settings, self._settings.plan
        further = {"pretrain": pretrain, "train": train, "calibration": calibration}
        loaders = named_loaders(self.task, loader, {**further, "ood": ood, "shift": shift})
        self.task.prepare([name for name in loaders if name != TEST], plan.named_metrics)
        grouped = groups_by_set(groups, loaders)
        columns = sample_columns(grouped.pop(TEST, None), metadata, sample_weight)
        further_columns = {name: sample_columns(own, None) for name, own in grouped.items()}
        levels = severities(severity, loaders)
        if resume and out is None:
            raise InputError("resume needs the folder of the unfinished run.\nPass it as out.")
        if out is not None:
            check = unfinished_record if resume else folder.refuse_taken
            Ranks(settings.distributed).on_first(lambda: check(Path(out).expanduser()))
        with ExitStack() as stack:
            loop = stack.enter_context(running(settings, model, loaders))
            digests = tensor_digests(loop.model)
            if len(set(loop.ranks.gather(weights_sha256(digests)))) > 1:
                raise InputError("the ranks hold different weights.\nLoad the same on each.")
            known = merged(_describe(loop, digests), users_provenance(provenance))
            recording = Recording(stack, loop)
            loop.ids_only = out is not None and not loop.ranks.is_first
            loop.ranks.on_first(lambda: recording.open(known, split, checkpoint, out, resume))
            loop.predict(columns, further_columns)
            found = loop.ranks.each(lambda: inspect_model(loop, digests, known))
            checks, scores, precision = next(own for own in found if own is not None)
            result = recording.finish(checks, scores, levels, precision)
        return folder.announce(result)


def settings_of(evaluator: Evaluator) -> Settings:
    """For the hooks, which run the same loop."""
    return evaluator._settings


def _describe(loop: Loop, digests: Digests) -> dict[str, Any]:
    settings = loop.settings
    keys = {"output_key": settings.output_key, "target_key": settings.target_key}
    declared = {option: key for option, key in keys.items() if key is not None}
    return merged(
        describe_model(loop.model, loop.device, settings.precision),
        {"model": {**describe_weights(digests), "step": to_spec(settings.step)}},
        {"hardware": {"processes": loop.ranks.size}},
        {"reading": {"declared": declared}} if declared else {},
        {} if settings.previews else {"previews": False},
        describe_dataset(loop.passes[TEST].dataset),
    )
