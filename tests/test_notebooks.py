import nbclient
import nbformat
import pytest
from helpers import ROOT


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.stem)
def test_a_notebook_runs_and_shows_something(path, tmp_path, monkeypatch):
    if (cifar10 := ROOT.parent / "shared/data/cifar10").is_dir():
        monkeypatch.setenv("HONESTEVAL_CIFAR10", str(cifar10))
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    shown = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", {}) for output in shown)
