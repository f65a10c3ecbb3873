"""One evaluation, from its config."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from honesteval._utils.nested import merged
from honesteval._utils.seeding import reseed
from honesteval.app.build.categories import with_categories
from honesteval.app.build.config import (
    DataConfig,
    EvaluatorConfig,
    JobConfig,
    ModelConfig,
    TrackingConfig,
)
from honesteval.app.build.data import Data
from honesteval.app.build.evaluator import build_task, evaluator_options, for_task
from honesteval.app.build.idle_keys import warn_of_idle_keys, warn_of_unused_vars
from honesteval.app.build.model import build_model
from honesteval.app.build.naming import named
from honesteval.app.build.registered import Fetcher, version_of_alias
from honesteval.app.hydra.resolve import recordable, resolved, without_environment
from honesteval.app.rerun import snapshot
from honesteval.core.doubts import collecting_doubts
from honesteval.core.errors import InputError, warn
from honesteval.core.predictions.store import FOLDER
from honesteval.core.result import Result
from honesteval.engine.distributed import Ranks
from honesteval.engine.evaluator import Evaluator
from honesteval.engine.model.eval_mode import random_state_kept
from honesteval.runs import folder
from honesteval.runs.resume import unfinished_record
from honesteval.tracking import Tracking
from honesteval.tracking.registry import Registry
from honesteval.tracking.store import Store


def tracking_of(node: Any, started_in: Path) -> Tracking | None:
    config = TrackingConfig.of(node, "tracking").refuse_options("tracking.")
    if not config.enabled:
        return None
    uri = config.uri
    if started_in != Path.cwd():  # under hydra.job.chdir, each run would get a store of its own
        with chdir(started_in):
            uri = Store(uri).uri
    return Tracking(uri, config.experiment, config.name, config.parent)


def _warn_of_unused_tracking(node: Any, model: ModelConfig) -> None:
    config, default = TrackingConfig.of(node, "tracking"), TrackingConfig()
    keys = ["experiment", "name", "parent"]
    if model.source != "mlflow":  # which is read from that store
        keys.insert(0, "uri")
    for key in () if config.enabled else keys:
        if getattr(config, key) != getattr(default, key):
            warn(f"tracking.{key} has no effect, since tracking is off. Set tracking.enabled=true.")


def _fetcher(
    job: JobConfig, out: Path, started_in: Path, saved_config: Any, rerun_of: Any
) -> Fetcher:
    """A resumed run and a rerun keep to their version, wherever the alias is by now."""
    earlier = rerun_of or {}
    if job.resume is not None:
        earlier = Ranks.of_process().on_first(lambda: unfinished_record(out))
    with chdir(started_in):
        registry = Registry(TrackingConfig.of(job.tracking, "tracking").uri)
    return Fetcher(registry, version_of_alias(earlier, saved_config))


@collecting_doubts()
def run_job(
    config: DictConfig | Mapping[str, Any],
    out: Path,
    record: Mapping[str, Any] | None = None,
    parent: str | None = None,
    started_in: Path | None = None,
    rerun_of: Mapping[str, Any] | None = None,
) -> Result:
    """Evaluate into `out`. `record` adds to the provenance; `parent` is a sweep's MLflow run.

    `started_in` is the command's working directory, which `hydra.job.chdir` may have left.
    `rerun_of` is the provenance of the run that this one repeats.
    """
    started_in = started_in or Path.cwd()
    config = config if isinstance(config, DictConfig) else OmegaConf.create(dict(config))
    job = JobConfig.of(resolved(config), "")
    if "experiment" in job.options:
        raise InputError(
            "the experiment's keys were put under 'experiment', where nothing reads them.\n"
            "Make '# @package _global_' the first line of its file."
        )
    job.refuse_options("")
    for group in ("model", "data"):
        if not getattr(job, group):
            raise InputError(f"the config has no {group}.\nAdd {group}=... to its defaults.")
    if job.analysis:  # refused now, and not after the whole sweep
        from honesteval.app.hydra.experiments import request_of

        request_of(job.analysis)
    model_config, data_config = ModelConfig.of(job.model, "model"), DataConfig.of(job.data, "data")
    evaluator_config = EvaluatorConfig.of(job.evaluator, "evaluator")
    tracking = tracking_of(job.tracking, started_in)
    _warn_of_unused_tracking(job.tracking, model_config)
    if job.resume is None and rerun_of is None:  # a saved config has their values filled in
        warn_of_unused_vars(job.vars or (), OmegaConf.to_container(config))
    ranks = Ranks.of_process()
    if job.resume is None:
        ranks.on_first(lambda: folder.refuse_taken(out))
    out = started_in / Path(job.resume or out).expanduser()
    if str(started_in) not in sys.path:  # as `python -m` has it, and a console script does not
        sys.path.insert(0, str(started_in))

    saved_config = {**recordable(config), "resume": None}
    fetch = None
    if model_config.source == "mlflow":
        fetch = _fetcher(job, out, started_in, saved_config, rerun_of)

    with random_state_kept():
        reseed(job.seed)
        purpose = for_task(evaluator_config)
        model = build_model(model_config, fetch, purpose)
        data = Data(model, job.seed, purpose)
        test = data.parts(data_config)
        loader = data.loader(test, data_config)
        task = build_task(evaluator_config, data_config, model, test, loader)
        further = data.further(data_config, test, task.roles)
        warn_of_idle_keys(model_config, model, data_config, evaluator_config, task)
        options = evaluator_options(evaluator_config, model.net)
        options, own_step = with_categories(options, task, test.category_of_label)

    known = merged(
        {"data": test.record},
        model.record,
        own_step,
        {"config": saved_config, "working_directory": str(started_in)},
        {"data": {"revision": data_config.revision}} if data_config.revision else {},
        dict(record or {}),
    )
    known = without_environment(named(known, model_config, data_config, model.net), config)
    if tracking is not None:
        name, parent = tracking.name or known["name"], parent or tracking.parent
        tracking = replace(tracking, name=name, parent=parent)
    evaluator = Evaluator(
        task, **options, seed=job.seed, tracking=tracking, distributed=ranks.many, progress=True
    )
    with ExitStack() as stack:
        if job.snapshot:
            source = _source_kept(out, resolved(config), resumed=job.resume is not None)
            known |= ranks.on_first(lambda: stack.enter_context(source))
        return evaluator.run(
            model.net,
            loader,
            split=data_config.split,
            checkpoint=model.checkpoint,
            out=out,
            provenance=known,
            resume=job.resume is not None,
            **further,
        )


@contextmanager
def _source_kept(out: Path, config: Mapping[str, Any], resumed: bool) -> Iterator[dict[str, Any]]:
    """Yields the snapshot's provenance. A resumed run has its snapshot, and only compares."""
    with tempfile.TemporaryDirectory() as scratch:
        record = snapshot.keep(Path(scratch), config)
        kept, ours = Path(scratch, snapshot.FOLDER), out / snapshot.FOLDER
        copies = kept.exists() and not resumed
        if copies:
            if ours.exists():
                raise InputError(f"a run would overwrite {ours}.\nName a new folder.")
            shutil.copytree(kept, ours)
    files = {f"{snapshot.FOLDER}/{entry['file']}": entry["sha256"] for entry in record["files"]}
    try:
        yield {"snapshot": record, "files": files}
    finally:
        if copies and not (out / FOLDER).exists():  # no run came of it
            shutil.rmtree(ours, ignore_errors=True)
