"""The code of the README and of the manual runs as it stands, and their links lead somewhere."""

import re
import sys
from pathlib import Path

import pytest
from helpers import ROOT
from manual.snippets import DATA_LANGUAGES, REASONS, Block, Reader, blocks_of

README = ROOT / "README.md"
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
REFERENCE = sorted(ROOT.glob("docs/*.md"))
PAGES = [README, *GUIDES, *REFERENCE]
RELEASED = sorted(ROOT.glob("tests/released/*.md"))
SETUPS = Path(__file__).parent / "setups"


def name_of(page):
    return str(page.relative_to(ROOT))


def has_code(page):
    blocks = [block for block in blocks_of(page) if block.mark != "not run"]
    return any(block.language in ("python", "bash") for block in blocks)


def case(page):
    """The manual's figures are left blank: the tests of each task draw them."""
    return pytest.param(
        page, id=name_of(page), marks=() if page in GUIDES + REFERENCE else pytest.mark.draws
    )


@pytest.fixture
def reader(cli, capsys, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield Reader(cli, capsys)
    for name, module in list(sys.modules.items()):  # pages use the same names for their files
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.mark.parametrize("page", [case(page) for page in PAGES + RELEASED if has_code(page)])
def test_the_snippets_run(page, reader):
    setup = SETUPS / f"{page.stem}.py"
    if page in REFERENCE and setup.exists():
        reader.execute(setup.read_text())
    for block in blocks_of(page):
        if page not in RELEASED or block.language in ("python", "bash"):
            reader.follow(block)
    if page == README:
        table = re.search(r"^\| model \|.*?\n\n.*?$", page.read_text(), re.DOTALL | re.MULTILINE)
        assert table[0] in reader.all_printed, "the README's table is not what is printed"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_snippet_is_left_out_without_a_reason(page):
    blocks = blocks_of(page)
    assert 2 * len(blocks) == page.read_text().count("```"), "a block is indented or not closed"
    for block in blocks:
        is_directive = block.language.startswith("{")
        assert block.language in ("python", "bash", *DATA_LANGUAGES) or is_directive, block.code
        assert block.mark in ("", "file", "exit status", "output", "not run"), block.mark
        assert block.mark != "not run" or block.argument in REASONS, block.argument


def test_a_snippet_that_fails_or_prints_something_else_is_noticed(reader):
    with pytest.raises(AssertionError, match="honesteval show"):
        reader.follow(Block("bash", "honesteval show nowhere\n", "", ""))
    reader.follow(Block("python", "print('accuracy', 0.91)\n", "", ""))
    reader.follow(Block("text", "accuracy 0.9...\n", "output", ""))
    with pytest.raises(AssertionError, match="is not among"):
        reader.follow(Block("text", "accuracy 0.92\n", "output", ""))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert slugs.count(anchor) == 1, f"{target}#{anchor}"


@pytest.mark.parametrize("page", GUIDES + REFERENCE, ids=name_of)
def test_the_readme_lists_every_page(page):
    assert page.stem == "index" or name_of(page) in README.read_text()
