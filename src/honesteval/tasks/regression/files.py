"""A regressor's prediction file: its values, and perhaps the parameters of distributions."""

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.sources.files import prediction_file as usual
from honesteval.sources.files.prediction_file import PredictionFile, stacked
from honesteval.sources.files.roles import find_predicted, find_target, refuse_other_length
from honesteval.tasks.regression.output_columns import in_order_of_targets


def read(file: PredictionFile) -> None:
    file.once(find_target)
    predicted = find_predicted(file, lone=True)
    flags, source = file.flags, file.source
    file.arguments["targets"] = stacked(file.truth, file.roles["target"])[file.order]
    if flags.params is not None:
        pairs = [pair.partition("=") for pair in flags.params.split(",")]
        columns = {name.strip(): file.chosen(column or name) for name, _, column in pairs}
    else:
        mean = None if predicted else file.usual(usual.MEANS, "--pred")
        if not predicted and mean is None:
            raise file.unclear("no predictions were found", "Name them with --pred")
        columns = {"pred": predicted or [str(mean)]}
        if flags.std is not None:
            columns["std"] = file.chosen(flags.std)
        elif len(columns["pred"]) == 1 and (std := file.usual(usual.DEVIATIONS, "--std")):
            columns["std"] = [std]
    columns = in_order_of_targets(file, columns)
    for role, names in columns.items():
        file.use(role, names)
    values = {role: stacked(source, names) for role, names in columns.items()}
    if "std" in values and flags.params is None:
        if file.options.setdefault("dist_family", "normal") != "normal":
            raise InputError(
                "a standard deviation stands for a normal distribution.\nFor another family, "
                "name its parameters: --params loc=COLUMN,scale=COLUMN."
            )
        if len(columns["std"]) == 1:
            remedy = "Correct it, or score the predictions alone with --params pred=COLUMN."
            source.refuse(
                values["std"] <= 0, columns["std"][0], f"which is not positive.\n{remedy}"
            )
        file.notes.append("each prediction is a normal distribution with that deviation")
        values = {"loc": values["pred"], "scale": values["std"]}
    file.arguments["predictions"] = values["pred"] if list(values) == ["pred"] else values
    refuse_other_length(file)
    _doubt_sum(file, next(iter(values.values())))


def _doubt_sum(file: PredictionFile, predictions: Array) -> None:
    """A row of totals need not say so, and its error would outweigh all others."""

    def ends_in_sum(values: Array) -> bool:
        total = values[:-1].sum(axis=0)
        is_sum = np.allclose(values[-1], total, rtol=1e-4, atol=0)
        return is_sum and int(np.count_nonzero(values)) > 3

    if not file.totals and ends_in_sum(file.arguments["targets"]) and ends_in_sum(predictions):
        last = file.source.where(len(predictions) - 1)
        doubt("ambiguous-rows", f"{last} is the sum of the others; if it is no sample, delete it.")
