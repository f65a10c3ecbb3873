"""Time and peak memory of `honesteval score` on folders of few and of many masks.

    python benchmarks/mask_folders.py [--cases 20 200]

The peak is the kernel's figure for the resident size of the command's own process. Unix only.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image


def write_street(folder: Path, number: int) -> None:
    """2048 x 1024 pixels in blocks of 19 classes; the prediction lies 8 pixels aside."""
    blocks = np.random.default_rng(number).integers(19, size=(16, 32), dtype=np.uint8)
    labels = blocks.repeat(64, axis=0).repeat(64, axis=1)
    for name, values in (("truth", labels), ("pred", np.roll(labels, 8, axis=1))):
        Image.fromarray(values).save(folder / name / f"{number}.png")


def write_scan(folder: Path, number: int) -> None:
    """256 x 256 x 128 voxels with five boxes; the prediction lies 2 voxels aside."""
    labels = np.zeros((256, 256, 128), np.uint8)
    for label, side in enumerate(np.random.default_rng(number).integers(20, 40, size=5), 1):
        labels[40 * label : 40 * label + side, 100 : 100 + side, 40 : 40 + side] = label
    for name, values in (("truth", labels), ("pred", np.roll(labels, 2, axis=1))):
        image = nibabel.Nifti1Image(values, np.diag([0.8, 0.8, 2.5, 1]))
        nibabel.save(image, folder / name / f"{number}.nii.gz")


def measure(folder: Path) -> tuple[float, float, float]:
    """Seconds of CPU, seconds on the clock, and the peak in MiB."""
    command = [sys.executable, "-m", "honesteval", "score", "pred", "--labels", "truth"]
    command += ["--task", "segmentation", "--tracking", "none", "--out", "run"]
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[20, 200])
    for count in parser.parse_args().cases:
        for kind, write in (("PNG", write_street), ("NIfTI", write_scan)):
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                for name in ("truth", "pred"):
                    (folder / name).mkdir()
                for number in range(count):
                    write(folder, number)
                cpu, clock, peak = measure(folder)
                record = json.loads((folder / "run/provenance.json").read_text())
                assert record["file"]["n_files"] == count
            print(f"{kind:5} {count:4} cases  {cpu:6.1f} s of CPU  {clock:6.1f} s  {peak:4.0f} MiB")


if __name__ == "__main__":
    main()
