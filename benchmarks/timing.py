"""Timing several pieces of work beside each other, and in processes of their own."""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent


def with_threads(threads):
    return {**os.environ, "OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": str(threads)}


def measure(script, *arguments, python=sys.executable, threads=1):
    """What a script of this folder prints as its last line, in JSON."""
    command = [python, HERE / script, *map(str, arguments)]
    done = subprocess.run(command, env=with_threads(threads), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def peak_bytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024)


def peers_python():
    python = HERE.parent / ".venv-peers/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    subprocess.run([python, "-m", "pip", "install", "-qr", HERE / "peers.txt"], check=True)
    return python


def in_turns(work, rounds):
    """The median seconds and the last outcome of each, by name.

    They take turns, so that a slow spell of the machine falls on all alike.
    """
    times, outcomes = {name: [] for name in work}, {}
    for _ in range(rounds):
        for name, run in work.items():
            outcomes.pop(name, None)  # so that it is not freed while the clock runs
            started = time.perf_counter()
            outcomes[name] = run()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(own) for name, own in times.items()}, outcomes
