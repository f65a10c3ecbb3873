"""`honesteval rerun RUN`: the model again, from the saved config and the saved code."""

import argparse
import contextlib
import multiprocessing
import sys
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from honesteval._utils.files import file_sha256, to_json
from honesteval._utils.nested import flatten
from honesteval._utils.secrets import MASK, masked
from honesteval.app.console import FAILED, notice
from honesteval.app.rerun import snapshot
from honesteval.app.rerun.reproduction import compared, in_words
from honesteval.app.runs import new_folder, open_run
from honesteval.core.errors import CheckFailed, InputError, listed
from honesteval.core.format import damaged, inside
from honesteval.core.result import Result
from honesteval.runs.folder import CONFIG


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder or an MLflow run id")
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="for a secret that was masked or a file that has moved; also tracking=none",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: under outputs/")
    parser.add_argument(
        "--current-code", action="store_true", help="your source as it is now, not the snapshot"
    )
    parser.add_argument(
        "--project",
        type=Path,
        metavar="DIR",
        help="where relative paths start; default: where the run was started, if that is there",
    )
    parser.add_argument("--json", action="store_true", help="print the comparison as JSON")


def run(args: argparse.Namespace) -> int:
    old = open_run(args.run)
    config = _config(old, args.overrides)
    out = (args.out or new_folder()).expanduser().absolute()
    started_in = Path(old.provenance["working_directory"])
    project = args.project or (started_in if started_in.is_dir() else Path.cwd())
    project = project.expanduser().absolute()
    if not project.is_dir():
        raise InputError(f"{project} is not a folder.\nName the project's folder.")
    if project != Path.cwd():
        notice(f"working in {project}")
    code = "current" if args.current_code else "snapshot"
    record = {k: value for k, value in old.provenance.items() if k in ("choices", "overrides")}
    record["rerun"] = {"of": str(old.path), "code": code, "overrides": masked(args.overrides)}
    with contextlib.chdir(project), contextlib.redirect_stdout(sys.stderr):
        _refuse_other_checkpoints(old, config)
        files = {} if args.current_code else _kept_code(old, config, started_in, project)
        with snapshot.imported_from(files):
            new, strict_failure = _evaluate(old, config, out, record)
    report = compared(old, new, code)
    print(to_json(report) if args.json else f"{new!r}\n\n{in_words(report)}\n", end="")
    if strict_failure:
        raise strict_failure
    return 0 if args.current_code or (report["same"] and not report["changed"]) else FAILED


def _evaluate(
    old: Result, config: Any, out: Path, record: Any
) -> tuple[Result, CheckFailed | None]:
    from honesteval.app.hydra.job import run_job

    try:
        return run_job(config, out, record, rerun_of=old.provenance), None
    except CheckFailed as failure:
        return failure.result, failure


def _config(old: Result, overrides: list[str]) -> Any:
    if not isinstance(old.provenance.get("config"), dict):
        raise InputError(
            f"{old.path} was not made by `honesteval run`, so it has no config that builds its "
            "model.\nCheck its numbers with `honesteval verify`."
        )
    if "rescored" in old.provenance:
        raise InputError(f"{old.path} was made by rescore.\nRerun the run that it was made from.")
    assert old.path is not None
    try:
        config = OmegaConf.create({**yaml.safe_load(inside(old.path, CONFIG).read_bytes())})
    except (OSError, TypeError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise damaged(old.path / CONFIG, type(error).__name__) from error
    for override in overrides:
        key, sign, _ = override.partition("=")
        try:
            if not sign or ("." not in key and key != "snapshot" and override != "tracking=none"):
                raise ValueError("only keys inside a group can be set")
            if key.startswith("vars."):
                raise ValueError("the saved config has its value filled in wherever it was used")
            config.merge_with_dotlist([override.replace("tracking=none", "tracking.enabled=false")])
        except (OmegaConfBaseException, ValueError, yaml.YAMLError) as error:
            raise InputError(
                f"{key} cannot be set ({str(error).splitlines()[0]}).\n"
                "Give KEY=VALUE, such as data.path=moved.npz."
            ) from error
    if not OmegaConf.select(config, "tracking.enabled", default=True):
        needs_store = OmegaConf.select(config, "model.source") == "mlflow"
        tracking: Any = OmegaConf.to_container(config.tracking)
        kept = {"uri": tracking.get("uri")} if needs_store else {}
        config.tracking = {"enabled": False, **kept}
    plain: Any = OmegaConf.to_container(config)
    settings = flatten(plain, lambda path, value: isinstance(value, dict | list))
    if hidden := [key for key, value in settings.items() if MASK in str(value)]:
        raise InputError(
            f"the saved config masks {listed(hidden)}.\nGive each again as KEY=VALUE after the run."
        )
    if multiprocessing.get_start_method() != "fork":  # a new process would import today's code
        config.merge_with_dotlist([f"{key}=0" for key in settings if key.endswith(".num_workers")])
    return config


def _refuse_other_checkpoints(old: Result, config: Any) -> None:
    """Before any work. Weights that come from elsewhere are compared afterwards."""
    named = OmegaConf.select(config, "model.checkpoint", throw_on_resolution_failure=False) or []
    before = old.provenance["checkpoint"]
    names = [named] if isinstance(named, str) else named
    for name, entry in zip(names, before.get("members") or [before], strict=False):
        path = Path(name).expanduser()
        # An index of shards has no hash of its own. That of an ONNX model covers all its files.
        was = entry["files"][0]["sha256"] if "files" in entry else entry["sha256"]
        if was and path.is_file() and (now := file_sha256(path)) != was:
            raise CheckFailed(
                f"the checkpoint {path} has changed: its SHA-256 begins {now:.12}, and the run's "
                f"{was!s:.12}.\nName the old file with model.checkpoint=PATH, or "
                "evaluate the new one with `honesteval run`."
            )


def _kept_code(old: Result, config: Any, started_in: Path, project: Path) -> dict[str, Any]:
    assert old.path is not None
    record = old.provenance.get("snapshot") or {"files": [], "reason": "it had snapshot=false"}
    if record.get("reason") and (own := snapshot.named_code(OmegaConf.to_container(config))):
        raise InputError(
            f"the run kept no snapshot of {listed(own)}: {record['reason']}.\n"
            "Add --current-code to evaluate the code as it is now."
        )

    def moved(origin: Path) -> Path:
        within = origin.is_relative_to(started_in)
        return project / origin.relative_to(started_in) if within else origin

    files = snapshot.intact_files(old.path, record)
    return {name: (copy, moved(origin)) for name, (copy, origin) in files.items()}
