import pytest


@pytest.fixture
def no_figures(monkeypatch):
    """They are drawn from saved arrays, and would take most of the time."""
    monkeypatch.setattr("honesteval.report.files._draw_all", lambda *arguments: [])
