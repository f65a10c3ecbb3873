"""One evaluation, from its config."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from honesteval.app import snapshot
from honesteval.app.assembly import build_task, evaluator_options
from honesteval.app.config import (
    DataConfig,
    EvaluatorConfig,
    JobConfig,
    ModelConfig,
    TrackingConfig,
)
from honesteval.app.data import Data
from honesteval.app.models import build_model
from honesteval.app.naming import named
from honesteval.app.resolving import recordable, resolved, without_environment
from honesteval.core.errors import InputError
from honesteval.core.result import Result
from honesteval.core.seeding import reseed
from honesteval.core.store import FOLDER
from honesteval.engine import folder
from honesteval.engine.evaluator import Evaluator
from honesteval.engine.ranks import Ranks
from honesteval.engine.scoring import merged
from honesteval.engine.state import random_state_kept
from honesteval.tracking import Tracking


def tracking_of(node: Any) -> Tracking | None:
    config = TrackingConfig.of(node, "tracking").refuse_options("tracking.")
    return Tracking(config.uri, config.experiment, config.name) if config.enabled else None


def run_job(
    config: DictConfig | Mapping[str, Any],
    out: Path,
    record: Mapping[str, Any] | None = None,
    parent: str | None = None,
) -> Result:
    """Evaluate into `out`. `record` adds to the provenance; `parent` is a sweep's MLflow run."""
    config = config if isinstance(config, DictConfig) else OmegaConf.create(dict(config))
    job = JobConfig.of(resolved(config), "").refuse_options("")
    for group in ("model", "data"):
        if not getattr(job, group):
            raise InputError(f"the config has no {group}.\nAdd {group}=... to its defaults.")
    if job.analysis:  # refused now, and not after the whole sweep
        from honesteval.app.experiments import request_of

        request_of(job.analysis)
    model_config, data_config = ModelConfig.of(job.model, "model"), DataConfig.of(job.data, "data")
    evaluator_config = EvaluatorConfig.of(job.evaluator, "evaluator")
    tracking = tracking_of(job.tracking)
    ranks = Ranks.of_process()
    if job.resume is None:
        ranks.on_first(lambda: folder.refuse_taken(out))
    out = Path(job.resume or out).expanduser().absolute()
    if str(Path.cwd()) not in sys.path:  # as `python -m` has it, and a console script does not
        sys.path.insert(0, str(Path.cwd()))

    with random_state_kept():
        reseed(job.seed)
        model = build_model(model_config)
        data = Data(model, job.seed)
        test = data.parts(data_config)
        loader = data.loader(test, data_config)
        task = build_task(evaluator_config, data_config, model, test, loader)
        further = data.further(data_config, test, task.roles)
        options = evaluator_options(evaluator_config)

    saved_config = {**recordable(config), "resume": None}
    known = merged(
        {"data": test.record},
        model.record,
        {"config": saved_config, "working_directory": str(Path.cwd())},
        {"data": {"revision": data_config.revision}} if data_config.revision else {},
        dict(record or {}),
    )
    known = without_environment(named(known, model_config, data_config, model.net), config)
    if tracking is not None:
        tracking = replace(tracking, name=tracking.name or known["name"], parent=parent)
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
            shutil.rmtree(ours)
