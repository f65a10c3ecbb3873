"""The speed targets that targets.py leaves out: other tasks, scale, start-up and overhead.

    python benchmarks/speed.py [PART ...] [--peers PYTHON]

One thread, batches of 256, medians. The peers go into .venv-peers, unless --peers names the
Python of an environment that has benchmarks/peers.txt. The exit status is 1 if a target is missed.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import HERE, measure, peers_python, with_threads

ONE_THREAD = with_threads(1)
missed = []


def report(what, figures, met):
    print(f"{'met   ' if met else 'MISSED'}  {what}: {figures}", flush=True)
    missed.extend([what] * (not met))


def scale(python):
    small, large = (measure("workloads.py", "saved_to_disk", n, 1000) for n in (50_000, 500_000))
    ratio, growth = large["seconds"] / small["seconds"], (large["bytes"] - small["bytes"]) / 450_000
    times = f"{small['seconds']:.1f} s to {large['seconds']:.1f} s, {ratio:.1f} times (limit 12)"
    report("ten times the samples, time", times, ratio <= 12)
    peaks = f"{small['bytes'] / 1e6:.0f} MB to {large['bytes'] / 1e6:.0f} MB"
    report(
        "ten times the samples, memory",
        f"{peaks}, {growth:.0f} bytes a sample (limit 400)",
        growth <= 400,
    )


def many_images(python):
    few, many = (measure("segmentation.py", "honesteval", n)["bytes"] for n in (20, 200))
    figures = f"{few / 1e6:.0f} MB to {many / 1e6:.0f} MB, {many / few - 1:.1%} more (limit 20%)"
    report("segmentation of ten times the images, memory", figures, many <= 1.2 * few)


def resnet(python):
    run = measure("workloads.py", "resnet", 2000, 256)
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
    "intervals": script("intervals.py"),
    "multilabel": script("multilabel.py"),
    "detection": script("detection.py", with_peers=True),
    "surfaces": script("surfaces.py", with_peers=True),
    "text": script("text.py"),
    "scale": scale,
    "images": many_images,
    "startup": startup,
    "resnet": resnet,
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--peers", metavar="PYTHON")
    args = parser.parse_args()
    parts = args.parts or list(PARTS)
    needs_peers = {"detection", "surfaces"} & set(parts)
    python = args.peers or (peers_python() if needs_peers else None)
    for part in parts:
        PARTS[part](python)
    sys.exit(bool(missed))
