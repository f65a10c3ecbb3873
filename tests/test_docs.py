"""The `python` and `bash` blocks of the README and the general pages run as they stand."""

import re
import shlex
import sys

import pytest
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GENERAL = (
    "README",
    "configuration",
    "decisions",
    "extending",
    "multilabel",
    "python",
    "runs",
    "tables",
    "weights",
)
RUN = [page for page in PAGES if page.stem in GENERAL]
RELEASED = sorted(ROOT.glob("tests/released/*.md"))


@pytest.mark.parametrize("page", RUN + RELEASED, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_snippets_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    blocks = re.findall(r"^```(python|bash)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    assert blocks
    names = {"__name__": __name__}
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_the_readme_lists_every_page(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    assert page.stem == "README" or f"docs/{page.name}" in PAGES[0].read_text()


def test_the_readmes_table_is_what_its_commands_print(cli):
    assert cli("run", "experiment=methods", "hydra.sweep.dir=sweep", "tracking=none").status == 0
    readme = PAGES[0].read_text()
    (command,) = re.findall(r"^honesteval table outputs/sweep (.*)", readme, re.MULTILINE)
    assert cli("table", "sweep", *shlex.split(command)).out in readme
