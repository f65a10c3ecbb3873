"""What every HTML page is made with: templates in which users' text stays text, and figures."""

import io
import re
from functools import cache
from typing import Any

import jinja2
from PIL import Image

from honesteval._utils.text import interval, number, printable
from honesteval.report.canvas import DPI
from honesteval.report.previews import data_uri

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WIDE = 680  # CSS pixels; such a figure takes a whole row


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("honesteval.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.filters |= {"number": number, "interval": interval}
    return environment.get_template(name)


def _visible(value: Any) -> Any:
    """Control characters are spelled out; one of them could reverse the numbers beside it."""
    return _CONTROL.sub(lambda found: printable(found[0]), value) if type(value) is str else value


def embedded_figure(title: str, png: bytes) -> dict[str, Any]:
    width = round(Image.open(io.BytesIO(png)).width * 96 / DPI)
    return {"title": title, "uri": data_uri(png), "width": width, "wide": width > _WIDE}
