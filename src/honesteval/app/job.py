"""One evaluation, from its config."""

import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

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
from honesteval.app.resolving import recordable, resolved
from honesteval.core.errors import InputError
from honesteval.core.result import Result
from honesteval.core.seeding import reseed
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
        further = data.further(data_config, test)
        options = evaluator_options(evaluator_config)

    saved_config = {**recordable(config), "resume": None}
    known = merged(
        {"data": test.record},
        model.record,
        {"config": saved_config, "working_directory": str(Path.cwd())},
        {"data": {"revision": data_config.revision}} if data_config.revision else {},
        dict(record or {}),
    )
    known = _named(known, model_config, data_config, model.net)
    if job.snapshot:
        from honesteval.app import snapshot

        with tempfile.TemporaryDirectory() as scratch:  # a resumed run only compares its code
            home = out if job.resume is None else Path(scratch)
            known["snapshot"] = ranks.on_first(lambda: snapshot.keep(home, resolved(config)))
    if tracking is not None:
        tracking = replace(tracking, name=tracking.name or known["name"], parent=parent)
    evaluator = Evaluator(
        task, **options, seed=job.seed, tracking=tracking, distributed=ranks.many, progress=True
    )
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


def _named(known: dict[str, Any], model: ModelConfig, data: DataConfig, net: Any) -> dict[str, Any]:
    """Names for the model, the data and the run that tell a sweep's jobs apart."""

    def chosen(group: str, source: str) -> str | None:
        choice = known.get("choices", {}).get(group)
        return None if choice == source and source in _GENERIC else choice

    stored = Path(known["data"].get("path", "")).name
    model_name = model.name or chosen("model", model.source) or known["model"].get("name")
    model_name = model_name or getattr(net, "__name__", type(net).__name__)
    data_name = data.name or chosen("data", data.source) or stored or known["data"]["name"]
    settings = []
    for override in known.get("overrides", ()):
        key, _, value = override.partition("=")
        if not key.startswith(("tracking", "hydra")) and key not in _IN_NAME:
            settings.append(f"{key.rpartition('.')[2]}={Path(value.strip(chr(39))).name}")
    name = " ".join(filter(None, [model_name, data_name, data.split, *settings]))
    return merged(
        {"name": name[:120]}, known, {"model": {"name": model_name}, "data": {"name": data_name}}
    )


_GENERIC = (
    *("custom", "hf_text", "hf_image", "timm", "torchvision"),
    *("arrays", "image_folder", "text_table"),
)
_IN_NAME = (
    *("model", "model.name", "model.repo", "model.net._target_", "experiment", "resume"),
    *("data", "data.name", "data.split", "data.path", "data.text_column", "data.label_column"),
)
