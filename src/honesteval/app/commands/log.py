"""`honesteval log RUN`."""

import argparse
from dataclasses import replace

from honesteval._utils.files import to_json
from honesteval._utils.nested import recorded
from honesteval.app.runs import open_run
from honesteval.core.errors import InputError, warn
from honesteval.core.result import Result
from honesteval.tracking import Tracking
from honesteval.tracking.nesting import UnknownParent
from honesteval.tracking.store import cause_of


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a finished run's folder")
    parser.add_argument("--uri", help="default: MLFLOW_TRACKING_URI, else outputs/mlflow.db")
    parser.add_argument("--experiment", help="default: the run's own, else honesteval")
    parser.add_argument(
        "--parent", metavar="RUN_ID", help="the MLflow run to nest it under; default: the run's own"
    )
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")


def run(args: argparse.Namespace) -> int:
    result = open_run(args.run)
    own = recorded(result.provenance, "config.tracking.experiment")
    name = recorded(result.provenance, "config.tracking.name")
    # Never the URI in the folder: a stranger's run must not choose where files are sent.
    tracking = Tracking(args.uri, args.experiment or own or Tracking.experiment, name, args.parent)
    try:
        run_id, there = _log(tracking, result)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the run could not be logged ({cause_of(error)}).\n"
            "Check that the tracking server is up, and try again; no duplicate is made."
        ) from error
    text = f"{'already logged' if there else 'logged'} as MLflow run {run_id}\n"
    print(to_json({"run_id": run_id, "already_logged": there}) if args.json else text, end="")
    return 0


def _log(tracking: Tracking, result: Result) -> tuple[str, bool]:
    """Under the parent that the run was started with, unless another is given."""
    assert result.path is not None
    own_parent = recorded(result.provenance, "config.tracking.parent")
    if own_parent and not tracking.parent and "rescored" not in result.provenance:
        try:
            return replace(tracking, parent=own_parent).log(result, result.path)
        except UnknownParent:  # a folder may be taken to any store
            warn(f"this store lacks the run's parent {own_parent}, so it is logged without it.")
    return tracking.log(result, result.path)
