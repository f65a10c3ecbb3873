"""Processes that start together on a new MLflow store: does every run land?

    python benchmarks/crowded_store.py [--processes 32] [--rounds 10]

The processes are forked after the imports, which saves memory and lets them meet more closely than
separate commands would. Exits with 1 if a run is missing or incomplete.
"""

import argparse
import importlib
import multiprocessing
import os
import sqlite3
import tempfile
import time
import warnings
from contextlib import closing
from pathlib import Path

import honesteval as he
from honesteval.tracking.store import QUIET

LANDED = """
SELECT COUNT(*) FROM runs WHERE status = 'FINISHED'
AND run_uuid IN (SELECT run_uuid FROM tags WHERE key = 'honesteval.complete')
AND run_uuid IN (SELECT run_uuid FROM metrics WHERE key = 'cls/Acc' AND value = 1)
AND run_uuid IN (SELECT destination_id FROM inputs)
"""


def score(**where):
    labels = [0, 1]
    he.score(he.Classification(2), targets=labels, predictions=labels, checks=False, **where)


def log_a_run(store, everyone):
    warnings.simplefilter("error", he.EvaluationWarning)
    everyone.wait()
    score(tracking=f"sqlite:///{store}")


def one_round(n_processes):
    """How many processes exited with 0, and how many whole runs the store has."""
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        store, everyone = Path(folder, "mlflow.db"), context.Barrier(n_processes)
        processes = [
            context.Process(target=log_a_run, args=(store, everyone)) for _ in range(n_processes)
        ]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        with closing(sqlite3.connect(store)) as database:
            (landed,) = database.execute(LANDED).fetchone()
    return sum(process.exitcode == 0 for process in processes), landed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    os.environ.update(QUIET)
    importlib.import_module("mlflow.store.tracking.sqlalchemy_store")
    with tempfile.TemporaryDirectory() as folder:
        score(out=folder)  # imports the rest
    lost = False
    for number in range(1, args.rounds + 1):
        start = time.monotonic()
        exited, landed = one_round(args.processes)
        seconds = time.monotonic() - start
        print(f"round {number}: {exited} succeeded, {landed} landed, {seconds:.0f} s", flush=True)
        lost |= exited != args.processes or landed != args.processes
    return int(lost)


if __name__ == "__main__":
    raise SystemExit(main())
