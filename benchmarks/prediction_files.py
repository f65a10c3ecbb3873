"""CPU time to read a large prediction file, up to the arrays that are scored.

Usage: python benchmarks/prediction_files.py [ROWS]
"""

import csv
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from honesteval.app.prediction_files import read_predictions
from honesteval.sources.files.prediction_file import FileFlags

WRITERS = {
    "plain.csv": lambda frame, path: frame.to_csv(path, index=False),
    "quoted.csv": lambda frame, path: frame.to_csv(path, quoting=csv.QUOTE_NONNUMERIC),
    "decimal_commas.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=","),
    "table.parquet": lambda frame, path: frame.to_parquet(path),
    "lines.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


def predictions(rows: int, classes: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    names = np.array([f"c{index}" for index in range(classes)])
    probs = rng.dirichlet(np.ones(classes), rows).round(8)
    labels = pd.DataFrame({"id": np.arange(rows), "label": rng.choice(names, rows)})
    return labels.join(pd.DataFrame(probs, columns=[f"prob_{name}" for name in names]))


def measure(name: str, frame: pd.DataFrame) -> None:
    with tempfile.TemporaryDirectory() as folder:
        WRITERS[name](frame, path := Path(folder, name))
        start = time.process_time()
        shape = read_predictions(str(path), FileFlags(), {}).arguments["probs"].shape
        seconds, size = time.process_time() - start, path.stat().st_size / 1e6
    print(f"{name:20}{shape[0]:>10,} x {shape[1]:<8,}{size:6.0f} MB{seconds:7.1f} s", flush=True)


if __name__ == "__main__":
    long = predictions(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, 4)
    for name in WRITERS:
        measure(name, long)
    measure("plain.csv", predictions(100, 21_841))
