"""`honesteval ui`."""

import argparse
import os
import socket
import sys

from honesteval.app.console import notice
from honesteval.core.errors import InputError
from honesteval.tracking import Tracking
from honesteval.tracking.store import QUIET, Store

HOST = "127.0.0.1"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=5000)
    parser.add_argument("--uri", help="default: MLFLOW_TRACKING_URI, else outputs/mlflow.db")
    parser.add_argument("--experiment", default=Tracking.experiment)


def run(args: argparse.Namespace) -> int:
    store = Store(args.uri)
    if store.is_server:
        notice(f"the runs are on a server, which has its own UI: {store.uri}")
        return 0
    if store.file is not None and not store.file.exists():
        raise InputError(
            f"there is no MLflow store at {store.file}.\n"
            "Make a run first, change to the folder that runs were made from, or give --uri."
        )
    try:
        socket.create_server((HOST, args.port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"port {args.port} cannot be used ({error}).\nGive --port.") from error
    with store.client() as client:
        experiment = client.get_experiment_by_name(args.experiment)
    page = "" if experiment is None else f"/#/experiments/{experiment.experiment_id}/runs"
    print(f"Open http://{HOST}:{args.port}{page} in a few seconds; Ctrl-C stops it.", flush=True)
    # By the environment, since arguments are visible to all and a URI may hold a password.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": store.uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    server = ["server", "--host", HOST, "--port", str(args.port), "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", *server]
    os.execve(sys.executable, command, {**QUIET, **os.environ, **settings})
