"""`honesteval log RUN`."""

import argparse

from honesteval._utils.files import to_json
from honesteval._utils.nested import recorded
from honesteval.app.runs import open_run
from honesteval.core.errors import InputError
from honesteval.tracking import Tracking


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a finished run's folder")
    parser.add_argument("--uri", help="default: MLFLOW_TRACKING_URI, else outputs/mlflow.db")
    parser.add_argument("--experiment", help="default: the run's own, else honesteval")
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")


def run(args: argparse.Namespace) -> int:
    result = open_run(args.run)
    assert result.path is not None
    own = recorded(result.provenance, "config.tracking.experiment")
    name = recorded(result.provenance, "config.tracking.name")
    # Never the URI in the folder: a stranger's run must not choose where files are sent.
    tracking = Tracking(args.uri, args.experiment or own or Tracking.experiment, name)
    try:
        run_id, there = tracking.log(result, result.path)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the run could not be logged ({str(error)[:200]}).\n"
            "Check that the tracking server is up, and try again; no duplicate is made."
        ) from error
    text = f"{'already logged' if there else 'logged'} as MLflow run {run_id}\n"
    print(to_json({"run_id": run_id, "already_logged": there}) if args.json else text, end="")
    return 0
