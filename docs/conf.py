"""How Sphinx builds the manual: `make docs`."""

from pathlib import Path

project = "honesteval"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = "honesteval"
html_show_copyright = False

myst_heading_anchors = 4  # the anchors that GitHub makes, so that links work in both places
smartquotes = False  # it would turn the two hyphens of a flag into a dash

default_role = "literal"  # docstrings write code in single backticks, as Markdown does
autodoc_default_options = {"members": True, "imported-members": True}
autodoc_typehints = "none"  # the docstrings say in words what each argument takes
autodoc_inherit_docstrings = False
napoleon_use_param = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

_PINNED = (Path(__file__).parents[1] / "tests/public_surface.txt").read_text().split()


def skip_internal(app, what, name, member, skip, options):
    """A class's members are listed only if they are promised to keep working."""
    owner = app.env.current_document.autodoc_class
    if what != "class" or skip:
        return None
    return not any(f".{line}".endswith(f".{owner}.{name}") for line in _PINNED)


def setup(app):
    app.connect("autodoc-skip-member", skip_internal)
