import subprocess
import sys

import pytest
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
        "import sys, honesteval.app.arguments as a; from honesteval.app.cli import main\n"
        "print(a.BUILT_IN); sys.exit(main(['run', 'tracking=none', 'hydra.run.dir=run']))"
    )
    outcome = process("-c", program, PYTHONPATH=str(site))
    assert outcome.status == 0, outcome.err
    assert outcome.out.startswith(str(site / "honesteval" / "conf"))
    assert he.load(tmp_path / "run").metrics["cls/Acc"].value > 0.95
    assert (site / "honesteval/py.typed").exists() and (site / "bin/honesteval").exists()
