"""A quick version of benchmarks/coverage.py."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="module")
def simulation():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(BENCHMARKS)])
        module = runpy.run_path(str(BENCHMARKS / "coverage.py"))
        return module, module["find"]()


def test_every_scenario_can_be_drawn_and_has_metrics(simulation):
    module, scenarios = simulation
    for scenario in scenarios.values():
        scenario = replace(scenario)
        assert module["values_of"](module["panels_of"](scenario, min(scenario.sizes), 0))
