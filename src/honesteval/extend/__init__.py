"""All that the author of a task or a metric needs. docs/extending.md shows how it fits together.

Subclass `Task`, test it with `check_task`, and name it in the entry-point group `honesteval.tasks`.
"""

from honesteval.core.analysis import Analysis
from honesteval.core.arrays import Fields, ratio, refuse, to_numpy
from honesteval.core.errors import InputError
from honesteval.core.exhibits import Confusion, Figure, Picture, Plot, Series, Table
from honesteval.core.metric import Metric, Panel, mean_of, share_of
from honesteval.core.predictions.hashing import label_hashes
from honesteval.core.predictions.store import Predictions
from honesteval.core.reading import Batch
from honesteval.core.score import Check, Definition, Score, Scores
from honesteval.core.sets import Fitted, Sets
from honesteval.core.task import Given, Setup, Task
from honesteval.core.weights import Draw, Rows
from honesteval.extend.contract import check_task
from honesteval.sources.files.prediction_file import PredictionFile
from honesteval.sources.files.roles import read_columns

__all__ = [
    "Analysis",
    "Batch",
    "Check",
    "Confusion",
    "Definition",
    "Draw",
    "Fields",
    "Figure",
    "Fitted",
    "Given",
    "InputError",
    "Metric",
    "Panel",
    "Picture",
    "Plot",
    "PredictionFile",
    "Predictions",
    "Rows",
    "Score",
    "Scores",
    "Series",
    "Sets",
    "Setup",
    "Table",
    "Task",
    "check_task",
    "label_hashes",
    "mean_of",
    "ratio",
    "read_columns",
    "refuse",
    "share_of",
    "to_numpy",
]
