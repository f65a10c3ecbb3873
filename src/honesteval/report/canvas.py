"""A sheet to draw on. No pyplot: nothing opens a window or outlives the drawing."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from honesteval._utils.text import printable
from honesteval.core.errors import warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Sheet

DPI = 130
_OF_VECTORS = (".pdf", ".svg")
SUFFIXES = (".png", *_OF_VECTORS)
INK, MUTED, FAINT = "#1f2933", "#66717e", "#e4e8ec"
# Okabe and Ito's colours, which stay apart for colour-blind readers, and three more.
COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#5d4a9c",
    "#8c6d31",
    "#333333",
)
SLANT: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
_STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,  # spares measuring what else is above the axes
    "axes.axisbelow": True,
    "legend.fontsize": 8,
    "legend.edgecolor": FAINT,
    "grid.color": FAINT,
    "agg.path.chunksize": 10_000,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    **dict.fromkeys(("axes.spines.top", "axes.spines.right"), False),
    **dict.fromkeys(("text.color", "axes.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), MUTED),
}
_WIDER_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "Arial Unicode MS",
    "Microsoft YaHei",
)


@contextmanager
def optional(what: str) -> Iterator[None]:
    """For what a run can do without. Write files outside it, so that a full disk still raises."""
    try:
        yield
    except Exception as error:
        warn(
            f"{what} could not be made ({type(error).__name__}: {error}). "
            "The numbers are not affected."
        )


def save(paint: Callable[["Sheet"], None], path: Path) -> bool:
    """Write what `paint` draws, in the format of the suffix. If it fails, warn and give False."""
    drawn = None
    with optional(path.name):
        drawn = _drawn(paint, path.suffix.lower())
    if drawn is not None:
        path.write_bytes(drawn)
    return drawn is not None


def _drawn(paint: Callable[["Sheet"], None], suffix: str) -> bytes:
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure as Sheet
    from matplotlib.font_manager import fontManager
    from PIL import Image

    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *[name for name in _WIDER_FONTS if name in installed][:1]]
    # The caller's own style, which may ask for LaTeX or a black ground, is set aside meanwhile.
    defaults = matplotlib.rcParamsDefault
    style: Any = {key: defaults[key] for key in defaults if key not in ("backend", "interactive")}
    with matplotlib.rc_context(style | _STYLE | {"font.family": fonts}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = FigureCanvasAgg(Sheet(dpi=DPI))
        paint(canvas.figure)
        file = io.BytesIO()
        if suffix in _OF_VECTORS:
            canvas.figure.savefig(file, format=suffix.removeprefix("."))
            return file.getvalue()
        pixels, size = canvas.print_to_buffer()
    Image.frombytes("RGBA", size, pixels).convert("RGB").save(file, "png", compress_level=3)
    return file.getvalue()


def place(sheet: "Sheet", left: float, top: float, width: float, height: float) -> "Axes":
    """Axes by inches from the top left corner. A layout engine would double the time."""
    across, down = sheet.get_size_inches()
    return sheet.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))


def start(sheet: "Sheet", title: str, width: float, height: float) -> None:
    """Set the size in inches, and write the title in the top 0.4 of them."""
    lines, size = [label(title, 160)], 11
    if 0.3 + 1.35 * inches(lines) > width:
        lines, size = textwrap.wrap(lines[0], len(lines[0]) // 2 + 10, max_lines=2), 9
    width = max(width, 0.3 + size / 8 * inches(lines))
    sheet.set_size_inches(width, height)
    text = "\n".join(lines)
    sheet.text(0.15 / width, 1 - 0.23 / height, text, size=size, weight="bold", va="center")


def label(text: object, limit: int) -> str:
    """Users' text on one line of at most `limit` characters. Names often differ at their ends."""
    line = printable(" ".join(str(text).split()))
    tail = limit // 3
    return line if len(line) <= limit else f"{line[: limit - tail - 1]}…{line[-tail:]}"


def inches(labels: Any) -> float:
    """About the width of the longest label at the usual size."""

    def width(char: str) -> float:
        if char > "\u2e7f" or char in "MW":  # CJK scripts begin there
            return 0.13
        return 0.095 if char.isupper() or char in "mw@%→…#&<>=+" else 0.075

    return max((sum(map(width, text)) for text in labels), default=0.0)


def short(value: float, _position: Any = None) -> str:
    """1,234,567 as 1.2M."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e12:
            return f"{value / size:.{int(abs(value) < 10 * size)}f}".removesuffix(".0") + suffix
    return f"{value:,g}"
