"""A quick version of benchmarks/coverage.py. Its limits allow for the few trials."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="module")
def simulation():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(BENCHMARKS)])
        module = runpy.run_path(str(BENCHMARKS / "coverage.py"))
        return SimpleNamespace(**module, scenarios=module["find"]())


def test_every_scenario_can_be_drawn(simulation):
    for scenario in simulation.scenarios.values():
        panels = simulation.panels_of(scenario, min(scenario.sizes), 0)
        assert np.isfinite(list(simulation.values_of(panels).values())).any(), scenario.name


@pytest.mark.parametrize(
    ("name", "only", "widest"),
    [
        ("overconfident", "NLL|AURC|MacroF1|Cov@", 1.4),
        ("calibrated", "/ECE|aECE", 1.7),
        ("near-perfect", "NLL|MacroF1|Risk@", np.inf),
        ("groups of 10", "/Acc|NLL", 1.45),
        ("binary, 5% positive", "AUROC|FPR", np.inf),
    ],
)
def test_intervals_hold_the_truth_and_equal_models_pass_as_equal(simulation, name, only, widest):
    scenario = replace(simulation.scenarios[name], only=only, sizes={200: 120}, population=100_000)
    cells = simulation.cells_of(simulation.simulate(scenario, {})["trials"]["200"])
    assert len(cells) == len(only.split("|"))
    for key, cell in cells.items():
        assert cell.coverage >= 0.91 and cell.width <= widest, key
        assert not scenario.compared or cell.false <= 0.09, key
