"""report.html in a real browser."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import honesteval as he

HOSTILE = [
    "<script>document.title='taken'</script>",
    '"><img src=x onerror="document.title=\'taken\'">',
    "</td></table></style><h1>{{ 7 * 7 }} &amp; $\\frac{$",
    "W" * 400,
]


@pytest.fixture
def opened(browser):
    """Opens a run's report, which must ask for nothing else and cause no complaint."""
    page, seen = browser.new_page(offline=True, viewport={"width": 1200, "height": 900}), []
    page.set_default_timeout(60_000)
    page.on("request", lambda request: seen.append(request.url))
    page.on("console", lambda message: seen.append(message.text))

    def open_report(result):
        seen.clear()
        address = (result.path / "report.html").as_uri()
        page.goto(address)
        assert seen == [address]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator("script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 1200
        return page

    yield open_report
    page.close()


def scored(out, n_classes, n, **options):
    rng = np.random.default_rng(0)
    targets, logits = np.arange(n) % n_classes, rng.normal(size=(n, n_classes)).astype("float32")
    logits[np.arange(n), targets] += 2
    return he.score(
        he.Classification(n_classes), targets=targets, logits=logits, out=out, **options
    )


def column(page, section, index):
    return page.locator(f"{section} td:nth-child({index})").all_inner_texts()


@pytest.mark.parametrize("n_classes", [2, 10, 1000])
def test_the_page_shows_the_run(opened, tmp_path, n_classes):
    result = scored(tmp_path, n_classes, max(200, n_classes))
    page = opened(result)
    assert page.locator("h2").all_inner_texts() == [
        *("Checks", "Metrics", "Figures", *["Decisions"] * (n_classes == 2), "Per class"),
        *("Most confident mistakes", "Provenance", "Methods"),
    ]
    assert page.locator(".metrics code").all_inner_texts() == list(result.metrics)
    accuracy = result.metrics["cls/Acc"]
    row = page.locator(".metrics tr", has_text="cls/Acc").inner_text()
    assert f"{accuracy.value:.4f}\t[{accuracy.ci[0]:.4f}, {accuracy.ci[1]:.4f}]" in row
    assert accuracy.definition.text in row
    assert "not training seeds" in page.inner_text("#metrics")
    assert page.locator("#figures img").count() == len(list(tmp_path.glob("*.png"))) >= 3
    f1 = [float(cell) for cell in column(page.locator("#tables table").last, "", 8)]
    assert len(f1) == n_classes
    assert n_classes < 1000 or f1 == sorted(f1)
    assert result.provenance["data"]["fingerprint"] in page.inner_text("#provenance")


def test_users_text_stays_text(opened, tmp_path):
    texts = [(HOSTILE[i % 4], 1 + i % 3) for i in range(12)]
    result = he.Evaluator(he.Classification(4, class_names=HOSTILE)).run(
        lambda batch: torch.eye(4)[[0] * len(batch)] * 3,
        DataLoader(texts, batch_size=4),
        split=HOSTILE[0],
        metadata={HOSTILE[1]: [text for text, _ in texts]},
        provenance={"model": {"name": HOSTILE[2]}, "data": {"name": "</title>" + HOSTILE[0]}},
        out=tmp_path,
    )
    page = opened(result)
    assert page.title().startswith(HOSTILE[2])
    assert page.locator("h1").count() == 1
    assert page.locator("img").count() == len(list(tmp_path.glob("*.png")))
    assert column(page, "#tables", 2) == HOSTILE
    assert set(column(page, "#slices", 1)) == set(HOSTILE)
    assert page.locator("blockquote").all_inner_texts() == [text for text, _ in texts]
    assert "<img src=x" in page.locator(".check", has_text="no-better-than").inner_text()
    assert HOSTILE[2] in page.inner_text(".methods")


def test_mistakes_have_thumbnails_and_slices_come_worst_first(opened, tmp_path):
    pictures = torch.linspace(0.5, 1, 40).view(40, 1, 1, 1).expand(40, 1, 8, 8)
    labels = [0] * 36 + [1] * 4
    result = he.Evaluator(he.Classification(2)).run(
        lambda batch: -batch.mean(dim=(1, 2, 3)),
        DataLoader(list(zip(pictures, labels, strict=True)), batch_size=8),
        metadata={"site": ["early"] * 30 + ["late"] * 10},
        out=tmp_path,
    )
    page = opened(result)
    assert page.locator(".card dd:first-of-type").all_inner_texts() == ["39", "38", "37", "36"]
    assert page.locator(".card img").count() == 4
    assert column(page, "#slices", 1) == ["late", "early"]


def test_checks_that_did_not_run_are_not_said_to_have_passed(opened, tmp_path):
    page = opened(scored(tmp_path, 3, 30, checks=False, intervals=False))
    assert page.locator(".check").all_inner_texts() == ["The checks were turned off."]
    assert "Intervals were turned off" in page.inner_text("#metrics")


def test_it_shows_in_a_sandboxed_frame_as_in_mlflow(browser, tmp_path):
    scored(tmp_path, 3, 30, intervals=False)
    page = browser.new_page(offline=True)
    page.set_content("<iframe sandbox=allow-scripts width=600 height=600></iframe>")
    page.eval_on_selector(
        "iframe",
        "(frame, html) => frame.src = URL.createObjectURL(new Blob([html], {type: 'text/html'}))",
        (tmp_path / "report.html").read_text(encoding="utf-8"),
    )
    frame = page.frame_locator("iframe")
    assert frame.locator(".check").inner_text() == "No check fired."
    assert frame.locator("#figures img").first.bounding_box()["height"] > 200
    definition = frame.locator(".meaning").first.bounding_box()
    assert definition["x"] + definition["width"] < 610
