"""`honesteval rescore RUN [key=value ...]`."""

import argparse
from typing import Any

from honesteval._utils.nested import recorded
from honesteval.app.console import printing
from honesteval.app.runs import new_folder, open_run, parse_options
from honesteval.runs.rescore import rescore
from honesteval.tracking import Tracking


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder or an MLflow run id")
    parser.add_argument(
        "options", nargs="*", metavar="KEY=VALUE", help="such as n_bins=7 or metrics=[sc/AUSE]"
    )
    parser.add_argument("--out", help="the new run's folder; default: a new one under outputs/")
    parser.add_argument("--json", action="store_true", help="print results.json")


def run(args: argparse.Namespace) -> int:
    old = open_run(args.run)
    options: dict[str, Any] = parse_options([w.removeprefix("evaluator.") for w in args.options])
    # Logged as the old run was, but never to a store that a folder names.
    logged = recorded(old.provenance, "config.tracking.enabled") is True
    choice = options.pop("tracking", "mlflow" if logged else "none")
    experiment = recorded(old.provenance, "config.tracking.experiment") or Tracking.experiment
    tracking = Tracking(experiment=experiment) if choice == "mlflow" else choice
    out = args.out or new_folder()
    tracking = None if choice == "none" else tracking
    return printing(
        lambda: rescore(old, **{**options, "out": out, "tracking": tracking}), args.json
    )
