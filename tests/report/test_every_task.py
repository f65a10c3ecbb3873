"""Most tests leave their figures blank, so here those of every task are drawn."""

import pytest
from devices.test_app import QUICK, RUNS
from PIL import Image

# These draw the figures that `temperature` does.
ALIKE = ("vector", "isotonic", "laplace")
NO_FIGURES = ("multiple_choice",)  # without a shifted set


@pytest.mark.parametrize("name", [name for name in RUNS if name not in ALIKE + NO_FIGURES])
def test_each_figure_of_a_run_is_drawn(cli, tmp_path, name):
    done = cli("run", *f"{RUNS[name]} {QUICK} hydra.run.dir=run".split())
    assert done.status == 0 and "could not be made" not in done.err, done.err
    figures = list((tmp_path / "run").rglob("*.png"))
    assert figures
    for path in figures:
        with Image.open(path) as figure:
            assert len(figure.getcolors(2**24)) > 2, path.name
