"""`honesteval ui`."""

import argparse
import json
import os
import socket
import subprocess
import sys
from typing import Any
from urllib.parse import quote

from honesteval.app.console import notice
from honesteval.core.errors import InputError
from honesteval.tracking import Tracking
from honesteval.tracking.store import QUIET, Store
from honesteval.tracking.upload import COMPLETE_TAG

HOST = "127.0.0.1"
_OPEN_WHEN_UP = """
import socket, sys, time, urllib.parse, webbrowser
address = urllib.parse.urlsplit(sys.argv[1])
for _ in range(120):
    with socket.socket() as probe:
        if probe.connect_ex((address.hostname, address.port)) == 0:
            webbrowser.open(sys.argv[1])
            break
    time.sleep(0.5)
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=5000)
    parser.add_argument("--uri", help="default: MLFLOW_TRACKING_URI, else outputs/mlflow.db")
    parser.add_argument("--experiment", default=Tracking.experiment)


def _latest_runs(client: Any, experiment: str) -> list[str]:
    whole = f"tags.`{COMPLETE_TAG}` = 'true'"
    found = client.search_runs([experiment], whole, max_results=10, order_by=["start_time DESC"])
    return [run.info.run_id for run in reversed(found)]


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
        runs = [] if experiment is None else _latest_runs(client, experiment.experiment_id)
    address = f"http://{HOST}:{args.port}/"
    if experiment is not None:
        address += f"#/experiments/{experiment.experiment_id}/runs"
    print(f"all runs: {address}", flush=True)
    if len(runs) > 1:
        ids = [
            quote(json.dumps(own).replace(" ", "")) for own in (runs, [experiment.experiment_id])
        ]
        address = f"http://{HOST}:{args.port}/#/compare-runs?runs={ids[0]}&experiments={ids[1]}"
        print(f"the latest {len(runs)}, compared: {address}", flush=True)
    notice("It is up in a few seconds; Ctrl-C stops it.")
    if sys.stdout.isatty() and (sys.platform != "linux" or "DISPLAY" in os.environ):
        # A process of its own, since this one becomes the server.
        subprocess.Popen([sys.executable, "-c", _OPEN_WHEN_UP, address])
    # By the environment, since arguments are visible to all and a URI may hold a password.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": store.uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    server = ["server", "--host", HOST, "--port", str(args.port), "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", *server]
    os.execve(sys.executable, command, {**QUIET, **os.environ, **settings})
