import errno
import warnings
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image

from honesteval import EvaluationWarning
from honesteval.core.exhibits import Figure, Picture, Plot, Series
from honesteval.report.figures import draw

BLUE = (0, 114, 178)
LINE = Plot("x", "y", [Series([0, 1], [0, 1], "up")])


@pytest.fixture
def drawn(tmp_path):
    """The pixels of a figure, which must be drawn without any warning."""

    def pixels(*cells, title=""):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert draw(Figure("f", title, [cells]), tmp_path / "f.png")
        with Image.open(tmp_path / "f.png") as image:
            return np.asarray(image)

    return pixels


def where(pixels, colour):
    return np.nonzero((np.abs(pixels.astype(int) - colour) < 45).all(axis=-1))


def test_a_rising_line_rises(drawn):
    down, across = where(drawn(Plot("x", "y", [Series(range(20), range(20))])), BLUE)
    assert np.corrcoef(down, across)[0, 1] < -0.99


def test_named_bars_stand_in_rows_from_the_top_and_are_to_scale(drawn):
    down, _ = where(drawn(Plot("", "", [Series(["a", "b"], [1, 3], style="bars")])), BLUE)
    middle = (down.min() + down.max()) / 2
    assert (down > middle).sum() / (down < middle).sum() == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(
    "plot",
    [
        Plot("x", "y", []),
        Plot("x", "y", [Series([], [], "none"), Series([0, 1, 2], [None, np.inf, np.nan])]),
        Plot("x", "y", [Series([0, 1, 2], [0, 0], style="bars")], log_y=True),
        Plot("x", "y", [Series([0, 1, 2], [0, 7], style="bars")], log_y=True),
        Plot("x", "y", [Series([0, 1], [i, 1], f"s{i}") for i in range(20)], shaded=[(0, 0.5)]),
        Plot("x", "y", [Series([f"layer {i}" for i in range(50)], range(50))]),
        Plot("x", "y", [Series(["a", "b"], [1, 2], "", "points", [None, 1], [None, 3])]),
    ],
    ids=["empty", "gaps", "log of zeros", "log", "many lines", "named line", "whiskers"],
)
def test_awkward_data_is_drawn_and_nothing_runs_off_the_sheet(drawn, plot):
    pixels = drawn(plot)
    assert pixels.min() < 100
    assert all((edge == 255).all() for edge in (pixels[[0, -1]], pixels[:, [0, -1]]))


def test_users_text_is_never_math_and_missing_glyphs_are_quiet(drawn):
    def plot(text):
        return Plot(text, text, [Series([text], [1], text, "bars")], text)

    text = "_$\\frac{$ 猫 \U0001f9a4 \x00 \udcff"
    assert drawn(plot(text), title=text).min() < 100
    assert not np.array_equal(drawn(plot("$x^2$")), drawn(plot("$x^{2}$")))


def test_a_label_has_one_colour_in_every_picture(drawn):
    def centre(labels):
        pixels = drawn(Picture(np.array(labels)))
        return tuple(pixels[len(pixels) // 2, pixels.shape[1] // 2])

    assert centre([[0, 7, 1]] * 3) == centre([[7, 7, 900]] * 3) != centre([[0, 8, 1]] * 3)


def test_colours_and_values_are_shown_as_they_are(drawn):
    red = np.full((8, 8, 3), (255, 0, 0), np.uint8)
    values = np.tile([[np.nan, 1.0, 1.0, 5.0]], (4, 1))
    pixels = drawn(Picture(red), Picture(values), Picture(values * np.nan))
    area = len(where(pixels, (255, 0, 0))[0])
    assert len(where(pixels, (68, 1, 84))[0]) == pytest.approx(area / 2, rel=0.1)
    assert len(where(pixels, (253, 231, 37))[0]) == pytest.approx(area / 4, rel=0.1)


def test_the_callers_style_is_neither_used_nor_changed(drawn):
    usual = drawn(LINE)
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "k", "font.size": 30}):
        before = matplotlib.rcParams.copy()
        assert np.array_equal(drawn(LINE), usual)
        assert dict(dict.items(matplotlib.rcParams)) == dict(dict.items(before))


def test_a_figure_that_fails_warns_and_leaves_no_file(tmp_path):
    uneven = Figure("f", "", [[Plot("x", "y", [Series([1, 2, 3], [1])])]])
    with pytest.warns(EvaluationWarning, match="f.png could not be made"):
        assert not draw(uneven, tmp_path / "f.png")
    assert not list(tmp_path.iterdir())


def test_a_full_disk_raises(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="No space"):
        draw(Figure("f", "", [[LINE]]), tmp_path / "f.png")
