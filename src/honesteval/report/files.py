"""The files of a run folder that are made for people."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from honesteval.core.result import Result
from honesteval.core.task import Analysis


def write_exhibits(
    folder: Path, result: Result, analysis: Analysis, inputs: Mapping[Any, Any]
) -> None:
    """`inputs` holds the model's input for some of the worst mistakes, by sample id."""
    with (folder / "metrics.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [(key, score.value, score.n) for key, score in result.metrics.items()]
        csv.writer(file).writerows([("metric", "value", "n"), *rows])
