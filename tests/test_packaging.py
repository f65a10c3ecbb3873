import subprocess
import sys

import pytest
from floors.pins import floors
from helpers import ROOT

import honesteval as he


def tool(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode and "No matching distribution" in done.stdout + done.stderr:
        pytest.skip("the build backend cannot be downloaded")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_from_an_installed_copy(source, tmp_path, tmp_path_factory, process):
    site = tmp_path_factory.mktemp("site")
    if source == "wheel":
        tool("build", "--outdir", site, ROOT)  # from the sdist, which must then be whole too
        (package,) = site.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    tool("pip", "install", "--no-deps", "--no-compile", "--target", site, package)
    program = (
        "import sys, honesteval.app.hydra.arguments as a; from honesteval.app.cli import main\n"
        "print(a.BUILT_IN); sys.exit(main(['run', 'tracking=none', 'hydra.run.dir=run']))"
    )
    outcome = process("-c", program, PYTHONPATH=str(site))
    assert outcome.status == 0, outcome.err
    assert outcome.out.startswith(str(site / "honesteval" / "conf"))
    assert he.load(tmp_path / "run").metrics["cls/Acc"].value > 0.95
    assert (site / "honesteval/py.typed").exists() and (site / "bin/honesteval").exists()


def test_every_dependency_has_a_floor_for_make_floors_to_install():
    assert {"torch", "mlflow", "transformers"} <= floors(ROOT / "pyproject.toml").keys()


def test_floors_are_read_from_the_extras_too_and_a_missing_one_is_refused(tmp_path):
    pyproject = tmp_path / "pyproject.toml"
    start = '[project]\ndependencies = ["a-b>=1.2,<2"]\n[project.optional-dependencies]\n'
    pyproject.write_text(start + 'dev = ["c"]\nhf = ["d>=3"]')
    assert floors(pyproject) == {"a-b": "1.2", "d": "3"}
    pyproject.write_text(start + 'hf = ["d<3"]')
    with pytest.raises(SystemExit, match="'d<3' has no floor"):
        floors(pyproject)
