"""`honesteval ui`."""

import argparse
import json
import os
import socket
import subprocess
import sys
import webbrowser
from typing import Any, NoReturn
from urllib.parse import quote

from honesteval._utils.text import printable
from honesteval.app.console import notice
from honesteval.core.errors import InputError, warn
from honesteval.tracking import Tracking, leaderboard
from honesteval.tracking.columns import n_sample_sets
from honesteval.tracking.nesting import PARENT_TAG
from honesteval.tracking.store import QUIET, Store, cause_of

HOST = "127.0.0.1"
_COMPARED = 10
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
    parser.add_argument(
        "--experiment", help="default: that of a SQLite store's latest run, else honesteval"
    )


def run(args: argparse.Namespace) -> int:
    store = Store(args.uri)
    if store.is_server:
        address = _announce(store, args.experiment, store.home)
        if _has_desktop():
            webbrowser.open(address)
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
    address = _announce(store, args.experiment, f"http://{HOST}:{args.port}/")
    notice("It is up in a few seconds; Ctrl-C stops it.")
    if _has_desktop():
        # A process of its own, since this one becomes the server.
        subprocess.Popen([sys.executable, "-c", _OPEN_WHEN_UP, address])
    _serve(store, args.port)


def _announce(store: Store, name: str | None, home: str) -> str:
    """Print the addresses, and return the first."""
    try:
        with store.client() as client:
            if name is None and store.file is not None:
                name = _latest_experiment(client)
            routes = _routes(client, name or Tracking.experiment)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the MLflow store {store.uri} cannot be read ({cause_of(error)}).\n"
            "Check that it is up and that you may use it, or give --uri."
        ) from error
    for title, route in routes.items():
        print(printable(f"{title}: {home}{route}"), flush=True)
    return home + next(iter(routes.values()))


def _latest_experiment(client: Any) -> str | None:
    """Under `tracking.parent`, a run lands in an experiment that the user never named."""
    names = {own.experiment_id: own.name for own in client.search_experiments()}
    latest = client.search_runs(
        list(names), leaderboard.IS_EVALUATION, max_results=1, order_by=["start_time DESC"]
    )
    return names[latest[0].info.experiment_id] if latest else None


def _routes(client: Any, name: str) -> dict[str, str]:
    """The pages of an experiment, by their titles."""
    experiment = client.get_experiment_by_name(name)
    if experiment is None or experiment.lifecycle_stage != "active":
        notice(f"the store has no experiment {name!r}. For another, give --experiment.")
        return {"all runs": f"#/experiments?{leaderboard.MODEL_TRAINING}"}
    boards = list(leaderboard.leaderboards(client, experiment.experiment_id))
    if not boards:
        notice(f"the experiment {name!r} has no results yet. For another, give --experiment.")
    elif name != Tracking.experiment:
        notice(f"showing the experiment {name!r}")
    routes = {board.title: board.route for board in boards if _saved(client, board)}
    routes["all runs"] = leaderboard.runs_route(experiment.experiment_id)
    if boards and len(runs := _to_compare(boards[0])) > 1:
        ids = _in_address([run.info.run_id for run in reversed(runs)])
        query = f"runs={ids}&experiments={_in_address([experiment.experiment_id])}"
        routes[f"the latest {len(runs)}, compared"] = f"#/compare-runs?{query}"
    return routes


def _saved(client: Any, board: leaderboard.Leaderboard) -> bool:
    try:
        board.save(client)
    except Exception as error:  # the runs can be browsed all the same
        warn(f"the store refused to keep the {board.task} leaderboard ({cause_of(error)}).")
        return False
    if n_sample_sets(board.runs) > 1:
        notice(
            f"The {board.task} runs were measured on different samples. Only rows with the "
            "same data.fingerprint are rivals."
        )
    return True


def _to_compare(board: leaderboard.Leaderboard) -> list[Any]:
    """The latest run with its siblings, whose swept keys the plot shows; else the latest runs."""
    parent = board.runs[0].data.tags.get(PARENT_TAG)
    siblings = [run for run in board.runs if run.data.tags.get(PARENT_TAG) == parent]
    return siblings if parent and len(siblings) > 1 else list(board.runs[:_COMPARED])


def _in_address(ids: list[str]) -> str:
    return quote(json.dumps(ids, separators=(",", ":")))


def _has_desktop() -> bool:
    return sys.stdout.isatty() and (sys.platform != "linux" or "DISPLAY" in os.environ)


def _serve(store: Store, port: int) -> NoReturn:
    # By the environment, since arguments are visible to all and a URI may hold a password.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": store.uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    server = ["server", "--host", HOST, "--port", str(port), "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", *server]
    os.execve(sys.executable, command, {**QUIET, **os.environ, **settings})
