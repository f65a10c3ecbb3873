"""Colours, label maps and maps of values, each on its axes."""

from typing import TYPE_CHECKING

import numpy as np

from honesteval.core.arrays import Array
from honesteval.report.canvas import FAINT

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def holds_values(pixels: Array) -> bool:
    return pixels.ndim == 2 and pixels.dtype.kind == "f"


def paint_picture(axes: "Axes", pixels: Array) -> None:
    from matplotlib import colormaps

    axes.set_axis_off()
    every = -(-max(pixels.shape[:2]) // 1000)
    finite = pixels[np.isfinite(pixels)] if holds_values(pixels) else None
    pixels = pixels[::every, ::every]
    if finite is not None:
        low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
        scale = colormaps["viridis"].with_extremes(bad=FAINT)
        pixels = scale(np.ma.masked_invalid((pixels - low) / (high - low or 1)), bytes=True)
        key = axes.inset_axes((0.28, -0.08, 0.44, 0.035))
        key.imshow(np.linspace(0, 1, 64)[None], cmap=scale, aspect="auto")
        key.set_axis_off()
        for x, side, value in ((-0.02, "right", low), (1.02, "left", high)):
            key.text(x, 0.4, f"{value:.3g}", ha=side, va="center", size=7, transform=key.transAxes)
    elif pixels.ndim == 2:
        pixels = _label_colours(pixels)
    axes.imshow(pixels, interpolation="nearest" if len(pixels) <= 300 else "antialiased")


def _label_colours(labels: Array) -> Array:
    """A label has the same colour in every picture: 0 is dark, and negative ones pale grey."""
    from matplotlib.colors import hsv_to_rgb

    values, index = np.unique(labels.astype(np.int64), return_inverse=True)
    hue = (0.57 + (values - 1) * 0.381966) % 1  # the golden angle keeps neighbours far apart
    colours = hsv_to_rgb(np.stack([hue, 0.75 - values % 3 * 0.15, 0.95 - values % 4 * 0.08], -1))
    colours[values == 0], colours[values < 0] = (0.16, 0.19, 0.24), (0.89, 0.91, 0.93)
    return (colours * 255).astype(np.uint8)[index.reshape(labels.shape)]
