"""What `honesteval ui` prints, in a real browser."""

import os
import re
from pathlib import Path

import pytest
from helpers import free_port, runs_in, serving

import honesteval as he

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the server is ended by a signal")


def test_the_ui_opens_on_each_jobs_accuracy(cli, tmp_path, browser):
    from playwright.sync_api import expect

    assert cli("ui").status == 2
    assert cli("run", "-m", "model=digits_mlp,digits_cnn", "hydra.sweep.dir=sweep").status == 0
    *_, best = runs_in(tmp_path / "outputs/mlflow.db")
    port = free_port()
    with serving(tmp_path, port, "honesteval", "ui", "--port", port):
        page = browser.new_page(viewport={"width": 1440, "height": 800})
        home = f"http://127.0.0.1:{port}"
        page.route(lambda url: not url.startswith((home, "blob:")), lambda route: route.abort())
        page.set_default_timeout(120_000)
        leaderboard, _, compared = re.findall(r"http://\S+", Path("server.log").read_text())[:3]

        page.goto(leaderboard)
        for rank, (job, model) in enumerate([(1, "digits_cnn"), (0, "digits_mlp")]):
            score = he.load(f"sweep/{job}").metrics["cls/Acc"]
            accuracy = f"{score.value:.4f} [{score.ci[0]:.4f}, {score.ci[1]:.4f}]"
            for text in (accuracy, "none", model):
                cell = page.locator(f"[row-index='{rank}']").get_by_text(text, exact=True)
                cell.wait_for()
                expect(cell).to_be_in_viewport(ratio=0.99)

        page.goto(compared)
        page.locator("svg").get_by_text("Swept.model").first.wait_for()

        run_page = f"{home}/#/experiments/{best.info.experiment_id}/runs/{best.info.run_id}"
        page.goto(run_page)
        page.get_by_role("columnheader", name="95% interval").wait_for()
        with page.expect_response(lambda response: "get-artifact" in response.url) as picture:
            page.goto(f"{run_page}/artifacts/confusion.png")
        assert picture.value.body().startswith(b"\x89PNG")
