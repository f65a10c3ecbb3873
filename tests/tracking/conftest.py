import pytest


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store") / "mlflow.db"


@pytest.fixture
def tracking(store, request):
    return {"uri": f"sqlite:///{store}", "experiment": request.node.name}


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("honesteval.report.files.write_exhibits", lambda *arguments: None)
