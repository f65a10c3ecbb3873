"""honesteval beside its peers: checks that the values agree, and holds each ratio to its target.

    python benchmarks/speed.py [PART ...] [--peers PYTHON]

One thread, batches of 256, medians. The peers go into .venv-peers, unless --peers names the
Python of an environment that has benchmarks/peers.txt. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ONE_THREAD = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
SIZES = ((50_000, 1000), (500_000, 10))
missed = []


def measure(name, *sizes, python=sys.executable):
    command = [python, HERE / "workloads.py", name, *map(str, sizes)]
    done = subprocess.run(command, env=ONE_THREAD, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def report(what, figures, met):
    print(f"{'met   ' if met else 'MISSED'}  {what}: {figures}", flush=True)
    missed.extend([what] * (not met))


def against_peers(ours, peers, python, targets, keys, tolerance):
    for size, target in zip(SIZES, targets, strict=True):
        pythons = dict.fromkeys(peers, python) | dict.fromkeys([*ours, "read_once"], sys.executable)
        # In turns, so that a slow spell of the machine falls on all alike.
        rounds = [{n: measure(n, *size, python=p) for n, p in pythons.items()} for _ in range(3)]
        runs = {
            name: {**run, "seconds": statistics.median(turn[name]["seconds"] for turn in rounds)}
            for name, run in rounds[0].items()
        }
        theirs = {peer: runs[peer] for peer in peers}
        times = {peer: run["seconds"] for peer, run in theirs.items()}
        reading = runs["read_once"]["seconds"]
        for name in ours:
            own = runs[name]
            for peer, run in theirs.items():
                for key in keys:
                    if abs(run["values"][key] - own["values"][key]) > tolerance:
                        sys.exit(f"{key}: {peer} has {run['values'][key]}, we {own['values'][key]}")
            ratio = min(times.values()) / own["seconds"]
            each = (f"{peer} {s:.3f} s ({s / own['seconds']:.1f})" for peer, s in times.items())
            figures = (
                f"{own['seconds']:.3f} s, {ratio:.1f} times as fast (target {target}) as the best "
                f"of {', '.join(each)}; "
                f"{own['seconds'] / reading:.1f} times one read of {reading:.4f} s"
            )
            report(f"{name}, {size[0]:,} x {size[1]:,}", figures, ratio >= target)


def counts(python):
    peers = ("scikit_learn", "torchmetrics", "torcheval", "ignite")
    against_peers(["evaluate"], peers, python, (5, 2), ("cls/Acc", "cls/MacroF1", "hits"), 1e-6)


def metrics(python):
    keys = ("cls/Acc", "cls/NLL", "cls/Brier", "cal/ECE", "sc/AURC")
    peers = ("torch_uncertainty", "torch_uncertainty_metrics")
    against_peers(["score", "evaluator"], peers, python, (4, 3), keys, 1e-3)


def scale(python):
    small, large = (measure("saved_to_disk", n, 1000) for n in (50_000, 500_000))
    ratio, growth = large["seconds"] / small["seconds"], (large["bytes"] - small["bytes"]) / 450_000
    times = f"{small['seconds']:.1f} s to {large['seconds']:.1f} s, {ratio:.1f} times (limit 12)"
    report("ten times the samples, time", times, ratio <= 12)
    peaks = f"{small['bytes'] / 1e6:.0f} MB to {large['bytes'] / 1e6:.0f} MB"
    report(
        "ten times the samples, memory",
        f"{peaks}, {growth:.0f} bytes a sample (limit 400)",
        growth <= 400,
    )


def resnet(python):
    run = measure("resnet", 2000, 256)
    figures = (
        f"{run['seconds']:.1f} s for a bare {run['bare']:.1f} s; {run['added']:.1f} s is added "
        f"outside the forward passes, {run['added'] / run['bare']:.1%} (limit 5%)"
    )
    report("ResNet-50 on 2,000 pictures", figures, run["added"] <= 0.05 * run["bare"])


def startup(python):
    def seconds(*arguments):
        times = []
        for _ in range(6):  # the first warms the caches
            start = time.perf_counter()
            command = [sys.executable, *arguments]
            subprocess.run(command, cwd=folder, env=quiet, capture_output=True, check=True)
            times.append(time.perf_counter() - start)
        return statistics.median(times[1:])

    quiet = {**ONE_THREAD, "MLFLOW_DISABLE_TELEMETRY": "true"}
    with tempfile.TemporaryDirectory() as folder:
        torch, both = seconds("-c", "import torch"), seconds("-c", "import torch, mlflow")
        run = seconds("-m", "honesteval.run")
        figures = f"{run:.2f} s, {run / both:.2f} times `import torch, mlflow` (limit 2.5)"
        report("the default run", figures, run <= 2.5 * both)
        for words in (["--help"], ["show", min(Path(folder).glob("outputs/2*"))]):
            own = seconds("-m", "honesteval", *words)
            figures = f"{own:.2f} s, {own / torch:.2f} times `import torch` (limit 0.33)"
            report(f"honesteval {words[0]}", figures, own <= torch / 3)


def script(name, with_peers=False):
    def run(python):
        # The peers' environment lacks honesteval, so it is read from this checkout.
        environment = {**ONE_THREAD, "PYTHONPATH": str(HERE.parent / "src")}
        command = [python if with_peers else sys.executable, HERE / name]
        report(name, "see above", subprocess.run(command, env=environment).returncode == 0)

    return run


PARTS = {
    "counts": counts,
    "metrics": metrics,
    "intervals": script("intervals.py"),
    "segmentation": script("segmentation.py", with_peers=True),
    "multilabel": script("multilabel.py"),
    "detection": script("detection.py", with_peers=True),
    "surfaces": script("surfaces.py", with_peers=True),
    "text": script("text.py"),
    "scale": scale,
    "startup": startup,
    "resnet": resnet,
}


def peers_python():
    python = HERE.parent / ".venv-peers/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    subprocess.run([python, "-m", "pip", "install", "-qr", HERE / "peers.txt"], check=True)
    return python


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--peers", metavar="PYTHON")
    args = parser.parse_args()
    parts = args.parts or list(PARTS)
    needs_peers = {"counts", "metrics", "segmentation", "detection", "surfaces"} & set(parts)
    python = args.peers or (peers_python() if needs_peers else None)
    for part in parts:
        PARTS[part](python)
    sys.exit(bool(missed))
