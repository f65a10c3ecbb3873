"""The search for a probe's regularisation, from what its fit recorded."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from honesteval.core.exhibits import Figure, Plot, Series, Table


def search_table(fitted: Mapping[str, Any]) -> Table:
    return {key: [row[key] for row in fitted["grid"]] for key in fitted["grid"][0]}


def search_figure(fitted: Mapping[str, Any]) -> Figure:
    search = search_table(fitted)
    x, y = np.log10(search["C"]), np.array(search["probe/mF1"])
    won = np.equal(search["C"], fitted["winner"])
    series = [Series(x, y, "tried"), Series(x[won], y[won], "chosen", "points")]
    plot = Plot("log10 of C (higher: weaker penalty)", "probe/mF1 on the calibration set", series)
    return Figure("regularisation", "Choice of the regularisation", [[plot]])
