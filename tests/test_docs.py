"""The `python` and `bash` blocks of the README and the general pages run as they stand."""

import re
import shlex
import sys

import pytest
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GENERAL = (
    "README",
    "cases",
    "configuration",
    "decisions",
    "detection",
    "entities",
    "extending",
    "language_models",
    "models",
    "multilabel",
    "multiple_choice",
    "python",
    "runs",
    "tables",
    "weights",
)
RUN = [page for page in PAGES if page.stem in GENERAL]
RELEASED = sorted(ROOT.glob("tests/released/*.md"))
README = PAGES[0]


def case(page):
    """docs/tables.md runs the README's sweep again, whose figures need drawing only once."""
    marks = () if page.stem == "tables" else pytest.mark.draws
    return pytest.param(page, id=str(page.relative_to(ROOT)), marks=marks)


@pytest.mark.parametrize("page", [case(page) for page in RUN + RELEASED])
def test_the_snippets_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    blocks = re.findall(r"^```(python|bash)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    assert blocks
    names, printed = {"__name__": __name__}, {}
    monkeypatch.setitem(sys.modules, __name__, sys.modules.get(__name__, pytest))
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            words = shlex.split(line.replace("python -m honesteval.run", "honesteval run"), True)
            assert words[0] == "honesteval"
            outcome = cli(*words[1:])
            assert outcome.status == 0, f"{line}\n{outcome.err}"
            printed[words[1]] = outcome.out
    if page == README:
        assert printed["table"] in page.read_text(), "the README's table is not what is printed"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_the_readme_lists_every_page(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    assert page.stem == "README" or f"docs/{page.name}" in README.read_text()
