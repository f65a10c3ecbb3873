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
    ("name", "only", "n"),
    [
        ("overconfident", "NLL|AURC|MacroF1|Cov@", 200),
        ("calibrated", "/ECE|aECE", 200),
        ("near-perfect", "NLL|MacroF1|Risk@", 200),
        ("30 equal groups", "/Acc|Balanced|NLL", 30),
        ("3% positives", "Balanced", 500),
        ("2% positives", "PPV|Slope|MacroAUROC", 1000),
        ("regression, lognormal", "/MSE", 200),
    ],
)
def test_intervals_hold_the_truth_and_equal_models_pass_as_equal(simulation, name, only, n):
    scenario = simulation.scenarios[name]
    scenario = replace(scenario, only=only, sizes={n: 120}, population=scenario.population // 10)
    cells = simulation.cells_of(simulation.simulate(scenario, {}), str(n))
    assert len(cells) == len(only.split("|"))
    for key, cell in cells.items():
        assert cell.silently_missed <= scenario.most_misses + 0.03, key
        assert not scenario.tame or cell.cautioned <= 0.08, key
        assert not scenario.compared or cell.false <= 0.1, key
